"""Shows what the ledger would say after some events, without keeping them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rag_ingest_dagster.capture.register import partition_with_room, register
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.events import Event
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.stores.lake import Segment


class _RollBackError(Exception):
    pass


@contextmanager
def rehearsal(stores: CaptureStores) -> Iterator[Callable[[Sequence[Event]], None]]:
    """Gives a function that enters events, which only this thread sees, and only until the block ends."""
    ledger = stores.ledger

    def enter(events: Sequence[Event]) -> None:
        first = max(now(), ledger.journal.last_receipt() + 1)
        partition, _ = partition_with_room(ledger, stores.settings, "events", first)
        numbered = [_with_receipt(event, first + offset) for offset, event in enumerate(events)]
        register(stores, Segment(f"segments/{partition}/{first}", "", len(events), 0), numbered, first, None)

    with suppress(_RollBackError), ledger.write():
        yield enter
        raise _RollBackError


def _with_receipt(event: Event, receipt: int) -> Event:
    versions = tuple(changed(version, receipt=receipt) for version in event.versions)
    return changed(event, raw=changed(event.raw, receipt=receipt), versions=versions)
