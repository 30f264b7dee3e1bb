"""Events, and the replay of a team."""

from typing import Annotated

from fastapi import APIRouter, Header

from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.engine.tracking import Operation, last_replay, request_replay
from rag_ingest_dagster.searching.requests import Name
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.batches import MAX_EVENTS, split_batch
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.intake import Taken, take_events
from rag_ingest_dagster.web.routes.given import Background, Caller, RawBody, refusals
from rag_ingest_dagster.web.shapes import Accepted, Outcome, Outcomes, ReplayRun
from rag_ingest_dagster.web.views import with_run_urls

router = APIRouter(tags=["Ingest"])

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        description="Any text that is new for each request and the same for its retries. With it, even an event that "
        "has no id and no time is known again.",
    ),
]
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


@router.post(
    "/ingest/one",
    status_code=202,
    responses=refusals(413),
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": _EVENT}}}},
)
def ingest_one_event(body: RawBody, access: Caller, worker: Background, key: IdempotencyKey = None) -> Accepted:
    """Answers once the event is durable. One that would be a dead letter is refused, and is not stored."""
    (taken,) = take_events(access, [body], key)
    if taken.refusal:
        raise taken.refusal
    worker.wake()
    return Accepted.model_validate({"outcome": taken.outcome, "event_id": taken.event.event_id})


@router.post(
    "/ingest/batch",
    status_code=202,
    responses=refusals(413),
    openapi_extra={
        "requestBody": {
            "required": True,
            "description": "Or JSON Lines: one event a line.",
            "content": {"application/json": {"schema": {"type": "array", "items": _EVENT, "maxItems": MAX_EVENTS}}},
        }
    },
)
def ingest_a_batch(body: RawBody, access: Caller, worker: Background, key: IdempotencyKey = None) -> Outcomes:
    """Answers once the events are durable. One that is bad or forbidden is not stored, and the others are."""
    taken = take_events(access, split_batch(body), key)
    worker.wake()
    return Outcomes(outcomes=[_outcome(each) for each in taken])


def _outcome(taken: Taken) -> Outcome:
    refusal = taken.refusal
    told = (
        {"status": refusal.status_code, "detail": storable(refusal.detail), "field": refusal.field} if refusal else {}
    )
    return Outcome.model_validate({"outcome": taken.outcome, "event_id": taken.event.event_id, **told})


@router.post("/ingest/reindex/{team_id:text}", status_code=202)
def reindex_a_team(team_id: Name, access: Caller, worker: Background) -> ReplayRun:
    """Normalizes and writes the team's documents again. While one such run is unfinished, that is the answer."""
    replay = request_replay(access.services.ledger, access.team(team_id), access.actor)
    worker.wake()
    return _run(access, replay)


@router.get("/ingest/reindex/{team_id:text}", responses=refusals(404))
def follow_a_reindex(team_id: Name, access: Caller) -> ReplayRun:
    """The last such run of this team."""
    if not (replay := last_replay(access.services.ledger, access.team(team_id))):
        raise Refusal(404, "team_id: no reindex of this team has been asked for", "team_id")
    return _run(access, replay)


def _run(access: Access, replay: Operation) -> ReplayRun:
    well = replay.active or replay.state == "succeeded"
    told = {"status": replay.state if well else "failed", "reason": None if well else replay.outcome}
    (view,) = with_run_urls(access, [{"run_id": replay.run_id, **replay.options, **told}])
    return ReplayRun.model_validate(view | {"run_id": replay.id})
