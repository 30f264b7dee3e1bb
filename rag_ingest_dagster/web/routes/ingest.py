"""Events, and the replay of a team."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from starlette.requests import ClientDisconnect

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.events import Disposition, RawEvent
from rag_ingest_dagster.pipeline.capture import CAPTURE_LOCK, capture
from rag_ingest_dagster.pipeline.claims import with_refusals
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.routes.given import Background, Caller, refusals
from rag_ingest_dagster.web.shapes import Accepted, Name, ReplayRun
from rag_ingest_dagster.web.views import with_run_urls
from rag_ingest_dagster.web.worker import Replay

router = APIRouter(tags=["Ingest"])

_ORIGIN = "api"
_EVENT = {
    "type": "object",
    "description": "One event, in either envelope.",
    "properties": {
        "event_type": {"type": "string", "description": "Or `type`."},
        "event_id": {"type": "string"},
        "occurred_at": {"type": "string", "description": "Or `ts`. By default the time of arrival."},
        "team_id": {"type": "string", "description": "Here, in `meta` or in `payload`."},
        "payload": {"type": "object"},
    },
    "examples": [
        {"event_type": "doc.upsert", "team_id": "orchard", "payload": {"doc_id": "d1", "text": "Keep apples at 2 °C."}}
    ],
}


async def _body(request: Request) -> bytes:
    """As it was sent, since that is what the lake keeps."""
    try:
        return await request.body()
    except ClientDisconnect:
        raise Refusal(400, "the body was cut short", "body") from None


@router.post(
    "/ingest/one",
    status_code=202,
    responses=refusals(413),
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": _EVENT}}}},
)
def ingest_one_event(body: Annotated[bytes, Depends(_body)], access: Caller, worker: Background) -> Accepted:
    """Answers once the event is durable. One that would be a dead letter is refused, and is not stored."""
    services, raw = access.services, RawEvent(body, _ORIGIN, 0, now())
    event = parse_event(raw, Limits.of(services.settings))
    if event.team_id:
        access.team(event.team_id)
    if event.disposition == Disposition.DEAD_LETTER:
        raise Refusal(422, str(event.reason))
    # Under the lock, so that no other event relabels the document between the check and the capture.
    with services.ledger.lock(CAPTURE_LOCK):
        access.check_event(with_refusals(services, [event])[0])
        counts = capture(services, [raw]).counts
    worker.wake()
    outcome = next((name for name in ("duplicate", "ignored", "erased") if counts[name]), "accepted")
    return Accepted.model_validate({"outcome": outcome, "event_id": event.event_id})


@router.post("/ingest/reindex/{team_id:text}", status_code=202)
def reindex_a_team(team_id: Name, access: Caller, worker: Background) -> ReplayRun:
    """Normalizes and writes the team's documents again. While one such run is unfinished, that is the answer."""
    return _run(access, worker.replay(access.team(team_id)))


@router.get("/ingest/reindex/{team_id:text}", responses=refusals(404))
def follow_a_reindex(team_id: Name, access: Caller, worker: Background) -> ReplayRun:
    """The last such run that this API process was asked for."""
    if not (replay := worker.last_replay(access.team(team_id))):
        raise Refusal(404, "team_id: no reindex of this team has been asked for since the API started", "team_id")
    return _run(access, replay)


def _run(access: Access, replay: Replay) -> ReplayRun:
    return ReplayRun(**with_run_urls(access.services, [vars(replay)])[0])
