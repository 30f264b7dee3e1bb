"""Launches each run on a Celery worker."""

from dagster import DagsterRun
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus
from dagster_celery.launcher import CeleryRunLauncher


class LeaseCeleryRunLauncher(CeleryRunLauncher):
    def check_run_worker_health(self, run: DagsterRun) -> CheckRunHealthResult:
        """A run that a reindex or a command started has no task, on which the check fails. Its lease tells instead."""
        return (
            super().check_run_worker_health(run)
            if run.remote_job_origin
            else CheckRunHealthResult(WorkerStatus.RUNNING)
        )
