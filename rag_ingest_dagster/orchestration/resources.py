"""What every run is given: the services, and its leased share of the work."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import dagster as dg

from rag_ingest_dagster.domain.errors import IngestError, TransientError, UnexpectedError
from rag_ingest_dagster.domain.work import GRAPH, Queue
from rag_ingest_dagster.logs import frames, log
from rag_ingest_dagster.orchestration import names
from rag_ingest_dagster.pipeline.batch import RUN, Batch, leased
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.stores.ledger.documents import has_work, in_partitions

T = TypeVar("T")

PARTITIONS = dg.DynamicPartitionsDefinition(name=names.PARTITIONS_NAME)


def services_resource(provide: Callable[[], Services]) -> dg.ResourceDefinition:
    return dg.ResourceDefinition(
        lambda _: provide(), description="The lake, ledger, Milvus, graph and model that the RAG_* settings name."
    )


@dg.resource(
    required_resource_keys={"services"},
    config_schema={
        "bypass_caches": dg.Field(bool, default_value=False, description="Extract, profile and embed everything anew.")
    },
    description="This run's documents, held under a lease that lapses if the run dies.",
)
@contextmanager
def batch_resource(context: dg.InitResourceContext) -> Iterator[Batch]:
    run, services = context.run, context.resources.services
    assert run
    # Re-executing a live run from the UI copies its tags, and is a rerun all the same.
    tags = run.tags if run.parent_run_id is None else {}
    with leased(services, RUN, run.run_id) as lease:
        batch = Batch(
            services,
            lease,
            partitions=_partitions(context),
            run_id=run.run_id,
            queue=Queue(tags[names.QUEUE_TAG]) if names.QUEUE_TAG in tags else None,
            generation=run.tags.get(names.GENERATION_TAG),
            bypass_caches=context.resource_config["bypass_caches"],
        )
        ledger, parent = services.ledger, tags.get(names.LEASE_TAG)
        if batch.queue:
            batch.take_next(batch.queue)
        elif batch.generation:
            with ledger.write():
                ledger.work.take(lease.id, [batch.generation], partitions=batch.partitions)
                if any(generation.state == "building" for generation in batch.generations()):
                    chosen = in_partitions(batch.partitions) & has_work([batch.generation])
                    ledger.work.mark(GRAPH, chosen, lease.id, in_bulk=True, only_new=True)
        elif parent:
            ledger.work.hand_over(parent, lease.id, batch.partitions)
        else:
            batch.rerun = True
        yield batch
        if parent and not lease.failure:
            ledger.work.hand_over(lease.id, parent)


def _partitions(context: dg.InitResourceContext) -> list[str]:
    assert context.run
    tags = context.run.tags
    if names.RANGE_START_TAG in tags:
        assert context.instance
        keys = list(context.instance.get_dynamic_partitions(names.PARTITIONS_NAME))
        return keys[keys.index(tags[names.RANGE_START_TAG]) : keys.index(tags[names.RANGE_END_TAG]) + 1]
    return [tags[names.PARTITION_TAG]] if names.PARTITION_TAG in tags else []


def reported(step: Callable[[], T], on_failure: Callable[[Exception], None] = lambda _: None) -> T:
    """Lets Dagster retry only what may pass, and keeps other libraries' messages, which quote text, out of its log."""
    try:
        return step()
    except IngestError as error:
        cause = error
    except Exception as error:
        cause = UnexpectedError(f"{type(error).__name__} at {frames(error)[-2]}; the log has the traceback")
        log("step_failed", logging.ERROR, error=error)
    on_failure(cause)
    # Raised out here, since Dagster would record the original as this one's context.
    raise dg.Failure(str(cause), allow_retries=isinstance(cause, TransientError))
