"""The API of a test's home, called in this process."""

import time
from urllib.parse import quote

from fastapi.testclient import TestClient

from rag_ingest_dagster.web.app import create_app
from tests.support.events import TEAM


class Api:
    """Its background worker runs only inside `with api.client():`."""

    def __init__(self, home):
        self.home = home
        self.app = create_app(home.services)
        self.tokens = home.ledger.tokens
        self.anonymous = TestClient(self.app)
        self.admin = self.client(None)
        self.public = self.client()

    def client(self, team=TEAM, *visibilities, **how):
        _, secret = self.tokens.issue(team, visibilities or ["public"], **how)
        return TestClient(self.app, headers={"Authorization": f"Bearer {secret}"})

    def operations(self):
        paths = self.app.openapi()["paths"]
        return [(method.upper(), path) for path in paths for method in paths[path]]

    @property
    def captured(self):
        """Changes whenever an event is stored."""
        return self.home.ledger.journal.last_receipt()


def at(route, name):
    return f"/{route}/{quote(name, safe='')}"


def search(client, query, **fields):
    return client.post("/rag/search_docs", json={"query": query, **fields})


def found(client, query, **fields):
    response = search(client, query, **fields)
    assert response.status_code == 200, response.text
    return {match["source_id"] for match in response.json()["matches"]}


def upload(client, name, text, **fields):
    return client.post("/documents", files={"file": (name, text.encode())}, data=fields)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return value
