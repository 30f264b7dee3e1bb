"""The part of an upgrade that needs both the lake and the ledger. The ledger's own is in its migrations."""

from collections.abc import Sequence

from rag_ingest_dagster.capture.channels import change_channels
from rag_ingest_dagster.capture.defaults import keep_channels_open
from rag_ingest_dagster.capture.pairing import list_files
from rag_ingest_dagster.capture.register import register
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.understanding import understand
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.sources.event_types import EVENT_TYPES
from rag_ingest_dagster.sources.own_events import SEEN
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import serving, with_id
from rag_ingest_dagster.stores.ledger.retyping import Retyping, messages_with_deletes


def finish_upgrade(stores: CaptureStores) -> None:
    """Each step may run again, since a process can be killed between any two."""
    lake, ledger = stores.lake, stores.ledger
    with ledger.lock(LockName.CAPTURE):
        if lake.upgrading:
            list_files(lake, ledger)
            keep_channels_open(lake, ledger)
            ledger.tokens.copy_to_lake()
            read_old_events(stores)
            lake.end_upgrade()


def read_old_events(stores: CaptureStores) -> None:
    """Those that an earlier release ignored, refused or dated wrongly, as a rebuild would read them."""
    ledger, of_channels = stores.ledger, []
    for path, receipts in Retyping(ledger.database).misread(list(EVENT_TYPES), SEEN).items():
        segment, known = ledger.journal.segment(path), ledger.journal.dispositions(receipts)
        assert segment
        events = understand(stores, stores.lake.read_events(segment, set(receipts)))
        stating = [each for each in events if each.disposition == Disposition.VERSION]
        accepted = [each for each in stating if known[each.raw.receipt] == Disposition.VERSION]
        # Any other dead letter is for an operator to retry.
        new = [
            each
            for each in stating
            if known[each.raw.receipt] == Disposition.IGNORED
            or (known[each.raw.receipt] == Disposition.DEAD_LETTER and each.takes_away)
        ]
        with ledger.write():
            ledger.journal.record(path, [each for each in accepted if each.ahead])
            _revise(ledger, [version for each in accepted for version in each.versions])
            taken = register(stores, segment, new, now(), None)
        of_channels += [each.without_body() for each in (*accepted, *taken) if each.change]
    of_channels.sort(key=lambda each: each.raw.receipt)
    stating = [each for each in of_channels if each.disposition == Disposition.VERSION]
    with ledger.write():
        changes = [change for each in stating for change in (each.inherited, each.change) if change]
        change_channels(stores.lake, ledger, changes, None, anew=True)
        ledger.relabel(with_id(messages_with_deletes()) & serving(), None, narrows=True)


def _revise(ledger: Ledger, versions: Sequence[Version]) -> None:
    def said(each: Version) -> tuple[object, ...]:
        return each.key, each.digest, each.occurred_at, each.ahead, each.notified

    stored = set(map(said, ledger.versions.of_documents({each.key.id for each in versions})))
    if revised := [each for each in versions if said(each) not in stored]:
        ledger.versions.revise(revised)
        ids = {each.key.id for each in revised}
        # A file follows its message, and a finding the documents that claim its object.
        related = ledger.versions.attached_to(ids) + ledger.versions.of_objects({v.object_id or "" for v in revised})
        for batch in batched(ids.union(each.key.id for each in related)):
            ledger.relabel(with_id(batch), None, narrows=True)
