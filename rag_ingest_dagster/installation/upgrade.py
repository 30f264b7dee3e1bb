"""The part of an upgrade that needs both the lake and the ledger. The ledger's own is in its migrations."""

from collections.abc import Callable

from rag_ingest_dagster.installation.pairing import list_files
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import REBUILDING, Ledger

# Each may run again, since a process can be killed between any two.
_STEPS: tuple[Callable[[Lake, Ledger], None], ...] = (
    list_files,
    lambda _, ledger: ledger.tokens.copy_to_lake(),
)


def finish_upgrade(lake: Lake, ledger: Ledger) -> None:
    """A ledger that is still to be rebuilt has nothing to tell the lake yet."""
    if not lake.upgrading or ledger.facts.get(REBUILDING):
        return
    with ledger.lock(LockName.CAPTURE):
        if lake.upgrading:
            for step in _STEPS:
                step(lake, ledger)
            lake.end_upgrade()
