"""Launches each run in a container that has the launching process's settings."""

import os

from dagster import DagsterRun
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus
from dagster_docker import DockerRunLauncher
from dagster_docker.container_context import DockerContainerContext

# Ours, the model hub's, and boto3's.
_PREFIXES = ("RAG_", "HF_", "AWS_")


class SettingsDockerRunLauncher(DockerRunLauncher):
    """Dagster's `env_vars` takes a fixed list and fails on a name that is unset, as most settings are."""

    def get_container_context(self, dagster_run: DagsterRun) -> DockerContainerContext:
        settings = DockerContainerContext(env_vars=[name for name in os.environ if name.upper().startswith(_PREFIXES)])
        return settings.merge(super().get_container_context(dagster_run))

    def check_run_worker_health(self, run: DagsterRun) -> CheckRunHealthResult:
        """A run that a reindex or a command started has no container, and would be failed. Its lease tells instead."""
        return (
            super().check_run_worker_health(run)
            if run.remote_job_origin
            else CheckRunHealthResult(WorkerStatus.RUNNING)
        )
