"""The jobs. `ingest` and `audit` are made of the assets and their checks; each other is one op that hosts a worker."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple, cast

import dagster as dg
from pydantic import Field

from rag_ingest_dagster.domain.clock import parse_end, parse_time
from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Share
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.tracking import HostStopping, Name, RequestTakenError
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.generations.progress import following
from rag_ingest_dagster.indexing.steps.sequence import ASSETS, STEPS
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration.history import housekeeping
from rag_ingest_dagster.orchestration.names import OPERATION_TAG, PRODUCT_TAG, QUEUE_TAG, Names
from rag_ingest_dagster.orchestration.reports import show_in_run
from rag_ingest_dagster.orchestration.resources import RETRIES, give_way, reported
from rag_ingest_dagster.upkeep import operations
from rag_ingest_dagster.upkeep.backup import back_up

_SECONDS_BETWEEN_LINES = 5


class ReindexConfig(dg.Config):
    model: str | None = Field(None, description="By default RAG_EMBED_MODEL if it is set, else the live model.")
    chunk_tokens: int | None = Field(None, description="By default RAG_CHUNK_TOKENS if it is set, else the live size.")
    gate: str | None = Field(None, description="A labelled set in BEIR's layout, or `feedback`. Else probe queries.")
    team_id: str | None = Field(None, description="The team whose documents the labelled set is about.")
    force: bool = Field(False, description="Swap even if retrieval got worse.")
    swap: bool = Field(True, description="False leaves the new generation ready for `rag-ingest promote`.")
    keep_build: bool = Field(False, description="Keep the live model and chunk size, whatever the settings say.")


class GenerationConfig(dg.Config):
    generation: str | None = Field(None, description="By default the one that waits; for a rollback, the previous.")


class PromoteConfig(GenerationConfig):
    force: bool = Field(False, description="Take one that was held back.")


class ReplayConfig(dg.Config):
    team_id: str | None = Field(None, description="By default every team.")
    since: str | None = Field(None, description="The earliest event time, in ISO 8601.")
    until: str | None = Field(None, description="The latest event time, in ISO 8601. A date includes that day.")


class HintsConfig(dg.Config):
    queue: str = Field(Queue.FILES.name, description="Set by the sensors.")


class NoConfig(dg.Config):
    pass


def _change(operation: Callable[..., operations.Change], worker: Worker, **options: Any) -> dict[str, Any]:
    if (change := operation(worker, **options)).held:
        raise IngestError(change.reason)
    return asdict(change)


def _replay(worker: Worker, team_id: str | None, **span: str | None) -> dict[str, Any]:
    try:
        times = {name: (parse_end if name == "until" else parse_time)(value) for name, value in span.items() if value}
    except ValueError:
        raise SetupError("since and until must be ISO 8601 times, such as 2026-03-02T09:00:00Z") from None
    return {"documents": operations.replay(worker, team_id, **times)}


def _repair(worker: Worker) -> dict[str, Any]:
    found, left = operations.repair(worker)
    if left.total:
        raise IngestError(f"still {left.summary()} after the repair")
    return {"repaired": found.total}


def _work_queue(worker: Worker, queue: str = Queue.REMOVALS.name) -> dict[str, Any]:
    worker.work_off([Share(queue=Queue[queue])])
    return {}


class _Job(NamedTuple):
    op: str
    description: str
    act: Callable[..., dict[str, Any]]
    """Takes the worker and the config's fields, and gives the op's metadata."""
    config: type[dg.Config] = NoConfig


_JOBS = {
    "withdraw": _Job(
        "take_away",
        "Takes out of the chunks, Milvus and the graph what deletes and narrower labels rule out.",
        _work_queue,
    ),
    "follow_hints": _Job(
        "capture_and_index",
        "Captures the files that notifications point to, and indexes them.",
        _work_queue,
        HintsConfig,
    ),
    "reindex": _Job(
        "build_and_swap",
        "Fills a new generation from every partition, audits and scores it, and then gives it the alias.",
        partial(_change, operations.reindex),
        ReindexConfig,
    ),
    "promote": _Job(
        "promote_generation",
        "Gives the alias to the generation that a reindex left ready, or held back.",
        partial(_change, operations.promote),
        PromoteConfig,
    ),
    "rollback": _Job(
        "roll_generation_back",
        "Catches a retired generation up, and gives it the alias back.",
        partial(_change, operations.rollback),
        GenerationConfig,
    ),
    "discard": _Job(
        "discard_generation",
        "Drops a generation that is unfinished, held back, ready or retired.",
        lambda worker, generation: {"discarded": operations.discard(worker, generation)},
        GenerationConfig,
    ),
    "replay": _Job(
        "replay_span", "Writes again every document with an event in a span of time.", _replay, ReplayConfig
    ),
    "compare": _Job(
        "audit_stores",
        "Audits both indexes for whoever asked through the API. It only reports.",
        lambda worker: {"found": operations.compare(worker)},
    ),
    "repair": _Job("audit_and_mend", "Audits both indexes and mends what differs from the ledger.", _repair),
    "housekeeping": _Job(
        "compact_and_prune",
        "Compacts closed partitions, and prunes the caches and old runs.",
        lambda worker: housekeeping(worker.services, dg.OpExecutionContext.get().instance),
    ),
    "backup": _Job(
        "copy_what_is_new",
        "Brings the backup in RAG_BACKUP_URL up to date.",
        lambda worker: asdict(back_up(worker.services, None, worker.actor)),
    ),
}


def job_for(operation: Name) -> str:
    return "compare" if operation == "audit" else operation


def run_config_of(job: str, options: dict[str, Any]) -> dict[str, Any]:
    return {"ops": {_JOBS[job].op: {"config": options}}} if options else {}


def is_terminated(context: dg.OpExecutionContext) -> bool:
    run = context.instance.get_run_by_id(context.run.run_id)
    return bool(run and run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED))


@contextmanager
def hosted_worker(context: dg.OpExecutionContext, services: Services) -> Iterator[Worker]:
    """A worker whose reports are this run's materializations."""
    worker = Worker(services, STEPS, "dagster", context.run.run_id)
    worker.on_reports = partial(show_in_run, context, services)
    # The lease holds no work. It lets the sensors fail this run if its process dies.
    with leased(services.ledger, services.settings, "job", worker.run_id):
        yield worker


