"""The standing proof: compares a small sample of each index with the ledger, so that damage shows before the audit.

A quarter of a sample is documents known to be damaged, a quarter recent ones, and the rest the next in the order of
their ids, which is as good as random and reaches every document in the end.
"""

import logging
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from rag_ingest_dagster.capture.pairing import follow_lake
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.work import FOLD, GRAPH, WITHDRAW
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.ledger import REBUILDING, Ledger
from rag_ingest_dagster.stores.ledger.health import ROW_COUNT
from rag_ingest_dagster.stores.vectors.protocol import VectorStore
from rag_ingest_dagster.upkeep.audit import Finding, Index, by_document, compare_chunks, compare_subgraphs, unmarked
from rag_ingest_dagster.upkeep.lake_check import LAKE, sample_lake
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE

_RECENT_EVENTS = 1000
_LOCK_SECONDS = 3
# Counting takes longer as an index grows, so one with more documents than this is counted less often.
_ALWAYS_COUNTED = 100_000


def prove(services: Services) -> None:
    """One sample of each index. A store that is away is noted, and does not keep the other from being looked at."""
    ledger = services.ledger
    with _noting_failure(ledger, LAKE):
        follow_lake(ledger, services.lake)
        sample_lake(ledger, services.lake)
    if not (live := ledger.generations.live()) or not live.searchable or _in_upheaval(ledger):
        return

    with _noting_failure(ledger, live.name):
        services.vectors.ping()
        _count_rows(ledger, services.vectors, live)
        compare = partial(_compare_rows, ledger, services.vectors, live)
        _sample(ledger, services.settings.proof_chunks, Index(live.name, LockName.VECTORS, compare))
    with _noting_failure(ledger, GRAPH):
        services.graph.ping()
        compare = partial(_compare_nodes, ledger, services.graph)
        _sample(ledger, services.settings.proof_chunks, Index(GRAPH, LockName.GRAPH, compare))
    ledger.health.keep_only([LAKE, GRAPH, *(generation.name for generation in ledger.generations.all())])


def _in_upheaval(ledger: Ledger) -> bool:
    """Both change documents without marking them."""
    return bool(ledger.facts.get(UNFINISHED_ERASURE) or ledger.facts.get(REBUILDING))


