"""What an import asks about the channels and messages that a team already has."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import select

from rag_ingest_dagster.domain.channels import time_of
from rag_ingest_dagster.domain.conversations import thread_name
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import channels, documents


class Stated(NamedTuple):
    """What events have said of a channel, with no default in place of it."""

    name: str | None = None
    private: bool | None = None
    at: int = 0
    """The time of the latest event that said whether it is private."""


def stated_channels(database: Database, team_id: str, channel_ids: Collection[str]) -> dict[str, Stated]:
    query, found = select(channels).where(channels.c.team_id == team_id), dict.fromkeys(channel_ids, Stated())
    for row in database.among(query, channels.c.channel_id, channel_ids):
        latest, private = row.statements.get("private"), row.private if row.described else None
        found[row.channel_id] = Stated(row.name, private, time_of(latest[0]) if latest else 0)
    return found


def thread_of(database: Database, team_id: str, source_id: str) -> tuple[str | None, str] | None:
    """The thread and the topic's title of that message, or else of the newest one in the thread of that id."""
    query = select(documents.c.state).where(documents.c.turn.is_not(None)).order_by(documents.c.turn.desc()).limit(1)
    itself = documents.c.id == DocumentKey(team_id, "message", source_id).id
    for condition in (itself, documents.c.conversation == thread_name(team_id, source_id)):
        for state in database.values(query.where(condition)):
            return state.get("thread_id"), dict(state.get("metadata") or ()).get("topic", "")
    return None


def messages_between(database: Database, team_id: str, after: str, before: str, page: int) -> Iterator[list[str]]:
    """The source ids that sort between those two, of messages that are not known to be deleted."""
    query = select(documents.c.source_id).where(
        # As an expression, so that SQLite walks the index of source ids and not all of the team.
        documents.c.team_id + "" == team_id,
        documents.c.kind == "message",
        documents.c.outcome.is_distinct_from(Status.DELETED.value),
        documents.c.source_id < before,
    )
    query = query.order_by(documents.c.source_id).limit(page)
    while found := database.values(query.where(documents.c.source_id > after)):
        yield found
        after = found[-1]
