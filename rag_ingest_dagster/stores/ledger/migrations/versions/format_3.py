"""From the second format to the third."""

import numpy as np
from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    LargeBinary,
    Text,
    bindparam,
    column,
    false,
    select,
    table,
    text,
    tuple_,
)

from rag_ingest_dagster.stores.ledger.hashes import packed

revision = "3"
down_revision = "2"


def _add_tallies() -> None:
    op.create_table(
        "rag_tallies",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("team_id", "label", "value")),
        *(Column(name, Text) for name in ("visibility", "channel_id")),
        Column("documents", BigInteger, nullable=False),
    )
    op.create_index("ix_rag_tallies_team", "rag_tallies", ["team_id", "label"])


def _give_every_channel_a_row() -> None:
    op.create_table("rag_describing_teams", Column("team_id", Text, primary_key=True))
    op.add_column("rag_members", Column("yields_to", Text))
    for name in ("described", "kept_open"):
        op.add_column("rag_channels", Column(name, Boolean, nullable=False, server_default=false()))
    facts = table("rag_facts", column("name"), column("value", JSON))
    old_rule = facts.c.name == "unknown_channels_are_private"
    private = bool(op.get_bind().scalar(select(facts.c.value).where(old_rule)))
    op.execute(facts.delete().where(old_rule))
    if private:
        op.execute(facts.insert().values(name="defaults", value={"unknown_channels": "private"}))
    op.execute(
        "INSERT INTO rag_channels (team_id, channel_id, statements, deleted, ended, relabelling, erased) "
        "SELECT team_id, channel_id, '{}', false, '', false, false FROM ("
        "SELECT team_id, channel_id FROM rag_versions WHERE channel_id IS NOT NULL "
        "UNION SELECT team_id, channel_id FROM rag_members "
        "EXCEPT SELECT team_id, channel_id FROM rag_channels) AS named"
    )
    op.execute(f"UPDATE rag_channels SET described = (private IS NOT NULL), private = COALESCE(private, {private})")


def _add_users() -> None:
    op.create_table(
        "rag_users",
        *(Column(name, Text, primary_key=True) for name in ("team_id", "user_id")),
        Column("statements", JSON, nullable=False),
        *(Column(name, Text) for name in ("name", "full_name", "email")),
        *(Column(name, Boolean) for name in ("guest", "active")),
        Column("words", Text, nullable=False),
    )
    op.create_index("ix_rag_users_email", "rag_users", ["email"])


def _add_sessions() -> None:
    op.create_table(
        "rag_sessions",
        Column("hash", Text, primary_key=True),
        Column("holder", Text),
        Column("expires_at", BigInteger, nullable=False),
    )


def _index_events_about_access() -> None:
    types = ["user.updated", *(f"channel.{each}" for each in ("created", "updated", "deleted"))]
    types += ["channel.member.added", "channel.member.removed"]
    chosen = text(f"event_type IN {(*types, *(f'chat.{each}' for each in types))}")
    op.create_index("ix_rag_events_access", "rag_events", ["receipt"], sqlite_where=chosen, postgresql_where=chosen)


def _halve_vectors() -> None:
    vectors = table("rag_vectors", column("text_hash"), column("model"), column("vector", LargeBinary))
    key, connection, after = tuple_(vectors.c.text_hash, vectors.c.model), op.get_bind(), ("", "")
    page = select(vectors).order_by(*key.clauses).limit(2000)
    halving = vectors.update().where(key == tuple_(bindparam("of"), bindparam("by"))).values(vector=bindparam("half"))
    while rows := connection.execute(page.where(key > after)).all():
        halves = [
            {"of": text_hash, "by": model, "half": np.frombuffer(vector, "<f4").astype("<f2").tobytes()}
            for text_hash, model, vector in rows
        ]
        connection.execute(halving, halves)
        after = rows[-1].text_hash, rows[-1].model


def _bound_segments() -> None:
    for name, end in (("first_receipt", "min"), ("last_receipt", "max")):
        op.add_column("rag_segments", Column(name, BigInteger))
        op.execute(f"UPDATE rag_segments SET {name} = (SELECT {end}(receipt) FROM rag_events WHERE segment = path)")
    op.drop_index("ix_rag_events_segment")


def _pack_hashes() -> None:
    """SQLite keeps bytes in a column of any type."""
    columns = {
        "documents": ["id"],
        "events": ["document", "digest"],
        "versions": ["document", "digest", "parent"],
        "rejections": ["document", "digest"],
        "named_files": ["document", "file"],
        "cuts": ["document", "basis", "chunker"],
        "passages": ["document", "text_hash"],
        "vectors": ["text_hash", "model"],
        **{name: ["document"] for name in ("dismissals", "work", "erasing", "outbox")},
    }
    op.get_bind().connection.create_function("packed", 1, packed)
    for name, hashes in columns.items():
        op.execute(f"UPDATE rag_{name} SET {', '.join(f'{each} = packed({each})' for each in hashes)}")


def upgrade() -> None:
    _halve_vectors()
    _index_events_about_access()
    op.add_column("rag_tokens", Column("name", Text))
    _add_sessions()
    op.create_index("ix_rag_documents_time", "rag_documents", ["team_id", "turn"])
    _add_users()
    _give_every_channel_a_row()
    _add_tallies()
    _bound_segments()
    if op.get_bind().dialect.name == "sqlite":
        _pack_hashes()
