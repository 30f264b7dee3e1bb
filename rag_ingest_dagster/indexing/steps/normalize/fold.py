"""Works out each marked document's state from all its versions, and marks the indexes where that state changed."""

import logging
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from rag_ingest_dagster.capture.reading import EventReader
from rag_ingest_dagster.domain.documents import Document, Stage, Status
from rag_ingest_dagster.domain.errors import IngestError, TerminalError
from rag_ingest_dagster.domain.events import Content
from rag_ingest_dagster.domain.fold import History, resolve
from rag_ingest_dagster.domain.labels import Labels
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.partial import layers, sources
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, PUBLIC
from rag_ingest_dagster.domain.work import FOLD, GRAPH, LARGE_FILE_BYTES, RECORDING_QUEUES, Queue
from rag_ingest_dagster.engine.batch import Batch, live_targets
from rag_ingest_dagster.engine.outcomes import announce
from rag_ingest_dagster.indexing.steps.normalize.describe import Describer
from rag_ingest_dagster.indexing.steps.normalize.files import FileReader
from rag_ingest_dagster.indexing.steps.normalize.profiles import recipes_for
from rag_ingest_dagster.indexing.steps.normalize.recordings import ElsewhereError, Recordings
from rag_ingest_dagster.indexing.steps.normalize.voice_notes import in_its_conversation
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.ledger.documents import Placement, Record
from rag_ingest_dagster.stores.ledger.work import Task

# A killed run loses no more than this much folding.
_SECONDS_BETWEEN_COMMITS = 1


def _holding_content(stack: Sequence[Version]) -> Collection[Version]:
    return {each.digest: each for each in (stack[0], *sources(stack).values())}.values()


def _to_read(versions: Sequence[Version]) -> Collection[Version]:
    """Those whose events a fold needs, unless the newest fails."""
    newest = max(versions, key=lambda each: each.order)
    if newest.effect == "delete":
        return []
    return _holding_content(layers(versions, newest)) if newest.partial else [newest]


def _rejection(history: History, version: Version, rejections: Mapping[tuple[str, str], str]) -> str | None:
    """Partial versions with the same words fail together, and not one in each round."""
    if not rejections or version.mapping is None:
        return rejections.get((version.key.id, version.digest))

    def wording(top: Version) -> list[Version | None]:
        return list(map(sources(layers(history.versions, top)).get, ("title", "text")))

    rejected = (each for each in history.versions if (each.key.id, each.digest) in rejections)
    return next((rejections[each.key.id, each.digest] for each in rejected if wording(each) == wording(version)), None)


