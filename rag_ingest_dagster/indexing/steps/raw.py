"""The first step verifies a batch's segments. Following its hints, which captures more events, is another."""

from collections import Counter

from rag_ingest_dagster.capture.again import register_again
from rag_ingest_dagster.capture.hints import follow
from rag_ingest_dagster.capture.reading import EventReader
from rag_ingest_dagster.domain.work import FOLD, HINT, Queue
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.indexing.steps.culprits import fail_culprits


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
        follow(services, [reader.event(task.position) for task in page], batch.lease.id)
        counts["hints_followed"] += len(page)
    return counts
