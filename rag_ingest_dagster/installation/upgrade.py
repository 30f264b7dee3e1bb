"""The part of an upgrade that needs both the lake and the ledger. The ledger's own is in its migrations."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rag_ingest_dagster.installation.defaults import keep_channels_open
from rag_ingest_dagster.installation.pairing import list_files
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger

if TYPE_CHECKING:
    from rag_ingest_dagster.installation.services import Services

# Each may run again, since a process can be killed between any two.
_STEPS: tuple[Callable[[Lake, Ledger], None], ...] = (
    list_files,
    keep_channels_open,
    lambda _, ledger: ledger.tokens.copy_to_lake(),
)


def finish_upgrade(services: "Services") -> None:
    lake, ledger = services.lake, services.ledger
    if not lake.upgrading:
        return
    from rag_ingest_dagster.capture.upgrading import read_old_events

    with ledger.lock(LockName.CAPTURE):
        if lake.upgrading:
            for step in _STEPS:
                step(lake, ledger)
            read_old_events(services)
            lake.end_upgrade()
