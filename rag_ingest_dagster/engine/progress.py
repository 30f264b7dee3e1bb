"""Shows how far a long step has come with a document."""

import time

from rag_ingest_dagster.domain.documents import Stage
from rag_ingest_dagster.engine.batch import Batch

_SECONDS_BETWEEN_WRITES = 0.5


class ProgressMeter:
    """Each report is a commit, so those that follow each other closely are dropped."""

    def __init__(self, batch: Batch, stage: Stage) -> None:
        self._batch = batch
        self._stage = stage
        self._next_write = 0.0

    def report(self, document_id: str, share: float) -> None:
        if time.monotonic() >= self._next_write:
            self._batch.show(self._stage, share, [document_id])
            self._next_write = time.monotonic() + _SECONDS_BETWEEN_WRITES
