import pytest
from dagster import DagsterInstance

from tests.deploy.stack import Stack


@pytest.fixture
def make_stack(tmp_path, postgres_server, neo4j_server, milvus_uri):
    def make(settings=None, **variables):
        settings = {"RAG_PLUGIN": "tests.deploy.plugin:parts", **(settings or {})}
        return Stack(tmp_path, postgres_server, neo4j_server, milvus_uri, settings, **variables)

    return make


@pytest.fixture
def instance_of(monkeypatch):
    """Dagster's instance, as the stack's webserver loads it."""

    def load(stack):
        environment = stack.environment("webserver", "test")
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return stack.enter_context(DagsterInstance.from_config(environment["DAGSTER_HOME"]))

    return load