def _host(context: dg.OpExecutionContext, services: Services, name: str, request: str | None, **options: Any) -> None:
    said = None

    def say(stage: str, done: float, total: int) -> None:
        nonlocal said
        if (line := f"{stage}: {int(done):,} of {total:,}" if total else stage) != said:
            context.log.info(said := line)

    with (
        hosted_worker(context, services) as worker,
        following(worker, say, _SECONDS_BETWEEN_LINES),
        ExitStack() as held,
    ):
        try:
            if request:
                held.enter_context(worker.operation(cast(Name, name), request))
            context.add_output_metadata(_JOBS[name].act(worker, **options))
        except RequestTakenError as error:
            context.log.info(str(error))
        except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
            if is_terminated(context):
                raise
            raise HostStopping from None


def _op(name: str) -> dg.OpDefinition:
    def host(context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services], config: dg.Config) -> None:
        run = context.run
        # Re-executing a run from the UI copies its tags, and is a new operation all the same.
        request = None if run.parent_run_id else run.tags.get(OPERATION_TAG)
        if not context.retry_number:
            give_way(run, Queue.REMOVALS if name == "withdraw" else None)
        # A request ends with its first failure, and the sensors ask again for what a queue's run leaves.
        retries = not request and QUEUE_TAG not in run.tags
        reported(lambda: _host(context, rag_services, name, request, **config.model_dump()), retries=retries)

    host.__annotations__["config"] = _JOBS[name].config
    return dg.op(name=_JOBS[name].op, retry_policy=RETRIES)(host)


_OPS = {name: _op(name) for name in _JOBS}


def _common(names: Names, name: str, description: str) -> dict[str, Any]:
    # A run's steps share its lease and its loaded model.
    executor = dg.in_process_executor
    return {"name": names.of(name), "description": description, "executor_def": executor, "tags": {PRODUCT_TAG: name}}


def op_job(names: Names, name: str, op: dg.OpDefinition, description: str) -> dg.JobDefinition:
    @dg.job(**_common(names, name, description))
    def job() -> None:
        op()

    return job


def build_jobs(names: Names, checks: Sequence[dg.AssetChecksDefinition]) -> list[Any]:
    ingest = "Brings Milvus and the graph to match a partition. Launched by hand, it does all of it again."
    audit = "Runs every check over the whole of both indexes. It only reports."
    assets = dg.AssetSelection.assets(*map(names.key, ASSETS)).without_checks()
    return [
        dg.define_asset_job(selection=assets, **_common(names, "ingest", ingest)),
        dg.define_asset_job(selection=dg.AssetSelection.checks(*checks), **_common(names, "audit", audit)),
        *(op_job(names, name, _OPS[name], job.description) for name, job in _JOBS.items()),
    ]
