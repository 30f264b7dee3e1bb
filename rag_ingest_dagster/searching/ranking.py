"""From a query to its candidates, best first, for as long as the caller reads on."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rag_ingest_dagster.domain.conversations import SYSTEM, Line
from rag_ingest_dagster.domain.deadlines import give_way
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching import rules
from rag_ingest_dagster.searching.candidates import Candidate, Finder, Place, best_first, first_of_each_document
from rag_ingest_dagster.searching.conversation import LONG, SHORT, Talks
from rag_ingest_dagster.searching.features import OF_MEANING, OF_WORDS, Evidence
from rag_ingest_dagster.searching.matches import Feature
from rag_ingest_dagster.searching.options import Options
from rag_ingest_dagster.searching.talk import Talk
from rag_ingest_dagster.searching.weights import fitted
from rag_ingest_dagster.settings import Settings

# Each round's hits and their order depend on the query alone, so no result depends on how many are asked for.
_ROUNDS = ((60, 11), (400, 201), (1600, 1201))
"""How many hits each search gives, and how many of them must be left by the cap on a document's chunks."""
_TALKS = (LONG, LONG, *[SHORT] * 8)
"""How much is read around each of the best messages."""
_PLACES_FOR_NEIGHBOURS = 30
"""A message that only a conversation led to is a match only this high up."""
_OF_AN_AUTHOR = 3
_FITTED_DENSE_WEIGHT = 0.6


