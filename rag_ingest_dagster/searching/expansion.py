"""Walks the graph from the best hits, and ranks what it reaches together with them.

A hit lends a share of its worth along each way out of it, divided among the documents that the way leads to. That loan
is one more feature.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.names import name_key
from rag_ingest_dagster.searching.candidates import Candidate, Place, best_first, first_of_each_document
from rag_ingest_dagster.searching.leads import Lead, as_phrase, leads_from, leads_to_authors
from rag_ingest_dagster.searching.matches import Step
from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.searching.rules import HAIR
from rag_ingest_dagster.searching.surroundings import Surroundings, spelling
from rag_ingest_dagster.searching.weights import fitted

HEAD = 11
"""The hits that are weighed against what the graph reaches. A search finds this many in its first round."""

_SEEDS = 4
_SECOND_SEEDS = 2
_DOCUMENTS_READ = 100
_DOCUMENTS_REACHED = 16

# A weaker hit lends less than in proportion, and a way is divided by the root of the number that it leads to.
_SEED_POWER = 1.5
_CROWD_POWER = 0.5
_SECOND_HOP = 0.8
_LOGITS_PER_WORTH = 6
"""A hit this far behind the best is worth a third as much."""
_UNNAMED = 0.8
"""What is left of a hit's weight if the query has the title of another."""

Passages = Callable[[Sequence[DocumentKey]], list[Candidate]]
"""Gives the best chunk of each of those documents that passes the search's filter."""
Written = Callable[[str], Sequence[DocumentKey]]
"""Gives those few documents of a user that fit the query best."""


class _Reached(NamedTuple):
    document: Document
    seed: Candidate
    loan: float
    path: tuple[Step, ...]


def expanded(
    head: Sequence[Candidate],
    rest: Iterable[Candidate],
    query: Query,
    around: Surroundings,
    passages: Passages,
    written: Written,
) -> Iterator[Candidate]:
    hits, weights = first_of_each_document(head), fitted()["ranking"]
    worth = {key: math.exp((each.logit - head[0].logit) / _LOGITS_PER_WORTH) for key, each in hits.items()}
    reached = _walk(hits, worth, query, around, written)
    found = hits | {each.chunk.key: each for each in passages([key for key in reached if key not in hits])}
    raised = []
    for key in reached.keys() & found.keys():
        (_, seed, loan, path), own = reached[key], found[key]
        each = replace(own, path=path)
        each.add("graph", loan, loan * weights["graph"])
        if "reranker" in each.features and "reranker" in seed.features:
            behind = seed.features["reranker"].contribution - each.features["reranker"].contribution
            each.add("reranker", each.features["reranker"].value, max(behind, 0) * loan)
        if each.logit >= seed.logit:
            # Nothing passes the hit that led to it, but those that would keep their order.
            excess = each.logit - seed.logit
            each.add("led_to_by_a_match", 1, -excess - HAIR - 0.01 / (1 + excess))
        if each.logit > own.logit or key not in hits:
            raised.append(each)
    return _merged(head, rest, best_first(raised))


def _merged(head: Sequence[Candidate], rest: Iterable[Candidate], raised: Sequence[Candidate]) -> Iterator[Candidate]:
    """A hit has a path only if the graph has moved it up."""
    places = {each.place: rank for rank, each in enumerate(head)}
    seen: set[Place] = set()
    for each in heapq.merge(head, rest, raised, key=lambda each: -each.logit):
        if (name := each.place) not in seen:
            yield replace(each, path=None) if each.path and places.get(name, len(seen) + 1) <= len(seen) else each
            seen.add(name)


def _walk(
    hits: dict[DocumentKey, Candidate],
    worth: dict[DocumentKey, float],
    query: Query,
    around: Surroundings,
    written: Written,
) -> dict[DocumentKey, _Reached]:
    asked, states = as_phrase(query.text), around.readable(hits)
    named = {key for key, state in states.items() if state.subjects and f" {name_key(state.subjects[0])} " in asked}
    # A query that names a document is about that one, whatever else has its words.
    weights = {
        key: worth[key] ** (0.5 if key in named else _SEED_POWER) * (_UNNAMED if named and key not in named else 1)
        for key in states
    }
    best = sorted(weights, key=lambda key: -weights[key])[:_SEEDS]
    seeds = {key: _Reached(states[key], hits[key], weights[key], ()) for key in best}
    to_authors = leads_to_authors([(states[key], hits[key].text) for key in best], around, written)
    first = _hop([*seeds.values()], asked, around, [(seeds[start.key], lead) for start, lead in to_authors])
    onwards = [each._replace(loan=each.loan * _SECOND_HOP) for each in first if each.document.key not in best]
    reached = _best_ways([*first, *_hop(onwards[:_SECOND_SEEDS], asked, around)])
    return {each.document.key: each for each in reached[:_DOCUMENTS_REACHED]}


def _hop(
    starts: Sequence[_Reached], asked: str, around: Surroundings, more: Sequence[tuple[_Reached, Lead]] = ()
) -> list[_Reached]:
    """The best way to each document that lies one step on."""
    leads = [
        (start, lead)
        for start in starts
        for lead in leads_from(start.document, None if start.path else start.seed.chunk.text, asked, around)
    ]
    leads += more
    proposed = around.proposed({lead.spoke for _, lead in leads if lead.spoke})

    def ends(start: _Reached, lead: Lead) -> list[DocumentKey]:
        keys = proposed[lead.spoke] or () if lead.spoke else lead.keys
        return [key for key in keys if key != start.document.key]

    ways = [(start, lead, keys) for start, lead in leads if (keys := ends(start, lead))]
    ways.sort(key=lambda way: -way[0].loan * way[1].share / (len(way[2]) if way[1].spoke else 1) ** _CROWD_POWER)
    wanted: set[DocumentKey] = set()
    for count, (_, lead, keys) in enumerate(ways):
        if len(wanted) >= _DOCUMENTS_READ:
            del ways[count:]
            break
        wanted.update(keys if lead.spoke else ())
    around.readable(key for _, _, keys in ways for key in keys)

    found: list[_Reached] = []
    for start, (share, way, spoke, _, through), keys in ways:
        documents, at = around.having(spoke, keys) if spoke else [*around.readable(keys).values()], start.document.key
        for document in (each for each in documents if each.key != start.seed.chunk.key):
            step = Step(at.source_id, at.kind, way, (spoke and spelling(document, spoke)) or through)
            loan = start.loan * share / len(documents) ** _CROWD_POWER
            found.append(_Reached(document, start.seed, loan, (*start.path, step)))
    return _best_ways(found)


def _best_ways(reached: Iterable[_Reached]) -> list[_Reached]:
    """One for each document, the greatest loan first."""
    best: dict[DocumentKey, _Reached] = {}
    for each in sorted(reached, key=lambda each: (-each.loan, each.document.key, each.path)):
        best.setdefault(each.document.key, each)
    return list(best.values())
