"""The third step: a vector in the cache for every passage that waits to be written."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any

import numpy as np
from sqlalchemy import Row

from rag_ingest_dagster.domain.documents import Stage
from rag_ingest_dagster.domain.errors import IngestError, SuspectInputError, TerminalError, TransientError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.embedding.protocol import Embedder, Vectors
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.engine.rejection import halving, reject
from rag_ingest_dagster.logs import log

# Each slice is stored as it is done. It starts small and grows to what the device gets through in this time.
_SLICE_SECONDS = 2
_FIRST_SLICE = 64
_LARGEST_SLICE = 8192
_TRIES_OF_A_SUSPECT = 3
_MOST_AHEAD = 1024


def begin_embedding(batch: Batch, earlier: Batch | None, executor: Executor) -> None:
    """Only computes. Whatever goes wrong here, `embed` meets again and deals with."""
    ledger = batch.services.ledger
    with suppress(IngestError):
        # A user's embedder may not expect another thread.
        for generation in batch.generations() if batch.services.parts.embedder is None else ():
            ids = [task.document for task in next(ledger.work.pages(batch.lease.id, generation.name), [])]
            others = batch.begun | (earlier.begun if earlier else {})
            rows = ledger.passages.to_embed(generation, ids)[:_MOST_AHEAD]
            texts = {key: row.text for row in rows if (key := (generation.model.identity, row.text_hash)) not in others}
            if texts:
                coming = executor.submit(batch.services.embedder(generation.model).embed_documents, [*texts.values()])
                batch.begun |= {key: (coming, place) for place, key in enumerate(texts)}


def embed(batch: Batch) -> Counter[str]:
    ledger, lease = batch.services.ledger, batch.lease.id
    counts = Counter(chunks_embedded=0, tokens_embedded=0)
    started = time.monotonic()
    for generation in batch.generations():
        batch.take_again(generation.name)
        batch.show(Stage.EMBEDDING)
        embedding = _Embedding(batch, generation, counts)
        for page in ledger.work.pages(lease, generation.name):
            embedding.embed_page([task.document for task in page])
    if counts["chunks_embedded"]:
        log("vectors_embedded", run_id=batch.run_id, counts=counts, seconds=round(time.monotonic() - started, 3))
    return counts


class _Embedding:
    def __init__(self, batch: Batch, generation: Generation, counts: Counter[str]) -> None:
        self._batch = batch
        self._ledger = batch.services.ledger
        self._generation = generation
        self._counts = counts
        self._slice = _FIRST_SLICE

    def embed_page(self, ids: Sequence[str]) -> None:
        ledger = self._ledger
        wanted = ledger.passages.to_embed(self._generation, ids, cached_too=self._batch.bypass_caches)
        lengths = {row.document: row.place + 1 for row in wanted}
        waiting = list({row.text_hash: row for row in wanted}.values())
        refused: dict[str, TerminalError] = {}
        unfinished = set(ids)
        while waiting:
            rows, waiting = waiting[: self._slice], waiting[self._slice :]
            started = time.monotonic()
            refused |= {row.text_hash: error for row, error in halving(rows, self._embed)}
            if waiting:
                rate = len(rows) / max(time.monotonic() - started, 1e-3)
                self._slice = min(max(int(rate * _SLICE_SECONDS), _FIRST_SLICE), _LARGEST_SLICE)
                last = rows[-1]
                self._batch.show_progress(Stage.EMBEDDING, last.document, (last.place + 1) / lengths[last.document])
                finished = unfinished - {row.document for row in waiting}
                self._batch.show(Stage.EMBEDDING, 1, list(finished))
                unfinished -= finished
        failed = {row.document: refused[row.text_hash] for row in wanted if row.text_hash in refused}
        for name, record in ledger.documents.get(failed).items():
            if record.state:
                reject(self._batch, record.state, failed[name], self._generation)
        if wanted:
            self._batch.show(Stage.EMBEDDING, 1, ids)

    def _embed(self, rows: Sequence[Row[Any]]) -> None:
        model = self._generation.model
        begun = ((row.text_hash, self._batch.begun.get((model.identity, row.text_hash))) for row in rows)
        made = {name: each[0].result()[each[1]] for name, each in begun if each and not each[0].exception()}
        if rest := [row for row in rows if row.text_hash not in made]:
            vectors = _embed_or_blame(self._batch.services.embedder(model), rest)
            made |= zip((row.text_hash for row in rest), vectors, strict=True)
        if not np.isfinite(list(made.values())).all():
            raise TerminalError("the model gave no usable vector for a part of its text")
        self._ledger.vector_cache.put(model.identity, made)
        self._counts["chunks_embedded"] += len(rows)
        self._counts["tokens_embedded"] += sum(row.tokens for row in rows)


def _embed_or_blame(embedder: Embedder, rows: Sequence[Row[Any]]) -> Vectors:
    """Blames the texts only if the embedder, between its failures on them, takes a harmless one of the same length."""
    for _ in range(_TRIES_OF_A_SUSPECT if len(rows) == 1 else 1):
        try:
            return embedder.embed_documents([row.text for row in rows])
        except Exception as error:
            if isinstance(error, IngestError) and not isinstance(error, SuspectInputError):
                raise
            cause = without_text(error)
        try:
            embedder.embed_documents([" ".join("a" * max(row.tokens for row in rows))])
        except Exception:
            raise TransientError(f"the embedder fails on any text: {cause}") from None
    raise TerminalError(f"the embedder keeps failing on a part of its text, and takes others: {cause}")
