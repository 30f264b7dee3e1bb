"""Makes events durable: first in the lake, then in the ledger. Only after that may their source be told."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from more_itertools import chunked, constrained_batches

from rag_ingest_dagster.capture.pairing import changing_segments
from rag_ingest_dagster.capture.register import partition_with_room, register, teams_of
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.understanding import understand
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.events import LANES, Disposition, Event, RawEvent
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.sources.own_events import GONE, SEEN, OwnEvent
from rag_ingest_dagster.stores.ledger import Ledger

SEGMENT_EVENTS = 2000
SEGMENT_BYTES = 16 * 1024 * 1024


@dataclass
class Captured:
    counts: Counter[str] = field(default_factory=Counter)
    """By disposition, and `erased` for those that were not even stored."""
    subjects: set[str] = field(default_factory=set)
    """The ids of the documents and hints that the events are about, those of duplicates included."""
    hints: list[int] = field(default_factory=list)
    dead_letters: list[Event] = field(default_factory=list)
    """The first few, those that came before included."""

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self.counts[event.disposition] += 1
            self.subjects.update(version.key.id for version in event.versions)
            if event.hint:
                self.hints.append(event.raw.receipt)
                self.subjects.add(str(event.raw.receipt))
            bad = event.disposition == Disposition.DEAD_LETTER or event.repeats_dead_letter
            if bad and len(self.dead_letters) < 20:
                self.dead_letters.append(event.without_body())


def capture(
    stores: CaptureStores, raws: Iterable[RawEvent], lease: str | None = None, into: Captured | None = None
) -> Captured:
    """With a lease, the work that the events cause is that lease's, and no sensor takes it."""
    captured = into or Captured()
    for batch in constrained_batches(raws, SEGMENT_BYTES, SEGMENT_EVENTS, lambda raw: len(raw.body), strict=False):
        with stores.ledger.lock(LockName.CAPTURE):
            _store(stores, batch, lease, captured)
    return captured


def originate(
    stores: CaptureStores, events: Sequence[OwnEvent], lease: str | None = None, into: Captured | None = None
) -> Captured:
    captured = into or Captured()
    ledger = stores.ledger
    for some in chunked(events, SEGMENT_EVENTS):
        with ledger.lock(LockName.CAPTURE):
            arrived_at = now()
            raws = []
            with ledger.snapshot():
                for position, event in enumerate(some):
                    if not _already_known(ledger, event):
                        newest = ledger.versions.newest_time(event.key.id, event.object_id) if event.key else 0
                        time = max(arrived_at, newest + 1) if event.time is None else event.time
                        raws.append(event.stamped(time, arrived_at, position))
            _store(stores, raws, lease, captured)
    return captured


def _already_known(ledger: Ledger, event: OwnEvent) -> bool:
    """A scan, a notification and the command line may all see the same change."""
    if event.type not in (SEEN, GONE):
        return False
    disk, key = event.payload["disk"], event.payload["key"]
    return ledger.objects.etags(disk, [key]).get(key) == event.payload.get("etag")


def _as_stored(event: Event) -> RawEvent:
    return changed(event.raw, admitted=event.disposition != Disposition.DEAD_LETTER)


def _store(stores: CaptureStores, raws: Sequence[RawEvent], lease: str | None, captured: Captured) -> None:
    ledger = stores.ledger
    first = max(now(), ledger.journal.last_receipt() + 1)
    numbered = (changed(raw, receipt=first + offset) for offset, raw in enumerate(raws))
    events = understand(stores, numbered)
    captured.counts["erased"] += len(raws) - len(events)
    for lane in LANES:
        waiting = [event for event in events if event.lane == lane]
        while waiting:
            partition, room = partition_with_room(ledger, stores.settings, lane, first)
            fitting, waiting = waiting[:room], waiting[room:]
            segment = stores.lake.write_segment(partition, [_as_stored(event) for event in fitting])
            with changing_segments(ledger, stores.lake, segment, teams=teams_of(ledger, fitting)):
                registered = register(stores, segment, fitting, first, lease)
            captured.add(registered)
            log(
                "segment_captured",
                segment=segment.path,
                events=Counter(event.disposition.value for event in registered),
            )
