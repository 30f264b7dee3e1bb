"""The jobs beside `ingest`: reindex, replay, audit, repair and housekeeping."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import dagster as dg
from pydantic import Field

from rag_ingest_dagster.domain.clock import parse_time
from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.orchestration import operations
from rag_ingest_dagster.orchestration.names import PRODUCT_TAG
from rag_ingest_dagster.orchestration.resources import reported
from rag_ingest_dagster.orchestration.runner import Runner
from rag_ingest_dagster.pipeline.batch import leased
from rag_ingest_dagster.pipeline.housekeeping import keep_house

T = TypeVar("T")

_SERVICES = {"services"}


def _driving(context: dg.OpExecutionContext, operation: Callable[[Runner], T]) -> T:
    runner = Runner(context.resources.services, context.instance)
    runner.on_progress = lambda stage, done, total: context.log.log(logging.INFO, f"{stage}: {done} of {total}")
    # The lease holds no work. It lets the sensors fail this run if its process dies.
    with leased(runner.services, context.job_name, context.run.run_id):
        return reported(lambda: operation(runner))


class ReindexConfig(dg.Config):
    model: str | None = Field(None, description="By default RAG_EMBED_MODEL if it is set, else the live model.")
    chunk_tokens: int | None = Field(None, description="By default RAG_CHUNK_TOKENS if it is set, else the live size.")
    gate: str | None = Field(None, description="A labelled set in BEIR's layout. Without one, probe queries are used.")
    team_id: str | None = Field(None, description="The team whose documents the labelled set is about.")
    force: bool = Field(False, description="Swap even if retrieval got worse.")
    swap: bool = Field(True, description="False leaves the new generation ready for `rag-ingest promote`.")
    keep_build: bool = Field(False, description="Keep the live model and chunk size, whatever the settings say.")


@dg.op(required_resource_keys=_SERVICES)
def build_and_swap(context: dg.OpExecutionContext, config: ReindexConfig) -> None:
    options: dict[str, Any] = config.model_dump() | {"gate": Path(config.gate) if config.gate else None}
    change = _driving(context, lambda runner: operations.reindex(runner, **options))
    if change.held:
        raise dg.Failure(change.reason, metadata=asdict(change))
    context.add_output_metadata(asdict(change))


class ReplayConfig(dg.Config):
    team_id: str | None = Field(None, description="By default every team.")
    since: str | None = Field(None, description="The earliest event time, in ISO 8601.")
    until: str | None = Field(None, description="The latest event time, in ISO 8601.")


def _time(name: str, value: str | None) -> int | None:
    try:
        return parse_time(value) if value else None
    except ValueError:
        raise SetupError(f"{name} must be an ISO 8601 time, such as 2026-03-02T09:00:00Z") from None


@dg.op(required_resource_keys=_SERVICES)
def replay_span(context: dg.OpExecutionContext, config: ReplayConfig) -> None:
    def replay(runner: Runner) -> int:
        return operations.replay(runner, config.team_id, _time("since", config.since), _time("until", config.until))

    context.add_output_metadata({"documents": _driving(context, replay)})


@dg.op(required_resource_keys=_SERVICES)
def audit_and_mend(context: dg.OpExecutionContext) -> None:
    def repair(runner: Runner) -> int:
        found, left = operations.repair(runner)
        if left.total:
            raise IngestError(f"still {left.summary()} after the repair")
        return found.total

    context.add_output_metadata({"repaired": _driving(context, repair)})


@dg.op(required_resource_keys=_SERVICES)
def compact_and_prune(context: dg.OpExecutionContext) -> None:
    context.add_output_metadata(_driving(context, lambda runner: keep_house(runner.services)))


def _job(name: str, step: dg.OpDefinition, description: str) -> dg.JobDefinition:
    @dg.job(name=name, description=description, executor_def=dg.in_process_executor, tags={PRODUCT_TAG: name})
    def job() -> None:
        step()

    return job


reindex_job = _job(
    "reindex",
    build_and_swap,
    "Backfills every partition into a new generation, audits and scores it, and then gives it the alias.",
)
replay_job = _job("replay", replay_span, "Writes again every document with an event in a span of time.")
repair_job = _job("repair", audit_and_mend, "Audits both indexes and mends what differs from the ledger.")
housekeeping_job = _job("housekeeping", compact_and_prune, "Compacts closed partitions and prunes the caches.")
audit_job = dg.define_asset_job(
    "audit",
    selection=dg.AssetSelection.all_asset_checks(),
    description="Runs every check over the whole of both indexes. It only reports.",
    executor_def=dg.in_process_executor,
    tags={PRODUCT_TAG: "audit"},
)
