"""The migration of an older index, for a process that cannot leave it to the sensors or the API."""

import time

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.engine.migration import migration_due
from rag_ingest_dagster.engine.worker import POLL_SECONDS, Worker
from rag_ingest_dagster.indexing.generations.swap import ReindexRunningError
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.upkeep.operations import reindex


def migrate(worker: Worker, *, wait: bool = True) -> None:
    """Does it if it is due, or waits for whoever is doing it."""
    while migration_due(worker.services.ledger):
        try:
            if (change := reindex(worker, keep_build=True)).held:
                raise SetupError(f"the index could not be upgraded; {change.generation} was {change.reason}")
        except ReindexRunningError:
            if not wait:
                return
            time.sleep(POLL_SECONDS)


def migrate_alone(services: Services) -> None:
    """For a process that hosts no worker."""
    migrate(Worker(services, STEPS))
