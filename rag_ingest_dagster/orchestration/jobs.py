"""The jobs beside `ingest`: reindex, promote, rollback, discard, replay, audit, repair and housekeeping."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import dagster as dg
from pydantic import Field

from rag_ingest_dagster.domain.clock import parse_time
from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.tracking import Origin
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration import operations
from rag_ingest_dagster.orchestration.names import OPERATION_TAG, PRODUCT_TAG, Names
from rag_ingest_dagster.orchestration.resources import BULK_NICENESS, reported
from rag_ingest_dagster.orchestration.runner import Runner

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10


def _driving(context: dg.OpExecutionContext, services: Services, operation: Callable[[Runner], T]) -> T:
    logged_at: dict[str, float] = {}

    def on_progress(stage: str, done: int, total: int) -> None:
        # The signal that comes with Terminate can be lost in one of the runs that this one starts.
        run = context.instance.get_run_by_id(context.run.run_id)
        if run and run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED):
            raise dg.DagsterExecutionInterruptedError
        if stage not in logged_at or time.monotonic() - logged_at[stage] > _SECONDS_BETWEEN_LINES:
            context.log.info(f"{stage}: {done} of {total}" if total else stage)
            logged_at[stage] = time.monotonic()

    if context.run.remote_job_origin:
        # A launched run has its process to itself. Where cores are few, searches should get them first.
        os.nice(BULK_NICENESS)
    runner = Runner(services, context.instance)
    runner.on_progress = on_progress
    runner.origin = Origin("dagster", context.run.run_id, context.run.tags.get(OPERATION_TAG))
    # The lease holds no work. It lets the sensors fail this run if its process dies.
    with leased(services, context.job_name, context.run.run_id):
        return reported(lambda: operation(runner))


class ReindexConfig(dg.Config):
    model: str | None = Field(None, description="By default RAG_EMBED_MODEL if it is set, else the live model.")
    chunk_tokens: int | None = Field(None, description="By default RAG_CHUNK_TOKENS if it is set, else the live size.")
    gate: str | None = Field(None, description="A labelled set in BEIR's layout. Without one, probe queries are used.")
    team_id: str | None = Field(None, description="The team whose documents the labelled set is about.")
    force: bool = Field(False, description="Swap even if retrieval got worse.")
    swap: bool = Field(True, description="False leaves the new generation ready for `rag-ingest promote`.")
    keep_build: bool = Field(False, description="Keep the live model and chunk size, whatever the settings say.")


@dg.op
def build_and_swap(
    context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services], config: ReindexConfig
) -> None:
    options: dict[str, Any] = config.model_dump() | {"gate": Path(config.gate) if config.gate else None}
    _report(context, _driving(context, rag_services, lambda runner: operations.reindex(runner, **options)))


def _report(context: dg.OpExecutionContext, change: operations.Change) -> None:
    if change.held:
        raise dg.Failure(change.reason, metadata=asdict(change))
    context.add_output_metadata(asdict(change))


class GenerationConfig(dg.Config):
    generation: str | None = Field(None, description="By default the one that waits; for a rollback, the previous.")


class PromoteConfig(GenerationConfig):
    force: bool = Field(False, description="Take one that was held back.")


@dg.op
def promote_generation(
    context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services], config: PromoteConfig
) -> None:
    promote = partial(operations.promote, force=config.force, name=config.generation)
    _report(context, _driving(context, rag_services, promote))


@dg.op
def roll_generation_back(
    context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services], config: GenerationConfig
) -> None:
    _report(context, _driving(context, rag_services, partial(operations.rollback, name=config.generation)))


@dg.op
def discard_generation(
    context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services], config: GenerationConfig
) -> None:
    dropped = _driving(context, rag_services, partial(operations.discard, name=config.generation))
    context.add_output_metadata({"discarded": dropped})


class ReplayConfig(dg.Config):
    team_id: str | None = Field(None, description="By default every team.")
    since: str | None = Field(None, description="The earliest event time, in ISO 8601.")
    until: str | None = Field(None, description="The latest event time, in ISO 8601.")


def _time(name: str, value: str | None) -> int | None:
    try:
        return parse_time(value) if value else None
    except ValueError:
        raise SetupError(f"{name} must be an ISO 8601 time, such as 2026-03-02T09:00:00Z") from None


@dg.op
def replay_span(context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services], config: ReplayConfig) -> None:
    def replay(runner: Runner) -> int:
        return operations.replay(runner, config.team_id, _time("since", config.since), _time("until", config.until))

    context.add_output_metadata({"documents": _driving(context, rag_services, replay)})


@dg.op
def audit_and_mend(context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services]) -> None:
    def repair(runner: Runner) -> int:
        found, left = operations.repair(runner)
        if left.total:
            raise IngestError(f"still {left.summary()} after the repair")
        return found.total

    context.add_output_metadata({"repaired": _driving(context, rag_services, repair)})


@dg.op
def compact_and_prune(context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services]) -> None:
    context.add_output_metadata(_driving(context, rag_services, operations.housekeeping))


_JOBS = {
    "reindex": (
        build_and_swap,
        "Backfills every partition into a new generation, audits and scores it, and then gives it the alias.",
    ),
    "promote": (promote_generation, "Gives the alias to the generation that a reindex left ready, or held back."),
    "rollback": (roll_generation_back, "Catches a retired generation up, and gives it the alias back."),
    "discard": (discard_generation, "Drops a generation that is unfinished, held back, ready or retired."),
    "replay": (replay_span, "Writes again every document with an event in a span of time."),
    "repair": (audit_and_mend, "Audits both indexes and mends what differs from the ledger."),
    "housekeeping": (compact_and_prune, "Compacts closed partitions, and prunes the caches and old runs."),
}


def run_config_of(job: str, options: dict[str, Any]) -> dict[str, Any]:
    return {"ops": {_JOBS[job][0].name: {"config": options}}} if options else {}


def _operation_job(name: str, names: Names) -> dg.JobDefinition:
    step, description = _JOBS[name]

    @dg.job(name=names.of(name), description=description, executor_def=dg.in_process_executor, tags={PRODUCT_TAG: name})
    def job() -> None:
        step()

    return job


def build_jobs(names: Names, checks: Sequence[dg.AssetChecksDefinition]) -> list[Any]:
    audit = dg.define_asset_job(
        names.of("audit"),
        selection=dg.AssetSelection.checks(*checks),
        description="Runs every check over the whole of both indexes. It only reports.",
        executor_def=dg.in_process_executor,
        tags={PRODUCT_TAG: "audit"},
    )
    return [*(_operation_job(name, names) for name in _JOBS), audit]
