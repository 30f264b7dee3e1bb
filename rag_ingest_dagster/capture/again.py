"""Reads captured events anew, with today's code and limits."""

from collections.abc import Collection

from rag_ingest_dagster.capture.register import register
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.understanding import understand
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import Disposition, Event
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.stores.lake import Segment
from rag_ingest_dagster.stores.ledger.documents import serving

_SEGMENTS_UNDER_ONE_LOCK = 10


def register_again(
    stores: CaptureStores, segment: Segment, lease: str | None, only: Collection[int] | None = None
) -> list[Event]:
    """Reads a segment with today's code and limits, which may now accept what was a dead letter or ignored."""
    ledger = stores.ledger
    with ledger.lock(LockName.CAPTURE):
        if not ledger.journal.segment(segment.path):
            raise TransientError(f"{segment.path} was replaced while it was being read")
        raws = stores.lake.read_segment(segment.path, segment.checksum)[1]
        known = ledger.journal.dispositions(only or [raw.receipt for raw in raws])
        refused = [raw for raw in raws if known.get(raw.receipt) in (Disposition.DEAD_LETTER, Disposition.IGNORED)]
        events = understand(stores, refused)
        accepted = understand(stores, [raw for raw in raws if known.get(raw.receipt) == Disposition.VERSION], Limits())
        with ledger.write():
            # A version never turns into a dead letter: losing an edit or a delete would bring older text back.
            ledger.versions.revise([version for event in accepted for version in event.versions])
            return register(stores, segment, events, raws[0].receipt, lease)


def read_new_fields(stores: CaptureStores, lease: str) -> None:
    """An earlier release entered versions without the fields that it did not know. The lake has them."""
    ledger = stores.ledger
    for partition in ledger.journal.partitions():
        done: set[Segment] = set()
        while True:
            # Housekeeping may merge segments meanwhile, so the list is good only under the lock.
            with ledger.lock(LockName.CAPTURE):
                if not (waiting := [each for each in ledger.journal.segments(partition) if each not in done]):
                    break
                for segment in waiting[:_SEGMENTS_UNDER_ONE_LOCK]:
                    register_again(stores, segment, lease)
                    done.add(segment)
                if len(waiting) <= _SEGMENTS_UNDER_ONE_LOCK:
                    break
    ledger.work.mark(FOLD, serving(), lease, in_bulk=True, upkeep=True)
