"""The Dagster instance of a home."""

from pathlib import Path
from typing import TYPE_CHECKING

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.engine.hosts import SENSORS
from rag_ingest_dagster.engine.ticks import note_switched_off
from rag_ingest_dagster.local.privacy import write_private
from rag_ingest_dagster.locks import LockName, file_lock
from rag_ingest_dagster.orchestration.names import PARTITIONS_NAME, Names
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger

if TYPE_CHECKING:
    from dagster import DagsterInstance

_PACKAGED_CONFIG = Path(__file__).with_name("dagster.yaml")


def dagster_home(settings: Settings) -> Path:
    """Not `DAGSTER_HOME`, which may be another project's, and would be shared by every home."""
    if settings.dagster_home:
        if not (settings.dagster_home / "dagster.yaml").is_file():
            raise SetupError("RAG_DAGSTER_HOME must be a folder that holds a dagster.yaml")
        return settings.dagster_home.resolve()
    config = settings.home / "dagster" / "dagster.yaml"
    if not config.exists() or config.read_bytes() != _PACKAGED_CONFIG.read_bytes():
        write_private(config, _PACKAGED_CONFIG.read_text())
    return config.parent


def open_instance(settings: Settings) -> "DagsterInstance":
    from dagster import DagsterInstance

    folder = dagster_home(settings)
    # Dagster creates its tables on first use, and two processes that do so at once get in each other's way.
    with file_lock(settings.home / "dagster.lock"):
        try:
            instance = DagsterInstance.from_config(str(folder))
        except ModuleNotFoundError as error:
            # SQLAlchemy 2.1 takes a plain `postgresql://` for a driver that Dagster does not use.
            scheme = "; give PostgreSQL the scheme `postgresql+psycopg2`" if error.name == "psycopg" else ""
            raise SetupError(f"the dagster.yaml in RAG_DAGSTER_HOME needs the module {error.name}{scheme}") from None
        instance.get_dynamic_partitions(PARTITIONS_NAME)
    return instance


def sync_partitions(instance: "DagsterInstance", ledger: Ledger) -> list[str]:
    """The ledger is what knows the partitions, so a wiped instance gets them all back. Gives Dagster's order."""
    name = Names.in_force(ledger).partitions
    known = list(instance.get_dynamic_partitions(name))
    if set(ledger.journal.partitions()) <= set(known):
        return known
    with ledger.lock(LockName.PARTITIONS):
        instance.add_dynamic_partitions(name, ledger.journal.partitions())
    return list(instance.get_dynamic_partitions(name))


def stopped_sensors(instance: "DagsterInstance", ledger: Ledger) -> set[str]:
    """Of the two that capture, those that a user has switched off, by their names without a prefix.

    The answer goes into the record of health, for those that cannot ask Dagster.
    """
    names = Names.in_force(ledger)
    ours = {names.of(name): name for name in SENSORS}
    states = [(ours[each.name], each.is_running) for each in instance.all_instigator_state() if each.name in ours]
    # A code location that was renamed leaves states behind.
    stopped = {name for name, _ in states} - {name for name, running in states if running}
    note_switched_off(ledger.facts, stopped)
    return stopped
