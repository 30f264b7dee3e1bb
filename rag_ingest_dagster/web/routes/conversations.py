"""Channels, their messages, and who knows about what."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from rag_ingest_dagster.health import channels
from rag_ingest_dagster.searching import experts, messages
from rag_ingest_dagster.searching.asker import Asker
from rag_ingest_dagster.searching.requests import Name
from rag_ingest_dagster.web.routes.given import Reading, TeamQuery, refusals
from rag_ingest_dagster.web.searching import left_out, reach_of, refusing
from rag_ingest_dagster.web.shapes import Match, shape_of

router = APIRouter(tags=["Conversations"])


class Channel(BaseModel):
    channel_id: str
    name: str | None
    private: bool
    described: bool = Field(description="Whether an event has created it, or said if it is private.")
    members: int
    messages: int = Field(description="Those that the caller may read.")


class Channels(BaseModel):
    channels: list[Channel]


Messages: Any = shape_of(
    messages.Messages,
    "Messages",
    {"messages": "In the order sent. Each snippet is the whole text.", "next": "A cursor, or null at the end."},
    messages=list[Match],
)
Expert: Any = shape_of(
    experts.Expert, "Expert", {"evidence": "Their best answers, with the question in `before`."}, evidence=list[Match]
)
Experts: Any = shape_of(experts.Experts, "Experts", {}, experts=list[Expert])


@router.get("/channels")
def list_channels(access: Reading, team_id: TeamQuery = None) -> Channels:
    """Those that the caller may read."""
    team_id = access.team(team_id)
    found = channels.list_channels(access.services.ledger, team_id, access.reach(team_id))
    return Channels.model_validate({"channels": found})


class MessagesQuery(messages.MessagesRequest):
    # `as_user` and `visibility` stand beside these.
    model_config = ConfigDict(extra="ignore")

    team_id: Name | None = Field(None, description="By default the token's team.")


@router.get("/messages", responses=refusals(404))
def read_messages(asked: Annotated[MessagesQuery, Query()], access: Reading) -> Messages:
    """A page of a channel, a thread or a time. Notices of the system, such as who joined, are not among them."""
    with refusing(has_filters=False):
        page = messages.read_messages(access.services.ledger, reach_of(access, asked.team_id), asked)
    page.warnings.extend(left_out(access))
    return Messages.model_validate(page.to_json())


class ExpertsQuery(experts.ExpertsRequest):
    team_id: Name | None = Field(None, description="By default the token's team.")


@router.get("/experts")
def find_experts(asked: Annotated[ExpertsQuery, Query()], access: Reading) -> Experts:
    """Those who answered on the subject, in messages that the caller may read. Asking counts for nothing."""
    with refusing(has_filters=False):
        found = experts.find_experts(Asker(access.services, reach_of(access, asked.team_id).reader), asked)
    found.warnings.extend(left_out(access))
    return Experts.model_validate(found.to_json())
