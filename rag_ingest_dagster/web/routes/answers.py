"""Questions, and thumbs on what they found."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from rag_ingest_dagster.answering import shapes
from rag_ingest_dagster.answering.ask import Answering
from rag_ingest_dagster.domain.clock import DAY, SECOND, now
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.searching.feedback import FeedbackRequest, give_thumb
from rag_ingest_dagster.searching.requests import Name
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.web.errors import Refusal, as_refusal
from rag_ingest_dagster.web.routes.given import Caller, TeamQuery, refusals
from rag_ingest_dagster.web.searching import asker_for, reach_of, refusing
from rag_ingest_dagster.web.shapes import Match, shape_of

router = APIRouter(tags=["Answers"])

_EVENTS = "text/event-stream"
_THUMBS_A_DAY = 1000
_THUMBS_GIVEN = Fact[tuple[int, int]]("thumbs_given:", (0, 0), tuple)
"""For each token, the last day on which it gave any, and how many."""


class AskRequest(shapes.Question):
    team_id: Name | None = Field(None, description="By default the token's team.")
    as_user: Name | None = Field(None, description="Answer with what this user may read, in private channels too.")
    stream: bool = Field(False, description="Server-sent events: each `text` as it comes, and then the whole `answer`.")


Answer: Any = shape_of(
    shapes.Answer,
    "Answer",
    {
        "answer": "Plain text, in which [1] is the first of `citations`.",
        "answered": "False when the sources do not say.",
        "generated": "Whether a model wrote it. If not, it is quotes.",
        "query": "What was searched for: the question, made whole by its history.",
    },
    citations=list[Match],
)


class Noted(BaseModel):
    outcome: Literal["accepted"] = "accepted"


@router.post("/rag/ask", response_model=Answer, responses=refusals(400, 413) | {200: {"content": {_EVENTS: {}}}})
def ask_a_question(asked: AskRequest, access: Caller, team_id: TeamQuery = None) -> Any:
    """Searches as the caller, and answers through the chat endpoint, or with none by quoting."""
    with refusing():
        asker = asker_for(access.for_user(asked.as_user), asked.team_id or team_id, asked.filters)
        answering = Answering(asker, asked)
    if not asked.stream:
        return answering.answer().to_json()
    # Or nginx would hold the pieces back.
    return StreamingResponse(_events(answering), media_type=_EVENTS, headers={"X-Accel-Buffering": "no"})


def _events(answering: Answering) -> Iterator[str]:
    try:
        for piece in answering.pieces():
            yield _event("text", {"text": piece}) if isinstance(piece, str) else _event("answer", piece.to_json())
    except Exception as error:
        refusal = as_refusal(error)
        yield _event("error", {"detail": refusal.detail, "field": refusal.field})


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"


@router.post("/rag/feedback", status_code=202, responses=refusals(400, 404, 413))
def give_feedback(asked: FeedbackRequest, access: Caller, team_id: TeamQuery = None) -> Noted:
    """Stores a thumb with its query, in place of the same giver's earlier one."""
    services, access = access.services, access.for_user(asked.as_user)
    with refusing(has_filters=False):
        # The search that found it may have named any visibility that the token reaches.
        named = reach_of(replace(access, user_id=access.token.user_id), asked.team_id or team_id).reader
        reach = services.ledger.reach(replace(named, user_id=access.user_id, may_join=access.may_join))
        _count_a_thumb(services.ledger, access.actor)
        give_thumb(services.ledger, services.lake, services.settings, reach, asked, access.actor)
    return Noted()


def _count_a_thumb(ledger: Ledger, actor: str) -> None:
    """By token and not by user, since a token may name any user. Even a read-only one could else fill the lake."""
    fact, (today, passed) = _THUMBS_GIVEN.of(fingerprint(actor)), divmod(now(), DAY)
    with ledger.write():
        day, count = ledger.facts.get(fact)
        if day == today and count >= _THUMBS_A_DAY:
            wait = {"Retry-After": str((DAY - passed) // SECOND + 1)}
            raise Refusal(429, f"a token may give {_THUMBS_A_DAY} thumbs a day", headers=wait)
        ledger.facts.put(fact, (today, count + 1 if day == today else 1))
