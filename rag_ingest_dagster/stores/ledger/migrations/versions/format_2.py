"""The second format only adds: no stored value changes its meaning."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Integer, Text, column, table, text

revision = "2"
down_revision = "1"


def _create(name: str, keys: dict[str, Any], given: dict[str, Any], *more: Column[Any]) -> None:
    """Spelt out, and not taken from today's schema, to which later formats add."""
    op.create_table(
        name,
        *(Column(key, kind, primary_key=True, autoincrement=key == "id") for key, kind in keys.items()),
        *(Column(each, kind, nullable=False) for each, kind in given.items()),
        *more,
    )


def _add_channels_and_people() -> None:
    _create("rag_named_files", {"document": Text, "file": Text}, {})
    op.create_index("ix_rag_named_files", "rag_named_files", ["file"])
    _create(
        "rag_channels",
        {"team_id": Text, "channel_id": Text},
        {"statements": JSON, "deleted": Boolean, "ended": Text, "relabelling": Boolean, "erased": Boolean},
        Column("name", Text),
        Column("private", Boolean),
    )
    op.create_index(
        "ix_rag_channels_relabelling",
        "rag_channels",
        ["team_id", "relabelling"],
        sqlite_where=text("relabelling = 1"),
        postgresql_where=text("relabelling"),
    )
    _create("rag_members", {"team_id": Text, "user_id": Text, "channel_id": Text}, {"rank": Text, "present": Boolean})
    _create(
        "rag_access_log",
        {"id": BigInteger().with_variant(Integer, "sqlite")},
        {"time": BigInteger, "actor": Text, "action": Text, "details": JSON},
    )
    for name, kind in (("read_only", Boolean), ("user_id", Text), ("expires_at", BigInteger)):
        op.add_column("rag_tokens", Column(name, kind))
    for name in ("rag_events", "rag_versions", "rag_documents"):
        op.add_column(name, Column("channel_id", Text))
    for name, record in (("rag_versions", "body"), ("rag_documents", "state")):
        rows = table(name, column("channel_id"), column(record, JSON))
        op.execute(rows.update().values(channel_id=rows.c[record]["channel_id"].as_string()))
    given = text("channel_id IS NOT NULL")
    op.create_index(
        "ix_rag_versions_channel_id",
        "rag_versions",
        ["channel_id", "team_id"],
        sqlite_where=given,
        postgresql_where=given,
    )


def upgrade() -> None:
    op.add_column("rag_documents", Column("arrived_at", BigInteger))
    op.add_column("rag_activity", Column("delays", JSON))
    op.add_column("rag_work", Column("team_id", Text, nullable=False, server_default=""))
    op.add_column("rag_work", Column("suspected_at", BigInteger))
    op.add_column("rag_work", Column("company", Integer))
    op.add_column("rag_work", Column("upkeep", Boolean))
    _create("rag_dismissals", {"receipt": BigInteger, "document": Text}, {})
    op.execute(
        "UPDATE rag_work SET crashes = 0, "
        "team_id = COALESCE((SELECT team_id FROM rag_documents WHERE id = rag_work.document), '')"
    )
    op.drop_index("ix_rag_work_target", "rag_work")
    op.create_index("ix_rag_work_turns", "rag_work", ["target", "queue", "team_id", "position"])
    op.add_column("rag_generations", Column("recipe", JSON))
    op.add_column("rag_cuts", Column("chunker", Text))
    op.add_column("rag_passages", Column("header", Text))
    for name in ("conversation", "turn", "answers"):
        op.add_column("rag_documents", Column(name, Text))
    for name in ("conversation", "answers"):
        given = text(f"{name} IS NOT NULL")
        op.create_index(
            f"ix_rag_documents_{name}", "rag_documents", [name, "turn"], sqlite_where=given, postgresql_where=given
        )
    _add_channels_and_people()
    _create(
        "rag_damage",
        {"target": Text, "document": Text},
        {"missing": Integer, "stale": Integer, "orphaned": Integer, "seen_at": BigInteger},
    )
