"""The first step verifies a batch's segments. Following its hints, which captures more events, is another."""

from collections import Counter

from rag_ingest_dagster.capture.again import register_again
from rag_ingest_dagster.capture.hints import follow
from rag_ingest_dagster.capture.reading import EventReader
from rag_ingest_dagster.capture.segments import originate
from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.domain.fold import resolve
from rag_ingest_dagster.domain.work import FOLD, HINT, Queue
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.sources.own_events import hint_followed
from rag_ingest_dagster.stores.ledger import Ledger

_CRASHES_ALONE = 3
_REASON = f"its worker stopped {_CRASHES_ALONE} times with nothing else to do, while other documents were indexed"


def verify_and_register(batch: Batch) -> Counter[str]:
    services, ledger = batch.services, batch.services.ledger
    if batch.queue == Queue.RECOVERY:
        fail_culprits(batch)
    if batch.rerun:
        segments = [segment for partition in batch.partitions for segment in ledger.journal.segments(partition)]
        for segment in segments:
            register_again(services, segment, batch.lease.id)
    else:
        receipts = [task.position for page in ledger.work.pages(batch.lease.id, FOLD) for task in page]
        segments = list(ledger.journal.segments_holding(receipts))
        for segment in segments:
            services.lake.verify(segment)
    return Counter(segments=len(segments), events=sum(segment.events for segment in segments))


def follow_hints(batch: Batch) -> Counter[str]:
    services, ledger, counts = batch.services, batch.services.ledger, Counter[str]()
    reader = EventReader(services.lake, ledger.journal)
    for page in ledger.work.pages(batch.lease.id, HINT, size=100):
        reader.load(task.position for task in page)
        follow(services, [reader.event(task.position) for task in page], services.parts.resolve, batch.lease.id)
        counts["hints_followed"] += len(page)
    return counts


def fail_culprits(batch: Batch) -> None:
    """Fails a document that keeps killing its worker while others succeed."""
    services, ledger, lease = batch.services, batch.services.ledger, batch.lease.id
    marks = ledger.work.repeat_offenders(lease, _CRASHES_ALONE)
    for mark in marks:
        if mark.target == HINT:
            hint = EventReader(services.lake, services.ledger.journal).event(mark.position)
            originate(services, [hint_followed(hint.digest, Disposition.DEAD_LETTER, _REASON)], lease)
    documents = {mark.document for mark in marks if mark.target != HINT}
    for document in documents:
        with ledger.write():
            if digest := _version_in_work(ledger, document):
                ledger.versions.reject(document, digest, _REASON)
                # Anew, since a forced mark would pardon it.
                ledger.work.drop(FOLD, [document])
                ledger.work.mark_each(FOLD, [document], lease)


def _version_in_work(ledger: Ledger, document: str) -> str | None:
    history, rejected = ledger.versions.histories([document])[document], ledger.versions.rejections([document])
    serving = resolve(history, lambda version, _: (document, version.digest) not in rejected).serving
    return serving.digest if serving else None
