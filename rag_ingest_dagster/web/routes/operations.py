"""The installation as a whole."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.health.health import health, parts_of
from rag_ingest_dagster.health.signs import waiting_now
from rag_ingest_dagster.health.status import ask_nats, status
from rag_ingest_dagster.searching.requests import Name
from rag_ingest_dagster.web.activity import activity
from rag_ingest_dagster.web.gate import max_file_bytes
from rag_ingest_dagster.web.routes import actions, dead_letters
from rag_ingest_dagster.web.routes.given import Admin, Caller
from rag_ingest_dagster.web.shapes import Activity, Health, Identity

open_router = APIRouter(tags=["Operations"])
router = APIRouter(tags=["Operations"])
router.include_router(actions.router)
router.include_router(dead_letters.router)

_CAUSES = {"disk": "it is full", "capture_lock": "its holder does not let it go"}
_CAUSES |= dict.fromkeys(["nats_sensor", "bucket_sensor"], "it has stopped ticking")


@open_router.get("/health", responses={503: {"model": Health, "description": "The parts in `down` do not work."}})
def check_health(request: Request, response: Response) -> Health:
    """Needs no token, and so gives no count and no address. `/status` has those, and the remedies."""
    probes = request.app.state.probes
    findings = health(request.app.state.services, probes.findings(), probes=probes)
    parts = parts_of(findings)
    down = [part for part, state in parts.items() if state == "down"]
    response.status_code = 503 if down else 200
    return Health(
        status="down" if down else "ok",
        down=down,
        parts=parts,
        causes={part: _CAUSES.get(part, "it does not answer") for part in down},
        checks={each.name: each.state for each in findings},
    )


@router.get("/me")
def describe_the_token(access: Caller) -> Identity:
    """Who the caller is, and what it reaches."""
    token, services, visitor = access.token, access.services, access.visitor
    users = visitor.users if visitor else {token.team_id: token.user_id} if token.team_id and token.user_id else {}
    own = list(users) if visitor else [str(token.team_id)]
    return Identity(
        admin=token.admin,
        teams=services.ledger.documents.teams() if token.admin else own,
        visibilities=None if token.admin else list(token.visibilities),
        max_file_bytes=max_file_bytes(services.parts, services.settings),
        read_only=token.read_only,
        user_id=token.user_id,
        users=dict(users),
        name=visitor.account.name if visitor else token.name,
        signed_in=visitor is not None,
        notice=visitor.notice if visitor else None,
    )


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(_: Admin, request: Request) -> Response:
    """For an admin, in Prometheus's text format."""
    return Response(request.app.state.metrics.render(), media_type=CONTENT_TYPE_LATEST)


@router.get("/status")
def read_status(access: Admin, request: Request) -> dict[str, Any]:
    """For an admin: what `rag-ingest status --json` gives."""
    return status(access.services, request.app.state.probes)


@router.get("/activity")
def read_activity(access: Admin, hours: Annotated[int, Query(ge=1, le=168)] = 1) -> Activity:
    """For an admin: throughput and backlog, of all teams."""
    services = access.services
    _, unread = ask_nats(services.ledger, services.nats, services.settings)
    return activity(services.ledger, hours, waiting_now(services.ledger, unread))


@router.get("/explain/{id:text}")
def explain_anything(
    access: Admin, name: Annotated[Name, Path(alias="id")], team_id: Name | None = None
) -> dict[str, Any]:
    """For an admin: what `rag-ingest explain --json` gives for a source id, storage key or event id."""
    return explain(access.services, name, team_id)
