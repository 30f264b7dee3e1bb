import uuid
from contextlib import closing

import ladybug
import neo4j
import pytest

from rag_ingest_dagster.stores.graph.ladybug import LadybugGraph
from rag_ingest_dagster.stores.graph.ladybug_file import LIMITS
from rag_ingest_dagster.stores.graph.neo4j import Neo4jGraph


class LadybugBackend:
    """Makes empty stores, and runs Cypher on the newest behind its back."""

    def __init__(self, folder):
        self.folder = folder

    def new(self):
        self.installation_id = uuid.uuid4().hex
        self.path = self.folder / self.installation_id / "graph"
        return self.again()

    def again(self):
        return LadybugGraph(self.path, self.installation_id)

    def cypher(self, query):
        self.again().close()
        with ladybug.Database(self.path, **LIMITS) as database, ladybug.Connection(database) as connection:
            return connection.execute(query.replace("<ours>", "").replace("<id>", self.installation_id)).get_all()


class Neo4jBackend:
    def __init__(self, server, driver):
        self.server, self.driver = server, driver
        self.stores = []
        self.installation_id = "none yet"

    def new(self):
        self.installation_id = uuid.uuid4().hex
        return self.again()

    def again(self, **overrides):
        login = {"uri": self.server.uri, "user": self.server.user, "password": self.server.password, "database": None}
        self.stores.append(Neo4jGraph(**{**login, **overrides}, installation_id=self.installation_id))
        return self.stores[-1]

    def cypher(self, query, **parameters):
        query = query.replace("<ours>", "{rag_installation: '<id>'}").replace("<id>", self.installation_id)
        return [record.values() for record in self.driver.execute_query(query, parameters).records]


@pytest.fixture
def on_ladybug(tmp_path):
    return LadybugBackend(tmp_path)


@pytest.fixture
def on_neo4j(neo4j_server):
    """The server is emptied, so that tests can match nodes without naming their installation."""
    login = (neo4j_server.user, neo4j_server.password)
    with closing(neo4j.GraphDatabase.driver(neo4j_server.uri, auth=login, notifications_min_severity="OFF")) as driver:
        driver.execute_query("MATCH (n) DETACH DELETE n")
        backend = Neo4jBackend(neo4j_server, driver)
        yield backend
        for store in backend.stores:
            store.close()
        for (name,) in driver.execute_query("SHOW CONSTRAINTS YIELD name WHERE name STARTS WITH 'theirs'").records:
            driver.execute_query(f"DROP CONSTRAINT {name}")


@pytest.fixture(params=["ladybug", pytest.param("neo4j", marks=pytest.mark.services)])
def backend(request):
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture
def graph(backend):
    return backend.new()