class _Scored(Mapping[str, Feature]):
    """A row of the model's input. Most are never looked at, so they are not taken apart."""

    def __init__(self, columns: Mapping[str, int], values: np.ndarray, weights: np.ndarray) -> None:
        self._columns, self._values, self._weights = columns, values, weights

    def __getitem__(self, name: str) -> Feature:
        value = float(self._values[self._columns[name]])
        return Feature(value, value * float(self._weights[self._columns[name]]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class Ranking:
    def __init__(self, finder: Finder, talks: Talks, options: Options, settings: Settings) -> None:
        self.query, self.finder, self.talks, self._options = finder.query, finder, talks, options
        self._cap = settings.search_chunks_per_document
        dense, self._weights = settings.search_dense_weight, dict(fitted()["ranking"])
        for names, share in (
            (OF_MEANING, dense / _FITTED_DENSE_WEIGHT),
            (OF_WORDS, (1 - dense) / (1 - _FITTED_DENSE_WEIGHT)),
        ):
            self._weights |= {name: self._weights[name] * share for name in names}
        self._first_round: tuple[Evidence, list[Candidate]] | None = None

    def score(self, candidate: Candidate) -> float:
        return candidate.logit if self._options.plain else (1 + math.tanh(candidate.logit / 2)) / 2

    def ranked(self, where: SearchFilter) -> Iterator[Candidate]:
        seen: set[Place] = set()
        taken: Counter[tuple[str, str]] = Counter()
        floor = None
        for number, (depth, needed) in enumerate(_ROUNDS):
            hits, deeper = self.finder.find(where, self._options.mode, depth, needed, self._cap)
            found = self._scored([each for each in hits if each.place not in seen], first=not number)
            rules.keep_below(found, floor)
            for each in best_first(found):
                if isinstance(each.source, Line) and not (
                    len(seen) < _PLACES_FOR_NEIGHBOURS and self._passes(each, where)
                ):
                    continue
                seen.add(each.place)
                taken[each.place[:2]] += 1
                if taken[each.place[:2]] <= self._cap:
                    floor = each.logit
                    yield each
            if not deeper:
                return

    def _passes(self, neighbour: Candidate, where: SearchFilter) -> bool:
        return where.admits(neighbour.chunk) and (not where.phrases or self.query.has_phrases(neighbour.chunk))

    def _scored(self, hits: list[Candidate], *, first: bool) -> list[Candidate]:
        """The hits, and in the first round their neighbours."""
        options, found = self._options, hits
        if options.plain:
            for each in hits:
                name, value = ("bm25", each.bm25) if each.cosine is None else ("cosine", each.cosine)
                each.add(name, value, value)
        elif hits:
            evidence = Evidence(self.query, hits, self.finder.meaning)
            talks = self._talks(hits, evidence) if first and options.mode == "hybrid" else {}
            found = self._with_neighbours(hits, talks)
            self._weigh(found, evidence, talks)
            self._first_round = self._first_round or (evidence, found)
        if options.recency_days:
            rules.favour_newer(found, options.recency_days)
        self.apply_rules(found, reversals=first)
        return found

    def apply_rules(self, candidates: Sequence[Candidate], *, reversals: bool) -> None:
        rules.named_time_first(candidates, self.query, self.finder.meaning)
        if not self._options.plain:
            rules.fit_to_lead(candidates)
        if self._options.mode != "dense":
            rules.exact_first(candidates, self.query)
        if reversals and (self._options.mode == "hybrid" or self._options.reranks):
            rules.reversals_beside(candidates, self.query, lambda each: self.talks.around([(each.chunk, SHORT)])[0])

    def _talks(self, hits: Sequence[Candidate], evidence: Evidence) -> dict[Place, Talk]:
        strongest = (hits[row] for row in np.argsort(-evidence.strength(hits), kind="stable"))
        messages = (each for each in strongest if each.is_message and each.chunk.author_kind != SYSTEM)
        seeds = list(zip(first_of_each_document(messages, len(_TALKS)).values(), _TALKS, strict=False))
        talks = self.talks.around([(each.chunk, size) for each, size in seeds])
        return {each.place: talk for (each, _), talk in zip(seeds, talks, strict=True)}

    def _with_neighbours(self, hits: Sequence[Candidate], talks: Mapping[Place, Talk]) -> list[Candidate]:
        found, meaning = {each.place: each for each in hits}, self.finder.meaning
        for talk in talks.values():
            cosines = (talk.vectors @ meaning.vector).tolist() if meaning else [None] * len(talk.lines)
            for line, place, cosine in zip(talk.lines, talk.places, cosines, strict=True):
                each = found[place] = found.get(place) or Candidate.of_line(line)
                if each.cosine is None:
                    each.cosine = cosine
        return list(found.values())

    def _weigh(self, candidates: Sequence[Candidate], evidence: Evidence, talks: Mapping[Place, Talk]) -> None:
        give_way()
        features = evidence.of(candidates, talks)
        values, weights = np.column_stack(list(features.values())), np.array([self._weights[name] for name in features])
        columns = {name: column for column, name in enumerate(features)}
        for each, row, logit in zip(candidates, values, (values @ weights).tolist(), strict=True):
            each.features, each.logit = _Scored(columns, row, weights), logit

    def best_of(self, keys: Sequence[DocumentKey], where: SearchFilter) -> list[Candidate]:
        """The best chunk of each of some documents, which need share no word with the query."""
        assert self._first_round
        evidence, hits = self._first_round
        ids = tuple(sorted(key.id for key in keys if not where.document_ids or key.id in where.document_ids))
        if not ids:
            return []
        found, _ = self.finder.find(replace(where, document_ids=ids), "hybrid", _ROUNDS[0][0], len(ids), 1)
        known = {each.place: each.bm25 for each in hits}
        for each in found:
            # Among so few documents BM25 is on another scale.
            each.bm25 = known.get(each.place, 0.0)
        if found:
            self._weigh(found, evidence, {})
        return list(first_of_each_document(best_first(found)).values())

    def written_by(self, where: SearchFilter, user_id: str) -> list[DocumentKey]:
        """The few of a user's documents that fit the query best."""
        assert self._first_round
        if user_id not in where.ids.get("user_id", [user_id]):
            return []
        found, _ = self.finder.find(replace(where, user_id=(user_id,)), "hybrid", 4 * _OF_AN_AUTHOR, _OF_AN_AUTHOR, 1)
        if found:
            self._weigh(found, self._first_round[0], {})
        return list(first_of_each_document(best_first(found), _OF_AN_AUTHOR))
