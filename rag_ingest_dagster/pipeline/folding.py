"""Works out each marked document's state from all its versions, and marks the indexes where that state changed."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rag_ingest_dagster.domain.documents import Document, Stage, Status
from rag_ingest_dagster.domain.errors import IngestError, TerminalError
from rag_ingest_dagster.domain.fold import History, Labels, resolve
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.work import FOLD, GRAPH, LARGE_FILE_BYTES, Queue
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.pipeline.batch import Batch, live_targets
from rag_ingest_dagster.pipeline.describe import describe_file, describe_text
from rag_ingest_dagster.pipeline.files import FileReader
from rag_ingest_dagster.pipeline.outcomes import announce
from rag_ingest_dagster.pipeline.profiles import recipes_for
from rag_ingest_dagster.pipeline.progress import ProgressMeter
from rag_ingest_dagster.pipeline.raw import EventReader
from rag_ingest_dagster.stores.ledger.documents import Placement, Record
from rag_ingest_dagster.stores.ledger.work import Task

# A killed run loses no more than this much folding.
_SECONDS_BETWEEN_COMMITS = 1


class _LargerThanAnnouncedError(Exception):
    def __init__(self, size: int) -> None:
        self.size = size


class Folder:
    def __init__(self, batch: Batch, counts: Counter[str]) -> None:
        self._batch = batch
        self._services = batch.services
        self._ledger = batch.services.ledger
        self._counts = counts
        self._events = EventReader(batch.services)
        self._files = FileReader(batch.services, counts, bypass_cache=batch.bypass_caches)
        self._meter = ProgressMeter(batch, Stage.EXTRACTING)

    def fold_page(self, tasks: Sequence[Task]) -> None:
        ledger, ids = self._ledger, [task.document for task in tasks]
        if forced := [task.document for task in tasks if task.forced]:
            ledger.versions.pardon(forced)
        with ledger.snapshot():
            records, histories = ledger.documents.get(ids), ledger.versions.histories(ids)
            rejections = ledger.versions.rejections(ids)
        texts = (histories[name].versions for name, record in records.items() if record.key.kind != "media")
        self._events.load(max(versions, key=lambda each: each.order).receipt for versions in texts if versions)
        folded: dict[str, Record] = {}
        committed_at = time.monotonic()
        for task in tasks:
            if not (record := records.get(task.document)):
                continue
            try:
                folded[task.document] = self._fold(record, histories[task.document], rejections, task.forced)
            except _LargerThanAnnouncedError as larger:
                self._leave_to_its_own_run(record, larger.size)
            if time.monotonic() - committed_at > _SECONDS_BETWEEN_COMMITS:
                self._commit(tasks, records, folded)
                folded, committed_at = {}, time.monotonic()
        self._commit(tasks, records, folded)

    def _fold(self, old: Record, history: History, rejections: dict[tuple[str, str], str], forced: bool) -> Record:
        failures: list[str] = []
        state, skipped = None, None

        def usable(version: Version, labels: Labels) -> bool:
            nonlocal state, skipped
            try:
                if reason := version.refusal or rejections.get((old.key.id, version.digest)):
                    raise TerminalError(reason)
                # Only the newest version is read again: an older one's bytes are no longer in the bucket.
                state, skipped = self._describe(version, labels, old.state, again=forced and not failures)
            except TerminalError as error:
                failures.append(str(error))
                return False
            return True

        bucket_visibility = self._services.settings.bucket_visibility
        resolution = resolve(history, usable, bucket_visibility)
        outcome, reason, detail = Status.INDEXED, None, ""
        if resolution.deleted:
            outcome = Status.DELETED
        elif failures:
            outcome, reason = Status.FAILED, failures[0]
        elif skipped:
            outcome, (reason, _, detail) = Status.SKIPPED, skipped.partition(": ")
        newest = resolution.newest
        new = replace(old, state=state, outcome=outcome, reason=reason, visibility=resolution.labels.visibility)
        new = replace(new, detail=detail or None)
        unannounced = newest.event_type if newest and new != old else old.unannounced
        return replace(
            new, listed=newest is not None, unannounced=unannounced if newest else None, run_id=self._batch.run_id
        )

    def _describe(
        self, version: Version, labels: Labels, previous: Document | None, *, again: bool
    ) -> tuple[Document | None, str | None]:
        """Also says why it has no chunks, if so."""
        if not labels.indexed:
            return None, SkipReason.NOT_INDEXED.value
        settings, skipped = self._services.settings, None
        if version.media:
            progress = partial(self._meter.report, version.key.id)
            reading, text = self._files.read(
                version, previous, again=again, progress=progress, on_size=self._check_size
            )
            if reading.failure:
                raise TerminalError(reading.failure)
            skipped = reading.skipped
            if version.dated is None:
                version = replace(version, dated=reading.dated)
            build = partial(describe_file, version, labels, reading.content, text, settings)
        else:
            event = self._events.event(version.receipt)
            if not event.content:
                raise TerminalError(event.reason or "its event can no longer be read")
            build = partial(describe_text, version, labels, event.content, settings)
        try:
            document = build()
        except Exception as error:
            raise blamed_on_input(error, version.key.id) from error
        if not document.content:
            return document, skipped or SkipReason.EMPTY_TEXT.value
        return replace(document, profiles=recipes_for(document, settings)), None

    def _check_size(self, size: int) -> None:
        if self._batch.queue == Queue.FILES and size >= LARGE_FILE_BYTES:
            raise _LargerThanAnnouncedError(size)

    def _leave_to_its_own_run(self, record: Record, size: int) -> None:
        placement = Placement(record.key, record.partition, Queue.LARGE_FILES, size, record.position, record.listed)
        with self._ledger.write():
            self._ledger.documents.place([placement])
            self._ledger.work.mark_each(FOLD, [record.key.id])

    def _commit(self, page: Sequence[Task], old: dict[str, Record], folded: dict[str, Record]) -> None:
        ledger, lease = self._ledger, self._batch.lease.id
        with ledger.write():
            # A document that moved on meanwhile, by a delete say, is folded again from the start.
            tasks = ledger.work.unchanged(lease, FOLD, [task for task in page if task.document in folded])
            ids = [task.document for task in tasks]
            ledger.documents.save([folded[name] for name in ids])
            ledger.work.finish(FOLD, tasks)
            forced = [task.document for task in tasks if task.forced]
            changed = [name for name in ids if folded[name].state != old[name].state]
            mine = live_targets(self._services)
            # Every generation is marked, so that catching one up is only a matter of working off its marks.
            for target in (GRAPH, *(generation.name for generation in ledger.generations.all())):
                holder = lease if target in mine else None
                ledger.work.mark_each(target, changed, holder)
                ledger.work.mark_each(target, forced if holder else [], holder, forced=True, in_bulk=True)
            ledger.work.show(lease, Stage.CHUNKING, document_ids=ids)
            announce(self._services, set(ids) - {*changed, *forced}, self._batch.run_id)
        self._counts["documents"] += len(ids)
        self._counts.update(f"documents_{str(folded[name].outcome).lower()}" for name in ids)


def blamed_on_input(error: Exception, document_id: str) -> IngestError:
    """For an error in code that only computes on one document, which would meet it again at every retry."""
    if isinstance(error, IngestError):
        return error
    log("document_failed", logging.ERROR, error=error, document=document_id)
    return TerminalError(f"its text could not be processed ({type(error).__name__}); the log has the traceback")