class Folder:
    def __init__(self, batch: Batch, counts: Counter[str], events: EventReader, queue: Queue | None = None) -> None:
        """It leaves the files that are too slow for that queue."""
        self._batch, self._queue = batch, queue
        self._recordings = Recordings(batch, queue)
        self._services = batch.services
        self._ledger = batch.services.ledger
        self._counts = counts
        self._events = events

    def fold_page(self, tasks: Sequence[Task]) -> None:
        ledger, ids = self._ledger, [task.document for task in tasks]
        if forced := [task.document for task in tasks if task.forced]:
            ledger.versions.pardon(forced)
        with ledger.snapshot():
            records, histories = ledger.documents.get(ids), ledger.versions.histories(ids)
            rejections = ledger.versions.rejections(ids)
            unsettled = set(self._services.mappings.unsettled())
        texts = (histories[name].versions for name, record in records.items() if record.key.kind != "media")
        self._events.load(version.receipt for versions in texts if versions for version in _to_read(versions))
        folded: dict[str, Record] = {}
        committed_at = time.monotonic()
        for task in tasks:
            if not (record := records.get(task.document)):
                continue
            try:
                history = histories[task.document]
                if unsettled and any(version.event_type in unsettled for version in history.versions):
                    history = changed(history, at_most=record.state.visibility if record.state else CONFIDENTIAL)
                folded[task.document] = self._fold(record, history, rejections, task)
            except ElsewhereError as elsewhere:
                self._leave(record, task, elsewhere)
            if time.monotonic() - committed_at > _SECONDS_BETWEEN_COMMITS:
                self._commit(tasks, records, folded)
                folded, committed_at = {}, time.monotonic()
        self._commit(tasks, records, folded)

    def _fold(self, old: Record, history: History, rejections: dict[tuple[str, str], str], task: Task) -> Record:
        failures: list[str] = []
        state, skipped = None, None

        def usable(version: Version, labels: Labels) -> bool:
            nonlocal state, skipped
            try:
                if reason := version.refusal or _rejection(history, version, rejections):
                    raise TerminalError(reason)
                # Only the newest version is read again: an older one's bytes are no longer in the bucket.
                again = task.forced and not failures
                state, skipped = self._describe(task, history, version, labels, old.state, again=again)
            except TerminalError as error:
                failures.append(str(error))
                return False
            return True

        resolution = resolve(history, usable)
        outcome, reason, detail = Status.INDEXED, None, ""
        if resolution.deleted:
            outcome = Status.DELETED
        elif failures:
            outcome, reason = Status.FAILED, failures[0]
        elif skipped:
            outcome, (reason, _, detail) = Status.SKIPPED, skipped.partition(": ")
        newest = resolution.newest
        new = changed(old, state=state, outcome=outcome, reason=reason, visibility=resolution.labels.visibility)
        new = changed(new, detail=detail or None, channel_id=resolution.labels.channel_id)
        unannounced = newest.event_type if newest and new != old else old.unannounced
        if not newest:
            # A scanned file that is claimed lives on under another id. A document that has lost its mapping is gone.
            unannounced = None if old.key.kind != "doc" else "mapping.changed" if old.state else old.unannounced
        return changed(new, listed=newest is not None, unannounced=unannounced, run_id=self._batch.run_id)

    def _describe(
        self, task: Task, history: History, version: Version, labels: Labels, previous: Document | None, *, again: bool
    ) -> tuple[Document | None, str | None]:
        """Also says why it has no chunks, if so."""
        if not labels.indexed:
            return None, SkipReason.NOT_INDEXED.value
        settings, skipped = self._services.settings, None
        if version.media:
            progress = partial(self._batch.show_progress, Stage.EXTRACTING, version.key.id)
            transcribe = partial(self._recordings.transcribe, task, labels.visibility == PUBLIC, progress)
            file = FileReader(self._batch, self._counts, version, progress, transcribe)
            reading, text = file.read(previous, self._check_queue, again=again)
            if reading.failure:
                raise TerminalError(reading.failure)
            skipped = reading.skipped
            if reading.spoken:
                labels = in_its_conversation(labels, version.key.source_id, history, self._content)
            if version.dated is None:
                version = changed(version, dated=reading.dated)
            build = partial(Describer.of_file, content=reading.content, text=text)
        elif version.mapping is not None:
            stack = layers(history.versions, version)
            # Read here, so that what is wrong with the lake is not blamed on the document.
            said = {each.digest: self._content(each) for each in _holding_content(stack)}
            build = partial(Describer.of_layers, stack=stack, said=said)
        else:
            build = partial(Describer.of_text, content=self._content(version))
        try:
            document = build(Describer(version, labels, settings, self._services.parts.entities))
        except Exception as error:
            raise blamed_on_input(error, version.key.id) from error
        if not document.content:
            return document, skipped or SkipReason.EMPTY_TEXT.value
        return changed(document, profiles=recipes_for(document, settings)), None

    def _content(self, version: Version) -> Content:
        return self._events.content(version.receipt, version.key, self._services.mappings.edition(version.mapping or 0))

    def _check_queue(self, content_type: str, size: int) -> None:
        """Its event may have given another type or size, or none."""
        if self._services.extractor.transcribes(content_type):
            if self._queue not in RECORDING_QUEUES:
                raise ElsewhereError(Queue.VOICE_NOTES, size)
        elif self._queue == Queue.FILES and size >= LARGE_FILE_BYTES:
            raise ElsewhereError(Queue.LARGE_FILES, size)

    def _leave(self, record: Record, task: Task, to: ElsewhereError) -> None:
        ledger, lease = self._ledger, self._batch.lease.id
        placement = Placement(record.key, record.partition, to.queue, to.size, record.position, record.listed)
        with self._batch.write():
            if ledger.work.unchanged(lease, FOLD, [task]):
                ledger.documents.place([placement])
                ledger.work.mark_each(FOLD, [task.document], lease if self._batch.awaited else None)

    def _commit(self, page: Sequence[Task], old: dict[str, Record], folded: dict[str, Record]) -> None:
        ledger, lease = self._ledger, self._batch.lease.id
        with self._batch.write():
            # A document that moved on meanwhile, by a delete say, is folded again from the start.
            tasks = ledger.work.unchanged(lease, FOLD, [task for task in page if task.document in folded])
            ids = [task.document for task in tasks]
            ledger.documents.save([folded[name] for name in ids])
            forced = [task.document for task in tasks if task.forced]
            moved = [name for name in ids if folded[name].state != old[name].state]
            upkeep = {task.document for task in tasks if task.upkeep}
            mine = live_targets(ledger)
            # Every generation is marked, so that catching one up is only a matter of working off its marks.
            for target in (GRAPH, *(generation.name for generation in ledger.generations.all())):
                holder = lease if target in mine else None
                quiet = upkeep if target in mine else set()
                ledger.work.mark_each(target, [name for name in moved if name not in quiet], holder, after_fold=True)
                ledger.work.mark_each(target, [name for name in moved if name in quiet], holder, upkeep=True)
                ledger.work.mark_each(target, forced if holder else [], holder, forced=True, in_bulk=True)
            ledger.work.finish(FOLD, tasks)
            ledger.work.show(lease, Stage.CHUNKING, document_ids=ids)
            announce(ledger, set(ids) - {*moved, *forced}, self._batch.run_id)
        self._counts["documents"] += len(ids)
        self._counts.update(f"documents_{str(folded[name].outcome).lower()}" for name in ids)
        failed = (folded[name] for name in ids if folded[name].outcome == Status.FAILED)
        self._batch.failed |= {record.key: str(record.reason) for record in failed}


def blamed_on_input(error: Exception, document_id: str) -> IngestError:
    """For an error in code that only computes on one document, which would meet it again at every retry."""
    if isinstance(error, IngestError):
        return error
    log("document_failed", logging.ERROR, error=error, document=document_id)
    return TerminalError(f"its text could not be processed ({type(error).__name__}); the log has the traceback")
