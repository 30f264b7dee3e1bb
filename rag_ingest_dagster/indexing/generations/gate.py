"""The quality gate: a new generation must find things about as well as the live one."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count, islice

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching import evaluation
from rag_ingest_dagster.searching.evaluation import CUTOFF, LabelledSet
from rag_ingest_dagster.searching.guarded import score, search
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import serving

_PROBES = 300
_PROBE_WORDS = 7
_LEAST_WORDS = 3
_RELEVANT = "relevant"


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    old: float | None = None
    new: float | None = None


def judge(
    services: Services,
    old: Generation,
    new: Generation,
    labelled: LabelledSet | None,
    team_id: str | None,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Verdict:
    """Dense mode only: keywords do not depend on the model, and would hide a poor one."""
    if not old.searchable:
        return Verdict(True, "the one before cannot be searched")
    if labelled and team_id:
        before, after = (
            score(services, labelled, SearchFilter(team_id), "dense", each).ndcg_at_10 for each in (old, new)
        )
        if not before and not after:
            raise SetupError("no query of the gate's set finds its document; load it with `rag-ingest eval --load`")
        queries = f"{len(labelled.queries)} labelled"
    elif old.model == new.model and not services.ledger.passages.differ(old.name, new.name):
        return Verdict(True, "it has the same chunks and vectors as the one before")
    elif old.outdated and (old.model, old.text_tokens) == (new.model, new.text_tokens):
        return Verdict(True, "it has the model and chunk size of the one before, and today's recipe")
    elif probes := _probes(services.ledger, old):
        asked = count()
        before, after = (
            _score_probes(services, probes, each, lambda: progress(next(asked), 2 * len(probes))) for each in (old, new)
        )
        queries = f"{len(probes)} probe"
    else:
        return Verdict(True, "there is no text to draw probe queries from")
    reason = f"dense nDCG@10 is {before:.3f} live and {after:.3f} new, on {queries} queries"
    return Verdict(before - after <= services.settings.gate_max_drop, reason, before, after)


def _probes(ledger: Ledger, generation: Generation) -> dict[str, Document]:
    """A few words from some place in each of some documents. They are few, because any model finds a whole chunk."""
    chance = random.Random(0)
    probes: dict[str, Document] = {}
    records = list(islice(chain.from_iterable(ledger.documents.pages(serving())), 4 * _PROBES))
    cuts = ledger.passages.cuts(generation.name, [record.key.id for record in records])
    states = [
        record.state for record in records if record.state and record.key.id in cuts and cuts[record.key.id].chunks
    ]
    # A confidential chunk's twins cannot be told from other results, so those come last.
    states.sort(key=lambda state: state.visibility == CONFIDENTIAL)
    for attempt in range(4 * _PROBES if states else 0):
        state = states[attempt % len(states)]
        place = chance.randrange(cuts[state.key.id].chunks)
        found = ledger.passages.of_documents(generation.name, [state.key.id], range(place, place + 1))
        words = [word for passage in found[state.key.id].values() for word in passage.text.split()]
        if len(words) >= _LEAST_WORDS and len(probes) < _PROBES:
            length = min(_PROBE_WORDS, len(words) - 1)
            start = chance.randrange(len(words) - length + 1)
            probes[" ".join(words[start : start + length])[:500]] = state
    return probes


def _score_probes(
    services: Services, probes: dict[str, Document], generation: Generation, on_query: Callable[[], None]
) -> float:
    def run(query: str) -> list[str]:
        on_query()
        source = probes[query]
        where = SearchFilter(source.key.team_id, (source.visibility,))
        matches = search(services, query, where, top_k=2 * CUTOFF, mode="dense", generation=generation)
        # Chat repeats itself, and which of two equal texts comes first says nothing of the model.
        return [
            _RELEVANT
            if match.source_id == source.key.source_id or query in " ".join(match.snippet.split())
            else f"other:{match.source_id}"
            for match in matches
        ]

    rankings = {query: run(query) for query in probes}
    return evaluation.score(rankings, {query: {_RELEVANT: 1} for query in probes}).ndcg_at_10
