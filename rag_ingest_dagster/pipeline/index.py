"""The last steps: bring Milvus and the graph to match the ledger, for the marked documents."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.documents import Stage
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.domain.work import GRAPH
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.pipeline.batch import Batch
from rag_ingest_dagster.pipeline.generations import VECTORS_LOCK, prepare_storage
from rag_ingest_dagster.pipeline.outcomes import announce
from rag_ingest_dagster.pipeline.rejection import halving, reject
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import Record
from rag_ingest_dagster.stores.ledger.work import Task

GRAPH_LOCK = "graph"
_ROWS_PER_WRITE = 1000
# The lock is given up after each page, so this bounds how long a backfill keeps a live run waiting.
_PAGE_BYTES = 1024 * 1024


class _VectorsMissingError(Exception):
    pass


class _Entry(NamedTuple):
    record: Record
    passages: dict[int, Passage]
    """Those of this turn."""
    chunks: int


class _Turn(NamedTuple):
    """What one hold of the lock achieved. A task in neither list stays marked."""

    finished: Sequence[Task] = ()
    continuing: Sequence[Task] = ()


def index_vectors(batch: Batch) -> Counter[str]:
    services, counts = batch.services, Counter(documents=0, chunks_written=0)
    started = time.monotonic()
    for generation in batch.generations():
        batch.take_again(generation.name)
        prepare_storage(services, generation)
        services.ledger.work.show(batch.lease.id, Stage.WRITING)
        if _write_pages(batch, generation.name, VECTORS_LOCK, partial(_write_vectors, batch, generation, counts)):
            services.vectors.finish(generation)
    if counts["documents"]:
        log("vectors_written", run_id=batch.run_id, counts=counts, seconds=round(time.monotonic() - started, 3))
    return counts


def index_graph(batch: Batch) -> Counter[str]:
    counts = Counter(documents=0, documents_removed=0, edges_written=0)
    batch.take_again(GRAPH)
    _write_pages(batch, GRAPH, GRAPH_LOCK, partial(_write_graph, batch, counts))
    return counts


def _write_pages(batch: Batch, target: str, lock_name: str, write: Callable[[Sequence[Task], int], _Turn]) -> int:
    """`write` reads the ledger under the lock. A long document takes several turns, and others get theirs between."""
    ledger, lease, pages = batch.services.ledger, batch.lease.id, 0
    for page in ledger.work.pages(lease, target, max_bytes=_PAGE_BYTES):
        tasks: Sequence[Task] = page
        for number in itertools.count():
            with ledger.lock(lock_name) as lock:
                assert lock
                if not ledger.leases.begin_write(lease, target, [task.document for task in tasks]):
                    raise TransientError("this run's lease has lapsed, and its work has gone to another")
                # Tokens first and states after: a change in between then leaves the document marked.
                still = ledger.work.unchanged if number else ledger.work.current
                finished, tasks = write(still(lease, target, tasks), number)
                lock.check()
                with ledger.write():
                    ledger.work.finish(target, finished)
                    ledger.leases.end_write(lease)
                    announce(batch.services, [task.document for task in finished], batch.run_id)
            if not tasks:
                break
        pages += 1
    return pages


def _write_vectors(
    batch: Batch, generation: Generation, counts: Counter[str], tasks: Sequence[Task], turn: int
) -> _Turn:
    services, ledger, ids = batch.services, batch.services.ledger, [task.document for task in tasks]
    places = range(turn * _ROWS_PER_WRITE, (turn + 1) * _ROWS_PER_WRITE)
    # One snapshot, or new text could be written under the labels of the old.
    with ledger.snapshot():
        records, cuts = ledger.documents.get(ids), ledger.passages.cuts(generation.name, ids)
        passages = ledger.passages.of_documents(generation.name, ids, places)
        unembedded = set() if turn else {row.document for row in ledger.passages.to_embed(generation, ids)}
    # A document whose passages or vectors are not at hand stays marked, and the sensor asks for it again.
    entries = {
        name: _Entry(record, passages.get(name, {}), cuts[name].chunks if name in cuts else 0)
        for name, record in records.items()
        if (cuts[name].basis if name in cuts else None) == (record.state and record.state.basis)
        and name not in unembedded
    }

    def write(some: Sequence[_Entry]) -> None:
        chunks = (
            entry.record.state.chunk(place, passage)
            for entry in some
            for place, passage in entry.passages.items()
            if entry.record.state
        )
        for rows in batched(chunks, _ROWS_PER_WRITE):
            _upsert(batch, generation, rows)
        # Only after the last upsert, so that a document is never without text.
        if whole := {entry.record.key: entry.chunks for entry in some if entry.chunks <= places.stop}:
            services.vectors.trim(generation, whole)
        counts.update(documents=len(whole), chunks_written=sum(len(entry.passages) for entry in some))

    try:
        for entry, error in halving(list(entries.values()), write) if entries else ():
            del entries[entry.record.key.id]
            if entry.record.state:
                reject(batch, entry.record.state, error, generation)
    except _VectorsMissingError:
        return _Turn()
    written = [task for task in tasks if task.document in entries]
    continuing = [task for task in written if entries[task.document].chunks > places.stop]
    for task in continuing:
        ledger.work.show(batch.lease.id, Stage.WRITING, places.stop / entries[task.document].chunks, [task.document])
    return _Turn([task for task in written if task not in continuing], continuing)


def _upsert(batch: Batch, generation: Generation, chunks: Sequence[IngestChunk]) -> None:
    hashes = [sha256(chunk.text) for chunk in chunks]
    cached = batch.services.ledger.vector_cache.get(generation.model.identity, set(hashes))
    if not all(text_hash in cached for text_hash in hashes):
        raise _VectorsMissingError
    stored = [chunk.as_stored() for chunk in chunks]
    batch.services.vectors.upsert(generation, stored, np.stack([cached[text_hash] for text_hash in hashes]))


def _write_graph(batch: Batch, counts: Counter[str], tasks: Sequence[Task], _turn: int) -> _Turn:
    records = batch.services.ledger.documents.get(task.document for task in tasks)

    def write(some: Sequence[Record]) -> None:
        subgraphs = [record.state.subgraph() for record in some if record.state]
        removed = [record.key for record in some if not record.state]
        batch.services.graph.write(subgraphs, removed)
        edges = sum(len(subgraph.edges) for subgraph in subgraphs)
        counts.update(documents=len(subgraphs), documents_removed=len(removed), edges_written=edges)

    refused = set()
    for record, error in halving(list(records.values()), write) if records else ():
        refused.add(record.key.id)
        if record.state:
            reject(batch, record.state, error)
    return _Turn([task for task in tasks if task.document not in refused])
