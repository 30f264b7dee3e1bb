"""Requests that Schemathesis makes up from the OpenAPI document, valid and not."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.support.events import doc

QUICK = settings(
    derandomize=True, database=None, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)


@pytest.mark.slow
def test_no_request_gives_a_server_error(api):
    api.home.ingest(doc("0", "apples", tags=["fruit"]))
    statuses = set()

    async def without_worker(scope, receive, send):
        if scope["type"] != "lifespan":
            await api.app(scope, receive, send)
            return
        for stage in ("startup", "shutdown"):
            await receive()
            await send({"type": f"lifespan.{stage}.complete"})

    def check(case):
        for client in (api.admin, api.public):
            headers = {"Authorization": client.headers["Authorization"]}
            response = case.call_and_validate(headers=headers, checks=[not_a_server_error, response_schema_conformance])
            statuses.add(response.status_code)

    schema = schemathesis.openapi.from_asgi("/openapi.json", without_worker)
    schema.config.generation.update(with_security_parameters=False)
    for method, path in api.operations():
        operation = schema[path][method]
        cases = operation.as_strategy()
        if operation.body or operation.query:
            cases |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)
        settings(QUICK, max_examples=30 if operation.body else 8)(given(cases)(check))()
    assert statuses >= {200, 202, 403, 404, 422}
