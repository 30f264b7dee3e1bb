"""Puts the definitions together."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import dagster as dg

from rag_ingest_dagster.engine.hosts import LIVE
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import configure_logs
from rag_ingest_dagster.orchestration.assets import build_assets
from rag_ingest_dagster.orchestration.checks import build_checks
from rag_ingest_dagster.orchestration.connections import PULL, catch_up_and_compare, connections_asset, pull_schedule
from rag_ingest_dagster.orchestration.jobs import build_jobs, op_job, run_config_of
from rag_ingest_dagster.orchestration.live_run import keep_fresh
from rag_ingest_dagster.orchestration.names import Names
from rag_ingest_dagster.orchestration.resources import resources
from rag_ingest_dagster.orchestration.sensors import build_sensors
from rag_ingest_dagster.settings import Settings, load_settings


def build_definitions(
    *,
    settings: Settings | None = None,
    key_prefix: str | Sequence[str] | None = None,
    name_prefix: str | None = None,
    **parts: Any,
) -> dg.Definitions:
    """Takes `content_types`, `max_bytes`, `chunk`, `extractor`, `embedder`, `store`, `resolve` and `entities`.

    `key_prefix` stands before the assets' keys, and `name_prefix` before the names of jobs, sensors and schedules.
    Loading the result opens nothing: each process opens the services when its first tick or run needs them.
    """
    chosen, replaced = settings or load_settings(), Parts(**parts)

    def provide() -> Services:
        services = Services(chosen, replaced)
        configure_logs(chosen.log_level, chosen.log_file)
        return services

    return definitions_for(chosen, provide, Names.given(key_prefix, name_prefix))


def definitions_for(
    settings: Settings, open_services: Callable[[], Services], names: Names | None = None
) -> dg.Definitions:
    names = names or Names()

    @cache
    def provide() -> Services:
        services = open_services()
        names.announce(services.ledger)
        return services

    checks = build_checks(names)
    live = op_job(names, LIVE, keep_fresh, "Captures and indexes messages and removals. The sensors keep one running.")
    pull = op_job(names, PULL, catch_up_and_compare, "Catches the connections up, and compares members and history.")
    jobs = {job.name: job for job in (live, pull, *build_jobs(names, checks))}

    crons = {job: getattr(settings, f"{job}_cron") for job in ("reindex", "audit", "housekeeping", "backup")}
    schedules = [
        dg.ScheduleDefinition(
            name=names.of(f"{job}_schedule"),
            job=jobs[names.of(job)],
            cron_schedule=cron,
            execution_timezone=settings.schedule_timezone,
            run_config=run_config_of(job, {"keep_build": True}) if job == "reindex" else None,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
        for job, cron in crons.items()
        if cron != "off" and (job != "backup" or settings.backup_url)
    ]
    # They set no executor, which would become that of every job that they are merged with.
    return dg.Definitions(
        assets=[*build_assets(names), connections_asset(names)],
        asset_checks=checks,
        resources=resources(provide, names),
        jobs=list(jobs.values()),
        sensors=build_sensors(provide, names, list(jobs.values())),
        schedules=[*schedules, pull_schedule(lambda: provide().ledger, names, pull)],
    )
