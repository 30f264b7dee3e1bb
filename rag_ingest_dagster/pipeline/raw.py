"""The first step: verifies a run's segments, and reads events from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import Disposition, Event, RawEvent
from rag_ingest_dagster.domain.work import FOLD, HINT
from rag_ingest_dagster.pipeline.batch import Batch
from rag_ingest_dagster.pipeline.capture import CAPTURE_LOCK, partition_with_room, understand
from rag_ingest_dagster.pipeline.hints import follow
from rag_ingest_dagster.pipeline.register import register
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.stores.lake import Segment


class EventReader:
    """Reads captured events back by receipt, each segment once for a page of them."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._page: dict[int, RawEvent] = {}
        # Consecutive pages often share a segment.
        self._read = lru_cache(maxsize=2)(lambda segment: services.lake.read_segment(segment.path, segment.checksum)[1])

    def load(self, receipts: Iterable[int]) -> None:
        self._page = self._fetch(receipts)

    def _fetch(self, receipts: Iterable[int]) -> dict[int, RawEvent]:
        wanted: dict[Segment, set[int]] = defaultdict(set)
        for receipt, segment in self._services.ledger.journal.segments_holding(receipts).items():
            wanted[segment].add(receipt)
        ordered = sorted(wanted, key=lambda segment: segment.path)
        return {raw.receipt: raw for each in ordered for raw in self._read(each) if raw.receipt in wanted[each]}

    def event(self, receipt: int) -> Event:
        if not (raw := self._page.get(receipt) or self._fetch([receipt]).get(receipt)):
            raise TransientError("an event was erased while it was being read")
        return parse_event(raw, Limits())


def verify_and_register(batch: Batch) -> Counter[str]:
    services, ledger = batch.services, batch.services.ledger
    if batch.rerun:
        segments = [segment for partition in batch.partitions for segment in ledger.journal.segments(partition)]
        for segment in segments:
            register_again(services, segment, batch.lease.id)
    else:
        receipts = [task.position for page in ledger.work.pages(batch.lease.id, FOLD) for task in page]
        segments = list(set(ledger.journal.segments_holding(receipts).values()))
        for segment in segments:
            services.lake.verify(segment)
    counts = Counter(segments=len(segments), events=sum(segment.events for segment in segments))
    reader = EventReader(services)
    for page in ledger.work.pages(batch.lease.id, HINT, size=100):
        reader.load(task.position for task in page)
        follow(services, [reader.event(task.position) for task in page], batch.lease.id)
        counts["hints_followed"] += len(page)
    return counts


def register_again(
    services: Services, segment: Segment, lease: str | None, only: Sequence[int] | None = None
) -> list[Event]:
    """Reads a segment with today's code and limits, which may now accept what was a dead letter or ignored."""
    ledger = services.ledger
    with ledger.lock(CAPTURE_LOCK):
        if not ledger.journal.segment(segment.path):
            raise TransientError(f"{segment.path} was replaced while it was being read")
        raws = services.lake.read_segment(segment.path, segment.checksum)[1]
        known = ledger.journal.dispositions(only or [raw.receipt for raw in raws])
        refused = [raw for raw in raws if known.get(raw.receipt) in (Disposition.DEAD_LETTER, Disposition.IGNORED)]
        events = understand(services, refused, Limits.of(services.settings))
        accepted = understand(
            services, [raw for raw in raws if known.get(raw.receipt) == Disposition.VERSION], Limits()
        )
        with ledger.write():
            # A version never turns into a dead letter: losing an edit or a delete would bring older text back.
            ledger.versions.revise([version for event in accepted for version in event.versions])
            media_partition, _ = partition_with_room(services, "media", raws[0].receipt)
            return register(services, segment, events, media_partition, lease)
