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
    false,
    text,
)

from rag_ingest_dagster.stores.ledger.hashes import Hash

LEDGER_FORMAT = 3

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
    # Its events lie between these, which saves an index that would name it once more for each.
    Column("first_receipt", BigInteger),
    Column("last_receipt", BigInteger),
)

_ACCESS_TYPES: tuple[str, ...] = ("user.updated", "channel.created", "channel.updated", "channel.deleted")
_ACCESS_TYPES += ("channel.member.added", "channel.member.removed")
# As text, since a database uses a partial index only for a query that spells the same condition.
ABOUT_ACCESS = text(f"event_type IN {(*_ACCESS_TYPES, *(f'chat.{each}' for each in _ACCESS_TYPES))}")

events = Table(
    "rag_events",
    metadata,
    _key("receipt", _RowId),
    _given("segment"),
    _given("digest", Hash, index=True),
    _given("disposition", index=True),
    _given("occurred_at", BigInteger),
    _given("timed", Boolean),
    Column("event_type", Text),
    Column("event_id", Text),
    Column("document", Hash),
    Column("team_id", Text),
    Column("user_id", Text),
    Column("reason", Text),
    Column("channel_id", Text),
    _where_set("rag_events", "event_id"),
    _where_set("rag_events", "document"),
    Index("ix_rag_events_access", "receipt", sqlite_where=ABOUT_ACCESS, postgresql_where=ABOUT_ACCESS),
)

# Dead letters that an operator has set aside. The document is empty for an event, and else a Failed one.
dismissals = Table("rag_dismissals", metadata, _key("receipt", BigInteger), _key("document", Hash))

versions = Table(
    "rag_versions",
    metadata,
    _key("document", Hash),
    _key("digest", Hash),
    _given("partition", index=True),
    _given("occurred_at", BigInteger, index=True),
    _given("team_id"),
    _given("claims", Boolean),
    Column("author", Text),
    Column("object", Text),
    Column("parent", Hash),
    # Without the digest, the time and the channel, which have columns.
    _given("body", _Json),
    Column("channel_id", Text),
    _where_set("rag_versions", "object"),
    _where_set("rag_versions", "parent"),
    _where_set("rag_versions", "channel_id", "team_id"),
)

# Files that a message has attached by their ids alone.
named_files = Table(
    "rag_named_files", metadata, _key("document", Hash), _key("file", Hash), Index("ix_rag_named_files", "file")
)

_RELABELLING = {"sqlite_where": text("relabelling = 1"), "postgresql_where": text("relabelling")}

channels = Table(
    "rag_channels",
    metadata,
    _key("team_id"),
    _key("channel_id"),
    # The latest statement of each fact, from which the next four columns and `described` follow.
    _given("statements", _Json),
    Column("name", Text),
    Column("private", Boolean),
    _given("deleted", Boolean),
    _given("ended"),
    _given("relabelling", Boolean),
    _given("erased", Boolean),
    Column("described", Boolean, nullable=False, server_default=false()),
    # It held documents at the upgrade to format 3, and stays open without a description.
    Column("kept_open", Boolean, nullable=False, server_default=false()),
    Index("ix_rag_channels_relabelling", "team_id", "relabelling", **_RELABELLING),  # type: ignore[arg-type]
)

# The latest statement about each user in each channel.
members = Table(
    "rag_members",
    metadata,
    _key("team_id"),
    _key("user_id"),
    _key("channel_id"),
    _given("rank"),
    _given("present", Boolean),
    Column("yields_to", Text),
)

users = Table(
    "rag_users",
    metadata,
    _key("team_id"),
    _key("user_id"),
    # The latest statement of each fact, from which the other columns follow.
    _given("statements", _Json),
    Column("name", Text),
    Column("full_name", Text),
    Column("email", Text, index=True),
    Column("guest", Boolean),
    Column("active", Boolean),
    # Those of both names, each after a space.
    _given("words"),
)

# Those that have ever described a channel.
describing_teams = Table("rag_describing_teams", metadata, _key("team_id"))

# Versions that the embedder or a store refused, so that the fold passes over them.
rejections = Table("rag_rejections", metadata, _key("document", Hash), _key("digest", Hash), _given("reason"))

