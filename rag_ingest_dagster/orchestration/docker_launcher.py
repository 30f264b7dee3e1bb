"""Launches each run in a container that has the launching process's settings."""

import os

from dagster import DagsterRun
from dagster_docker import DockerRunLauncher
from dagster_docker.container_context import DockerContainerContext

# Ours, the model hub's, and boto3's.
_PREFIXES = ("RAG_", "HF_", "AWS_")


class SettingsDockerRunLauncher(DockerRunLauncher):
    """Dagster's `env_vars` takes a fixed list and fails on a name that is unset, as most settings are."""

    def get_container_context(self, dagster_run: DagsterRun) -> DockerContainerContext:
        settings = DockerContainerContext(env_vars=[name for name in os.environ if name.upper().startswith(_PREFIXES)])
        return settings.merge(super().get_container_context(dagster_run))
