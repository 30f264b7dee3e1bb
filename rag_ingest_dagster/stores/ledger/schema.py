"""The ledger's tables. A change here needs a migration and a new `LEDGER_FORMAT`."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    text,
)

LEDGER_FORMAT = 1

metadata = MetaData()

_Json = JSON(none_as_null=True)
# Only a column of exactly this type is SQLite's row id, which saves an index.
_RowId = BigInteger().with_variant(Integer, "sqlite")


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _given(name: str, kind: Any = Text, *, index: bool = False) -> Column[Any]:
    return Column(name, kind, nullable=False, index=index)


def _where_set(table: str, column: str, *more: str) -> Index:
    condition = text(f"{column} IS NOT NULL")
    return Index(f"ix_{table}_{column}", column, *more, sqlite_where=condition, postgresql_where=condition)


# Alembic's version table: a revision's id is the format that it leads to.
format_record = Table("rag_format", metadata, _key("version_num", String(32)))

facts = Table("rag_facts", metadata, _key("name"), Column("value", _Json))

partitions = Table(
    "rag_partitions",
    metadata,
    _key("key"),
    _given("events", Integer),
    Column("first_event_at", BigInteger),
    Column("last_event_at", BigInteger),
)

segments = Table(
    "rag_segments",
    metadata,
    _key("path"),
    _given("partition", index=True),
    _given("checksum"),
    _given("events", Integer),
    _given("size", BigInteger),
)

events = Table(
    "rag_events",
    metadata,
    _key("receipt", _RowId),
    _given("segment", index=True),
    _given("digest", index=True),
    _given("disposition", index=True),
    _given("occurred_at", BigInteger),
    _given("timed", Boolean),
    Column("event_type", Text),
    Column("event_id", Text),
    Column("document", Text),
    Column("team_id", Text),
    Column("user_id", Text),
    Column("reason", Text),
    _where_set("rag_events", "event_id"),
    _where_set("rag_events", "document"),
)

versions = Table(
    "rag_versions",
    metadata,
    _key("document"),
    _key("digest"),
    _given("partition", index=True),
    _given("occurred_at", BigInteger, index=True),
    _given("team_id"),
    _given("claims", Boolean),
    Column("author", Text),
    Column("object", Text),
    Column("parent", Text),
    _given("body", _Json),
    _where_set("rag_versions", "object"),
    _where_set("rag_versions", "parent"),
)

# Versions that the embedder or a store refused, so that the fold passes over them.
rejections = Table("rag_rejections", metadata, _key("document"), _key("digest"), _given("reason"))

documents = Table(
    "rag_documents",
    metadata,
    _key("id"),
    _given("team_id"),
    _given("kind"),
    _given("source_id"),
    # Where its newest capture puts its work.
    _given("partition", index=True),
    _given("queue"),
    _given("weight", BigInteger),
    _given("position", BigInteger),
    # False for a scanned file whose object another document has claimed.
    _given("listed", Boolean),
    # Who may know that it exists; None until an event or the fold has said.
    Column("visibility", Text),
    Column("state", _Json),
    Column("outcome", Text, index=True),
    Column("reason", Text),
    Column("detail", Text),
    # The type of the event whose outcome is yet to be announced.
    Column("unannounced", Text),
    Column("run_id", Text),
    Index("ix_rag_documents_source", "source_id"),
    Index("ix_rag_documents_team", "team_id", "position"),
)

cuts = Table(
    "rag_cuts",
    metadata,
    _key("document"),
    _key("generation"),
    _given("basis"),
    _given("chunks", Integer),
    Column("note", Text),
)

passages = Table(
    "rag_passages",
    metadata,
    _key("document"),
    _key("generation"),
    _key("place", Integer),
    _given("text_hash"),
    _given("tokens", Integer),
    Column("section", Text),
    Column("page", Integer),
    Column("artifact", Text),
    _given("text"),
)

vectors = Table(
    "rag_vectors",
    metadata,
    _key("text_hash"),
    _key("model"),
    _given("stored_at", BigInteger),
    _given("vector", LargeBinary),
)

work = Table(
    "rag_work",
    metadata,
    _key("document"),
    _key("target"),
    _given("partition"),
    _given("queue"),
    _given("weight", BigInteger),
    _given("position", BigInteger),
    # New at each marking, so that a worker can tell that the document moved on under it.
    _given("token", BigInteger),
    _given("forced", Boolean),
    _given("since", BigInteger),
    _given("not_before", BigInteger),
    _given("failures", Integer),
    _given("crashes", Integer),
    Column("lease", Text),
    Column("stage", Text),
    Column("percent", Integer),
    Column("reason", Text),
    Index("ix_rag_work_target", "target", "queue"),
    _where_set("rag_work", "lease", "target", "position", "document"),
)

leases = Table(
    "rag_leases",
    metadata,
    _key("id"),
    _given("purpose"),
    _given("started_at", BigInteger),
    _given("expires_at", BigInteger),
    Column("run_id", Text),
    # The target and documents of a store write that has begun and is not known to have ended under its lock.
    Column("writing", _Json),
)

generations = Table(
    "rag_generations",
    metadata,
    _key("name"),
    _given("number", Integer),
    _given("model", _Json),
    _given("chunk_tokens", Integer),
    _given("state"),
    Column("note", Text),
    Column("retired_at", BigInteger),
)

objects = Table(
    "rag_objects",
    metadata,
    _key("disk"),
    # Bytes, so that every database sorts keys as a listing does.
    _key("key", LargeBinary),
    _given("etag"),
    _given("missing", Boolean),
)

erasures = Table("rag_erasures", metadata, _key("subject"), _given("until", BigInteger), Column("visibility", Text))

# Documents whose erasure has begun and is not yet through every store.
erasing = Table("rag_erasing", metadata, _key("document"))

outbox = Table(
    "rag_outbox",
    metadata,
    Column("id", _RowId, primary_key=True),
    _given("subject"),
    _given("body", _Json),
    _given("created_at", BigInteger),
    Column("document", Text),
)

tokens = Table(
    "rag_tokens",
    metadata,
    _key("id"),
    _given("hash", index=True),
    # No team is an admin.
    Column("team_id", Text),
    _given("visibilities", _Json),
    _given("created_at", BigInteger),
    Column("revoked_at", BigInteger),
)

# Documents finished in each minute, with the backlog at that time.
activity = Table(
    "rag_activity", metadata, _key("minute", BigInteger), _given("finished", Integer), _given("backlog", Integer)
)
