"""Puts the API and the console together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.health.probes import Probes
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.web.background import hosted
from rag_ingest_dagster.web.errors import answer_errors
from rag_ingest_dagster.web.gate import CONSOLE_FILES, Gate
from rag_ingest_dagster.web.metrics import Metrics
from rag_ingest_dagster.web.routes import (
    agents,
    answers,
    connections,
    conversations,
    documents,
    entities,
    ingest,
    operations,
    people,
    search,
    signin,
    tokens,
)
from rag_ingest_dagster.web.routes.given import refusals
from rag_ingest_dagster.web.signin.door import Door

_CONSOLE = Path(__file__).with_name("console")


@asynccontextmanager
async def _working(app: FastAPI) -> AsyncIterator[None]:
    with hosted(app.state.worker):
        yield


def create_app(services: Services) -> FastAPI:
    app = FastAPI(
        title="rag-ingest",
        summary="Search, feed and inspect the index.",
        version=version("rag-ingest"),
        lifespan=_working,
        # The stock pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    state = app.state
    state.services, state.worker, state.probes = services, Worker(services, STEPS), Probes(services)
    state.metrics = Metrics(services, state.probes)
    state.door = Door(lambda: services.ledger, services.settings)
    app.add_middleware(Gate, services=services, metrics=state.metrics, door=state.door)
    answer_errors(app)
    for routes in (
        search,
        answers,
        conversations,
        ingest,
        documents,
        entities,
        people,
        tokens,
        connections,
        operations,
    ):
        app.include_router(routes.router, responses=refusals(401, 403, 422, 429, 503))
    app.include_router(agents.router)
    app.include_router(signin.router)
    app.include_router(operations.open_router)
    app.add_api_route("/", lambda: FileResponse(_CONSOLE / "index.html"), include_in_schema=False)
    app.add_api_route("/docs", lambda: FileResponse(_CONSOLE / "docs.html"), include_in_schema=False)
    app.mount(CONSOLE_FILES, StaticFiles(directory=_CONSOLE))
    return app
