"""Where the ledger names a user. These read whole tables, so they are for an erasure and not for a request."""

from sqlalchemy import exists, select

from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import access_log, documents, events, members, tokens, versions

_SAMPLE = 100


def places_of(database: Database, team_id: str, user_id: str) -> tuple[list[str], list[str]]:
    """The source ids of some documents that the user wrote, and some channels that they are or were in."""
    written = select(documents.c.source_id).join(versions, versions.c.document == documents.c.id)
    written = written.where(versions.c.team_id == team_id, versions.c.author == user_id)
    joined = select(members.c.channel_id).where(members.c.team_id == team_id, members.c.user_id == user_id)
    return database.values(written.limit(_SAMPLE)), database.values(joined.limit(_SAMPLE))


def has_trace(database: Database, team_id: str, user_id: str, user_sha256: str) -> bool:
    """Whether they sent any event, have a token, or were erased from some channel or time."""
    details = access_log.c.details
    traces = [exists().where(each.c.team_id == team_id, each.c.user_id == user_id) for each in (events, tokens)]
    erased = exists().where(
        details["team_id"].as_string() == team_id, details["user_sha256"].as_string() == user_sha256
    )
    return any(database.value(select(each)) for each in (erased, *traces))


def authors(database: Database, team_id: str) -> list[tuple[str, str | None]]:
    """Each id, with each name that it has had."""
    query = select(versions.c.author, versions.c.body["author_name"].as_string()).distinct()
    rows = database.rows(query.where(versions.c.team_id == team_id, versions.c.author.is_not(None)))
    return sorted(((user_id, name) for user_id, name in rows), key=lambda each: (each[0], each[1] or ""))
