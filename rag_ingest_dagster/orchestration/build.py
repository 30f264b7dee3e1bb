"""Puts the definitions together."""

from collections.abc import Callable
from functools import cache
from typing import Any

import dagster as dg

from rag_ingest_dagster.logs import configure_logs
from rag_ingest_dagster.orchestration import jobs
from rag_ingest_dagster.orchestration.assets import ASSETS
from rag_ingest_dagster.orchestration.checks import CHECKS
from rag_ingest_dagster.orchestration.ingest_job import ingest_job
from rag_ingest_dagster.orchestration.resources import batch_resource, services_resource
from rag_ingest_dagster.orchestration.sensors import build_sensors
from rag_ingest_dagster.pipeline.parts import Parts
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.settings import Settings, load_settings


def build_definitions(*, settings: Settings | None = None, **parts: Any) -> dg.Definitions:
    """Takes `content_types`, `max_bytes`, `chunk`, `extractor`, `embedder`, `store` and `resolve`.

    Loading the result opens nothing: each process opens the services when its first tick or run needs them.
    """
    chosen, replaced = settings or load_settings(), Parts(**parts)

    @cache
    def provide() -> Services:
        services = Services(chosen, replaced)
        configure_logs(chosen.log_level, chosen.log_file)
        return services

    return definitions_for(chosen, provide)


def definitions_for(settings: Settings, provide: Callable[[], Services]) -> dg.Definitions:
    def schedule(
        name: str, job: Any, cron: str, run_config: dict[str, Any] | None = None
    ) -> list[dg.ScheduleDefinition]:
        if cron == "off":
            return []
        definition = dg.ScheduleDefinition(
            name=name,
            job=job,
            cron_schedule=cron,
            execution_timezone=settings.schedule_timezone,
            run_config=run_config,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
        return [definition]

    same_model = {"ops": {jobs.build_and_swap.name: {"config": {"keep_build": True}}}}
    return dg.Definitions(
        assets=ASSETS,
        asset_checks=CHECKS,
        jobs=[ingest_job, jobs.reindex_job, jobs.replay_job, jobs.audit_job, jobs.repair_job, jobs.housekeeping_job],
        sensors=build_sensors(provide),
        schedules=[
            *schedule("reindex_schedule", jobs.reindex_job, settings.reindex_cron, same_model),
            *schedule("audit_schedule", jobs.audit_job, settings.audit_cron),
            *schedule("housekeeping_schedule", jobs.housekeeping_job, settings.housekeeping_cron),
        ],
        resources={"services": services_resource(provide), "batch": batch_resource},
        # A run's steps share its lease and its loaded model.
        executor=dg.in_process_executor,
    )