@contextmanager
def _noting_failure(ledger: Ledger, target: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        ledger.health.note_proof(target, obstacle=str(without_text(error)))


@contextmanager
def _briefly(ledger: Ledger, name: LockName) -> Iterator[bool]:
    """A swap or a frozen writer may keep the lock for long, and the next sample will do as well."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        with ledger.lock(name, wait=False) as lock:
            if lock or time.monotonic() > deadline:
                yield bool(lock)
                return
        time.sleep(0.02)


def _sample(ledger: Ledger, budget: int, index: Index) -> None:
    proof, quarter = ledger.health.proof(index.target), budget // 4
    recent = list(ledger.journal.latest_documents(_RECENT_EVENTS))
    following = ledger.documents.ids_after(proof.cursor, budget + 1)
    costs: dict[str, int] = {}

    def chunks(ids: Sequence[str]) -> dict[str, int]:
        """How many each document has. One with none, and any in the graph, counts as one."""
        return {name: cut.chunks for name, cut in ledger.passages.cuts(index.target, ids).items()}

    def take(ids: Sequence[str], up_to: int) -> int:
        sizes, spent = chunks(ids), sum(costs.values())
        for taken, name in enumerate(ids):
            cost = min(sizes.get(name) or 1, quarter)
            if (spent := spent + (0 if name in costs else cost)) > up_to:
                return taken
            costs[name] = cost
        return len(ids)

    take(ledger.health.longest_unseen(index.target, quarter), quarter)
    take(random.sample(recent, min(len(recent), quarter)), sum(costs.values()) + quarter)
    passed = following[: take(following, budget)]

    long = {name: size for name, size in chunks(list(costs)).items() if size > quarter}
    looked = _look(ledger, index, [name for name in costs if name not in long], None)
    for name, size in long.items():
        start = random.randrange(size - quarter + 1)
        looked |= _look(ledger, index, [name], range(start, start + quarter))

    changes: dict[str, Any] = {"documents": proof.documents, "verified": len(looked.intersection(passed))}
    if proof.cursor:
        changes["verified"] += proof.verified
    else:
        changes |= {"documents": ledger.documents.count(), "began_at": now()}
    ended = passed == following
    # A pass over an empty ledger says nothing of the documents that come next.
    passed_at = now() if changes["documents"] else None
    position = {"cursor": "", "passed_at": passed_at} if ended else {"cursor": passed[-1]}
    ledger.health.note_proof(index.target, sampled_at=now(), obstacle=None, **changes, **position)


def _look(ledger: Ledger, index: Index, ids: Sequence[str], places: range | None) -> set[str]:
    """Gives the documents that it could judge. With `places` it sees a part of each, which cannot prove it clean."""
    ids = unmarked(ledger, ids, index.target, FOLD, WITHDRAW)
    suspects = list(by_document(index.compare(ids, places)))
    clean = [name for name in ids if name not in suspects]
    if not places:
        ledger.health.note_damage(index.target, clean, {})
    if not suspects:
        return set(clean)
    with _briefly(ledger, index.lock) as held:
        if not held:
            return set(clean)
        found = by_document(index.compare(suspects, places))
        # No mark for this index is cleared under its lock, so a document that changed meanwhile still has one.
        judged = unmarked(ledger, suspects, index.target, FOLD, WITHDRAW) if _is_current(ledger, index.target) else []
        known = ledger.health.damaged_among(index.target, judged)
        damage = {name: found[name] for name in judged if name in found and not (places and name in known)}
        ledger.health.note_damage(index.target, [] if places else judged, damage)
    if news := damage.keys() - set(known):
        log("damage_found", logging.ERROR, target=index.target, documents=len(news))
    return {*clean, *judged}


def _is_current(ledger: Ledger, target: str) -> bool:
    """A swap may have retired the generation since the sample began."""
    return not _in_upheaval(ledger) and target in (GRAPH, *(each.name for each in ledger.generations.maintained()))


def _compare_rows(
    ledger: Ledger, vectors: VectorStore, generation: Generation, ids: Sequence[str], places: range | None
) -> Iterator[Finding]:
    yield from compare_chunks(ledger, vectors, generation, ids, places)
    records, cuts = ledger.documents.get(ids), ledger.passages.cuts(generation.name, ids)
    # The row after a document's last: for one that was deleted, its first.
    surplus = {
        record.key.chunk_id(cuts[name].chunks if record.state and name in cuts else 0): record.key
        for name, record in records.items()
    }
    if surplus and vectors.exists(generation):
        for chunk_id in vectors.present(generation, list(surplus)):
            yield Finding("milvus", "orphaned", surplus[chunk_id], f"row {chunk_id}", chunk_id)


def _compare_nodes(ledger: Ledger, graph: GraphStore, ids: Sequence[str], _places: object) -> Iterator[Finding]:
    yield from compare_subgraphs(ledger, graph, ids)
    dead = [record.key for record in ledger.documents.get(ids).values() if not record.state]
    for key in graph.read(dead):
        yield Finding("graph", "orphaned", key, "a node of no living document")


def _count_rows(ledger: Ledger, vectors: VectorStore, generation: Generation) -> None:
    """Tells at once of rows that are gone, wherever in a large index they were. It needs a moment with no work."""
    from rag_ingest_dagster.stores.vectors.milvus import MilvusStore

    name = generation.name
    # The protocol asks no count of a user's store.
    if not isinstance(vectors, MilvusStore) or random.random() * ledger.health.proof(name).documents > _ALWAYS_COUNTED:
        return

    def lacking() -> int | None:
        with ledger.snapshot():
            if ledger.work.partitions([name, FOLD, WITHDRAW]):
                return None
            expected = ledger.passages.total(name)
        return max(expected - (vectors.count(generation) if vectors.exists(generation) else 0), 0)

    if (seen := lacking()) == 0:
        ledger.health.note_damage(name, [ROW_COUNT], {})
    elif seen:
        with _briefly(ledger, LockName.VECTORS) as held:
            if held and (seen := lacking()) and _is_current(ledger, name):
                ledger.health.note_damage(name, [], {ROW_COUNT: Counter(missing=seen)})
