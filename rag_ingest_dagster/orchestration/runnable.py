"""The definitions that a command can run itself: all but the live job, the sensors and the schedules."""

from collections.abc import Callable

import dagster as dg

from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration.assets import build_assets
from rag_ingest_dagster.orchestration.checks import build_checks
from rag_ingest_dagster.orchestration.ingest_job import ingest_job
from rag_ingest_dagster.orchestration.jobs import build_jobs
from rag_ingest_dagster.orchestration.names import Names
from rag_ingest_dagster.orchestration.resources import resources


def runnable(provide: Callable[[], Services], names: Names) -> dg.Definitions:
    """They set no executor, which would become that of every job that they are merged with."""
    checks = build_checks(names)
    return dg.Definitions(
        assets=build_assets(names),
        asset_checks=checks,
        jobs=[ingest_job(names), *build_jobs(names, checks)],
        resources=resources(provide, names),
    )
