"""Channels and their messages."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from rag_ingest_dagster.health import channels
from rag_ingest_dagster.searching import messages
from rag_ingest_dagster.searching.requests import Name
from rag_ingest_dagster.web.routes.given import Reading, TeamQuery, refusals
from rag_ingest_dagster.web.searching import left_out, reach_of, refusing
from rag_ingest_dagster.web.shapes import Match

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


class Messages(BaseModel):
    messages: list[Match] = Field(description="In the order sent. Each snippet is the whole text.")
    next: str | None = Field(description="The cursor of the page after, or null at the end.")
    previous: str | None
    warnings: list[str]


@router.get("/channels")
def list_channels(access: Reading, team_id: TeamQuery = None) -> Channels:
    """Those that the caller may read."""
    team_id = access.team(team_id)
    found = channels.list_channels(access.services.ledger, team_id, access.reach(team_id))
    return Channels.model_validate({"channels": found})


class MessagesQuery(messages.MessagesRequest):
    team_id: Name | None = Field(None, description="By default the token's team.")


@router.get("/messages", responses=refusals(404))
def read_messages(asked: Annotated[MessagesQuery, Query()], access: Reading) -> Messages:
    """A page of a channel, a thread or a time. Notices of the system, such as who joined, are not among them."""
    with refusing():
        page = messages.read_messages(access.services.ledger, reach_of(access, asked.team_id), asked)
    page.warnings.extend(left_out(access))
    return Messages.model_validate(page.to_json())
