"""The installation as a whole."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from rag_ingest_dagster.pipeline import listing
from rag_ingest_dagster.pipeline.explain import explain
from rag_ingest_dagster.pipeline.status import list_generations, status
from rag_ingest_dagster.web.activity import activity
from rag_ingest_dagster.web.gate import max_file_bytes
from rag_ingest_dagster.web.routes.given import Admin, Background, Caller
from rag_ingest_dagster.web.shapes import Activity, DeadLetter, GenerationState, Health, Identity, Name

open_router = APIRouter(tags=["Operations"])
router = APIRouter(tags=["Operations"])


@open_router.get("/health", responses={503: {"model": Health, "description": "The parts in `down` do not answer."}})
def check_health(request: Request, response: Response) -> Health:
    """Needs no token. A sensor that has stopped ticking is down; one that was never started is not listed."""
    parts = request.app.state.probes.parts()
    down = [part for part, up in parts.items() if not up]
    response.status_code = 503 if down else 200
    return Health(
        status="down" if down else "ok", down=down, parts={part: "ok" if up else "down" for part, up in parts.items()}
    )


@router.get("/me")
def describe_the_token(access: Caller) -> Identity:
    """What the token reaches."""
    token, services = access.token, access.services
    return Identity(
        admin=token.admin,
        teams=[token.team_id] if token.team_id else services.ledger.documents.teams(),
        visibilities=None if token.admin else list(token.visibilities),
        max_file_bytes=max_file_bytes(services),
    )


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(_: Admin, request: Request) -> Response:
    """For an admin, in Prometheus's text format."""
    return Response(request.app.state.metrics.render(), media_type=CONTENT_TYPE_LATEST)


@router.get("/status")
def read_status(access: Admin) -> dict[str, Any]:
    """For an admin: what `rag-ingest status --json` gives."""
    return status(access.services)


@router.get("/activity")
def read_activity(access: Admin, hours: Annotated[int, Query(ge=1, le=168)] = 1) -> Activity:
    """For an admin: throughput and backlog, of all teams."""
    return activity(access.services, hours)


@router.get("/generations")
def read_generations(access: Admin) -> list[GenerationState]:
    """For an admin."""
    return [GenerationState(**generation) for generation in list_generations(access.services)]


@router.get("/dead-letters")
def list_dead_letters(access: Admin, limit: Annotated[int, Query(ge=1, le=10_000)] = 200) -> list[DeadLetter]:
    """For an admin: events that could not be understood, then Failed documents."""
    return [DeadLetter(**letter) for letter in listing.list_dead_letters(access.services, limit)]


@router.post("/dead-letters/retry", status_code=202, response_class=Response)
def retry_dead_letters(access: Admin, worker: Background) -> None:
    """For an admin: reads them all again with today's code and limits."""
    listing.retry_dead_letters(access.services, None)
    worker.wake()


@router.get("/explain/{id:text}")
def explain_anything(
    access: Admin, name: Annotated[Name, Path(alias="id")], team_id: Name | None = None
) -> dict[str, Any]:
    """For an admin: what `rag-ingest explain --json` gives for a source id, storage key or event id."""
    return explain(access.services, name, team_id)
