"""What every run is given: the services, and its leased share of the work."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import dagster as dg
from pydantic import Field

from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Batch, Share, taken
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.engine.hosts import LIVE_QUEUES
from rag_ingest_dagster.engine.tracking import HostStopping
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration.frames import ChunkFrames
from rag_ingest_dagster.orchestration.names import PARTITION_TAG, RANGE_END_TAG, RANGE_START_TAG, Names
from rag_ingest_dagster.stores.ledger import Ledger

T = TypeVar("T")

IO_MANAGER = "rag_io_manager"
RETRIES = dg.RetryPolicy(max_retries=2, delay=1, backoff=dg.Backoff.EXPONENTIAL)
_BULK_NICENESS = 10
_INTERRUPTIONS = (KeyboardInterrupt, dg.DagsterExecutionInterruptedError, HostStopping)


def give_way(run: dg.DagsterRun, queue: Queue | None = None) -> None:
    """A launched run has its process to itself. Where cores are few, searches and fresh messages get them first."""
    if run.remote_job_origin and queue not in LIVE_QUEUES:
        os.nice(_BULK_NICENESS)


class BatchResource(dg.ConfigurableResource[Batch]):
    """This run's documents, held under a lease that lapses if the run dies. By default, its whole partition."""

    services: dg.ResourceDependency[Services]
    bypass_caches: bool = Field(default=False, description="Extract, profile and embed everything anew.")
    queue: Queue | None = Field(default=None, description="Set by the sensors: take this queue's next marks.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Batch]:
        run = context.run
        assert run
        # Re-executing a run from the UI copies its config, and is a rerun all the same.
        queue = None if run.parent_run_id else self.queue
        give_way(run, queue)
        with taken(self.services, Share(_partitions(context, self.services.ledger), queue), run.run_id) as batch:
            batch.bypass_caches = self.bypass_caches
            yield batch


def resources(provide: Callable[[], Services], names: Names) -> dict[str, Any]:
    class ServicesResource(dg.ConfigurableResource[Services]):
        """The lake, ledger, Milvus, graph and model that the RAG_* settings name."""

        def create_resource(self, context: dg.InitResourceContext) -> Services:
            return provide()

    services = ServicesResource()
    ours = {
        "rag_services": services,
        names.batch_resource: BatchResource(services=services),
        IO_MANAGER: ChunkFrames(provide),
    }
    # Definitions written before there were prefixes may ask for it by this name.
    return ours if names.prefixed else ours | {"services": ServicesResource()}


def capture_partitions(name_prefix: str | None = None) -> dg.DynamicPartitionsDefinition:
    """The partitions of the five assets, for an asset of your own that follows them."""
    return dg.DynamicPartitionsDefinition(name=Names.given(None, name_prefix).partitions)


def _partitions(context: dg.InitResourceContext, ledger: Ledger) -> list[str]:
    assert context.run
    tags = context.run.tags
    if RANGE_START_TAG in tags:
        assert context.instance
        keys = list(context.instance.get_dynamic_partitions(Names.in_force(ledger).partitions))
        return keys[keys.index(tags[RANGE_START_TAG]) : keys.index(tags[RANGE_END_TAG]) + 1]
    return [tags[PARTITION_TAG]] if PARTITION_TAG in tags else []


def reported(step: Callable[[], T], *, retries: bool = True, on_stop: Callable[[], object] = lambda: None) -> T:
    """Lets Dagster retry only what may pass, and keeps other libraries' messages, which quote text, out of its log."""
    try:
        return step()
    except Exception as error:
        cause = without_text(error)
    except _INTERRUPTIONS:
        # Dagster would take this for a reason to retry the step, and the run would go on.
        cause = IngestError("The run was told to stop.")
        on_stop()
    # Raised out here, since Dagster would record the original as this one's context.
    raise dg.Failure(str(cause), allow_retries=retries and isinstance(cause, TransientError))
