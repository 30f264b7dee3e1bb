"""Transcribes a recording in the queue that fits its length, going on from where an earlier try stopped."""

import time
from collections.abc import Callable
from pathlib import Path

from rag_ingest_dagster.domain.text import Extraction, Progress
from rag_ingest_dagster.domain.work import FOLD, RECORDING_QUEUES, Queue
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.speech.listeners import Said, listener_for
from rag_ingest_dagster.speech.transcription import Heard, Transcriber, measure, too_long
from rag_ingest_dagster.stores.lake import heard_path
from rag_ingest_dagster.stores.ledger.work import Task

VOICE_NOTE_SECONDS = 180
TURN_SECONDS = 300
"""A queue's batch transcribes for this long. Then other teams have their turn, as has an erasure that waits for it."""

Transcribe = Callable[[Path, str], Extraction]
"""Of a file, and the name of its extraction."""


class ElsewhereError(Exception):
    """The file is left to a later batch, of that queue."""

    def __init__(self, queue: Queue, size: int) -> None:
        self.queue, self.size = queue, size


def queues_served(batch: Batch) -> tuple[Queue | None, ...]:
    """In turn. A command comes back for what its batch leaves, so its quicker files can answer first."""
    if batch.queue or batch.is_slice:
        return (batch.queue,)
    return (None, *RECORDING_QUEUES) if batch.awaited else (Queue.RECORDINGS,)


class Recordings:
    def __init__(self, batch: Batch, queue: Queue | None) -> None:
        self._batch, self._queue = batch, queue
        self._turn_ends = time.monotonic() + TURN_SECONDS

    def transcribe(self, task: Task, public: bool, progress: Progress, file: Path, content: str) -> Extraction:
        services, size = self._batch.services, file.stat().st_size
        lake, limit = services.lake, services.settings.max_recording_seconds
        seconds = services.extraction.run(measure, file, progress)
        if seconds > limit:
            raise too_long(limit)
        queue = Queue.VOICE_NOTES if seconds <= VOICE_NOTE_SECONDS else Queue.RECORDINGS
        if queue == Queue.RECORDINGS and self._queue != queue:
            raise ElsewhereError(queue, size)

        def keep(heard: Heard) -> None:
            lake.put(heard_path(content), vars(heard))
            # Marked again, it may be deleted, or no longer public.
            moved_on = not services.ledger.work.unchanged(self._batch.lease.id, FOLD, [task])
            if moved_on or (self._batch.queue and time.monotonic() > self._turn_ends):
                raise ElsewhereError(queue, size)

        kept = None if self._batch.bypass_caches else lake.get_sound(heard_path(content))
        heard = Heard(kept["until"], tuple(Said(*each) for each in kept["said"])) if kept else Heard()
        progress(heard.until / max(seconds, heard.until, 1))
        listener = listener_for(services.settings, public=public)
        reader = Transcriber(listener, seconds, limit, heard)
        text: Extraction = services.extraction.run(reader, file, progress, keep, spare_memory=listener.memory)
        return text