documents = Table(
    "rag_documents",
    metadata,
    _key("id", Hash),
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
    # When its newest event was published, until the indexes show it.
    Column("arrived_at", BigInteger),
    # Of a message that has text: its thread or channel, its place in time, and the message that it answers.
    Column("conversation", Text),
    Column("turn", Text),
    Column("answers", Text),
    Column("channel_id", Text),
    _where_set("rag_documents", "conversation", "turn"),
    _where_set("rag_documents", "answers", "turn"),
    Index("ix_rag_documents_time", "team_id", "turn"),
    Index("ix_rag_documents_source", "source_id"),
    Index("ix_rag_documents_team", "team_id", "position"),
)

# How many listed documents have one value of a label, for each visibility and channel. The id hashes the next five.
tallies = Table(
    "rag_tallies",
    metadata,
    _key("id"),
    _given("team_id"),
    Column("visibility", Text),
    Column("channel_id", Text),
    _given("label"),
    _given("value"),
    _given("documents", BigInteger),
    Index("ix_rag_tallies_team", "team_id", "label"),
)

cuts = Table(
    "rag_cuts",
    metadata,
    _key("document", Hash),
    _key("generation"),
    _given("basis", Hash),
    _given("chunks", Integer),
    Column("note", Text),
    Column("chunker", Hash),
    # Its key is half of a row, and would stand again in an index.
    sqlite_with_rowid=False,
)

passages = Table(
    "rag_passages",
    metadata,
    _key("document", Hash),
    _key("generation"),
    _key("place", Integer),
    _given("text_hash", Hash),
    _given("tokens", Integer),
    Column("section", Text),
    Column("page", Integer),
    Column("artifact", Text),
    _given("text"),
    Column("header", Text),
)

vectors = Table(
    "rag_vectors",
    metadata,
    _key("text_hash", Hash),
    _key("model", Hash),
    _given("stored_at", BigInteger),
    # Little-endian floats of 16 bits.
    _given("vector", LargeBinary),
)

work = Table(
    "rag_work",
    metadata,
    _key("document", Hash),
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
    # Of workers that had nothing else, at a time when others succeeded.
    _given("crashes", Integer),
    Column("lease", Text),
    Column("stage", Text),
    Column("percent", Integer),
    Column("reason", Text),
    # Empty for a hint, which is nobody's until it is followed.
    Column("team_id", Text, nullable=False, server_default=""),
    # Since when it has been in workers that died, and how many documents its next worker may take with it.
    Column("suspected_at", BigInteger),
    Column("company", Integer),
    # True where a reindex only goes over a document again, which leaves its status as it is.
    Column("upkeep", Boolean),
    Index("ix_rag_work_turns", "target", "queue", "team_id", "position"),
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
    # Null for the first recipe.
    Column("recipe", _Json),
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
erasing = Table("rag_erasing", metadata, _key("document", Hash))

outbox = Table(
    "rag_outbox",
    metadata,
    Column("id", _RowId, primary_key=True),
    _given("subject"),
    _given("body", _Json),
    _given("created_at", BigInteger),
    Column("document", Hash),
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
    Column("read_only", Boolean),
    Column("user_id", Text),
    Column("expires_at", BigInteger),
    Column("name", Text),
)

# Of a browser's cookie and its person's e-mail address, only the hashes.
sessions = Table("rag_sessions", metadata, _key("hash"), Column("holder", Text), _given("expires_at", BigInteger))

access_log = Table(
    "rag_access_log",
    metadata,
    Column("id", _RowId, primary_key=True),
    _given("time", BigInteger),
    _given("actor"),
    _given("action"),
    _given("details", _Json),
)

# Documents finished in each minute, with the backlog at that time.
activity = Table(
    "rag_activity",
    metadata,
    _key("minute", BigInteger),
    _given("finished", Integer),
    _given("backlog", Integer),
    # A histogram of their seconds from publish to searchable.
    Column("delays", _Json),
)

# What an audit or the standing proof has seen to differ, until a repair or a clean look.
damage = Table(
    "rag_damage",
    metadata,
    _key("target"),
    _key("document"),
    _given("missing", Integer),
    _given("stale", Integer),
    _given("orphaned", Integer),
    _given("seen_at", BigInteger),
)
