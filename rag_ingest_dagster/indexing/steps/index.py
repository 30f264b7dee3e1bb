"""The fourth step: brings Milvus to match the ledger, for the marked documents."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from rag_ingest_dagster.capture.originals import delete_replaced
from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.documents import Stage
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.engine.rejection import halving, reject
from rag_ingest_dagster.engine.writing import Turn, write_pages
from rag_ingest_dagster.indexing.storage import ensure_storage
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import Record
from rag_ingest_dagster.stores.ledger.work import Task

_ROWS_PER_WRITE = 1000


class _VectorsMissingError(Exception):
    pass


class _Entry(NamedTuple):
    record: Record
    passages: dict[int, Passage]
    """Those of this turn."""
    chunks: int


def index_vectors(batch: Batch) -> Counter[str]:
    services, counts = batch.services, Counter(documents=0, chunks_written=0)
    started = time.monotonic()
    for generation in batch.generations():
        batch.take_again(generation.name)
        ensure_storage(services.ledger, services.vectors, services.prepared_until, generation)
        # After a failure of the embedder, some have not come this far.
        if not batch.lease.failures:
            batch.show(Stage.WRITING)
        if write_pages(batch, generation.name, LockName.VECTORS, partial(_write_vectors, batch, generation, counts)):
            services.vectors.finish(generation)
    if counts["documents"]:
        log("vectors_written", run_id=batch.run_id, counts=counts, seconds=round(time.monotonic() - started, 3))
    return counts


def _write_vectors(
    batch: Batch, generation: Generation, counts: Counter[str], tasks: Sequence[Task], turn: int
) -> Turn:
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
            (entry.record.state.chunk(place, passage), sha256(passage.embedded))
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
        return Turn()
    written = [task for task in tasks if task.document in entries]
    if files := [
        name for name, entry in entries.items() if entry.record.key.kind == "media" and entry.chunks <= places.stop
    ]:
        # Indexing needs no bucket. What stays goes with the file's next version, or with its document.
        with suppress(IngestError):
            delete_replaced(ledger, services.buckets.default, files)
    continuing = [task for task in written if entries[task.document].chunks > places.stop]
    for task in continuing:
        batch.show(Stage.WRITING, places.stop / entries[task.document].chunks, [task.document])
    return Turn([task for task in written if task not in continuing], continuing)


def _upsert(batch: Batch, generation: Generation, rows: Sequence[tuple[IngestChunk, str]]) -> None:
    """Each chunk comes with its vector's key in the cache."""
    hashes = [text_hash for _, text_hash in rows]
    cached = batch.services.ledger.vector_cache.get(generation.model.identity, set(hashes))
    if not all(text_hash in cached for text_hash in hashes):
        raise _VectorsMissingError
    stored = [chunk.as_stored() for chunk, _ in rows]
    batch.services.vectors.upsert(generation, stored, np.stack([cached[text_hash] for text_hash in hashes]))
