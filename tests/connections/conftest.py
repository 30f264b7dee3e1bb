import json
import threading
import time
from contextlib import ExitStack, closing, contextmanager, nullcontext

import pytest
from typer.testing import CliRunner

from rag_ingest_dagster.cli import connections
from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.connections import listening, session
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.health.connections import list_connections
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.searching import guarded
from tests.support.events import TEAM
from tests.support.matrix import MatrixWorld
from tests.support.slack import Slack


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.05)


class Connected:
    """The real commands on a test's home, and what they leave in it."""

    def __init__(self, home, world, team=TEAM):
        self.home, self.world, self.team = home, world, team

    def run(self, *arguments, exit_code=0):
        with pytest.MonkeyPatch.context() as patched:
            patched.setattr(connections, "opened", lambda: nullcontext(self.home.services))
            result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
        assert exit_code in (None, result.exit_code), result.output
        return result

    def json(self, *arguments, exit_code=0):
        return json.loads(self.run(*arguments, "--json", exit_code=exit_code).stdout)

    def connect(self):
        self.id = self.json("connect", self.world.kind, "--team", self.team, *self.world.connect_arguments)[
            "connection"
        ]
        return self

    def pull(self, *options, exit_code=0):
        return self.json("pull", *options, exit_code=exit_code)

    @property
    def view(self):
        return next(each for each in list_connections(self.home.ledger) if each["connection"] == self.id)

    def messages(self):
        return {chunk.source_id: chunk for chunk in self.home.chunks(self.team)}

    def texts(self):
        return {chunk.text for chunk in self.home.chunks(self.team)}

    def read_by(self, user, word, **filters):
        """The texts with that word that a search finds for the user."""
        where = SearchFilter(self.team, ("public",), **filters)
        found = guarded.search(self.home.services, word, where, mode="keyword", as_user=user, top_k=100)
        return {match.snippet for match in found}

    @contextmanager
    def listening(self):
        """As the leading live run does, though nothing is indexed until the test settles the home."""
        live_generation(self.home.services)
        (leading := threading.Event()).set()
        with listening.listening(Worker(self.home.services, STEPS), leading):
            yield leading

    def soon(self, condition):
        until(lambda: (self.home.settle(), condition())[1])


@pytest.fixture(autouse=True)
def _without_pauses(monkeypatch):
    monkeypatch.setattr(session, "RETRY_PAUSES", (0, 0))
    monkeypatch.setattr(listening, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(listening, "back_off", lambda _: 0.1)
    monkeypatch.setattr("rag_ingest_dagster.capture.streams.publish_outcomes", lambda *_: None)


@pytest.fixture
def make_matrix(synapse, monkeypatch):
    with ExitStack() as stack:

        def make():
            world = stack.enter_context(closing(MatrixWorld(synapse)))
            for name, value in world.environment.items():
                monkeypatch.setenv(name, value)
            return world

        yield make


@pytest.fixture
def matrix(make_matrix):
    return make_matrix()


@pytest.fixture
def slack(monkeypatch):
    with Slack(page_size=4) as world:
        for name, value in world.environment.items():
            monkeypatch.setenv(name, value)
        yield world


@pytest.fixture
def connected(home, matrix):
    return Connected(home, matrix).connect()
