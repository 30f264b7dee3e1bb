"""Requests made up from the OpenAPI document, valid and not."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.support.events import TEAM, doc

schema = schemathesis.pytest.from_fixture("described")


@pytest.fixture(scope="module")
def described(shared_api):
    shared_api.home.ingest(doc("0", "apples", tags=["fruit"]))

    # Bare, since the app's lifespan would start its worker for each request.
    async def without_worker(scope, receive, send):
        if scope["type"] != "lifespan":
            return await shared_api.app(scope, receive, send)
        for stage in ("startup", "shutdown"):
            await receive()
            await send({"type": f"lifespan.{stage}.complete"})
        return None

    loaded = schemathesis.openapi.from_asgi("/openapi.json", without_worker)
    loaded.config.seed = 1
    loaded.config.phases.coverage.enabled = False
    return loaded


@schema.parametrize()
@settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
def test_no_request_gives_a_server_error(case, shared_api):
    assert TEAM in shared_api.home.ledger.documents.teams()
    for client in (shared_api.admin, shared_api.public):
        headers = {"Authorization": client.headers["Authorization"]}
        case.call_and_validate(headers=headers, checks=[not_a_server_error, response_schema_conformance])
