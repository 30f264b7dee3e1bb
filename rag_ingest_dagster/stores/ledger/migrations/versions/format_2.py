"""The second format only adds: no stored value changes its meaning."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Integer, Text, column, table, text

from rag_ingest_dagster.stores.ledger import schema

revision = "2"
down_revision = "1"


def _add_channels_and_people() -> None:
    for new in (schema.named_files, schema.channels, schema.members, schema.access_log):
        new.create(op.get_bind())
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
    schema.dismissals.create(op.get_bind())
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
    schema.damage.create(op.get_bind())
