"""From the second format to the third."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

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


def upgrade() -> None:
    _add_tallies()
