"""For an admin: the connections to chat services."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from rag_ingest_dagster.health import connections
from rag_ingest_dagster.web.routes.given import Admin

router = APIRouter(tags=["Operations"])


class UnreadableChannel(BaseModel):
    channel_id: str
    name: str | None
    reason: str
    closed: bool = Field(description="It was read before, and its members read it no more.")


class ConnectionState(BaseModel):
    connection: str
    kind: str
    team_id: str
    state: Literal["new", "reading", "live", "polling", "idle", "failing", "revoked"]
    account: str
    url: str | None
    token_env: str = Field(description="The name of a variable, never its value.")
    app_token_env: str | None
    lag_seconds: int | None = Field(description="Since it was last known to have every new message.")
    problem: str | None
    members_at: str | None
    compared_at: str | None
    channels: int
    channels_behind: int = Field(description="Those whose history is still being read.")
    unreadable: list[UnreadableChannel]


@router.get("/connections")
def list_connections(access: Admin) -> list[ConnectionState]:
    """For an admin: each connection, with its lag and the channels that it cannot read."""
    return [ConnectionState(**each) for each in connections.list_connections(access.services.ledger)]
