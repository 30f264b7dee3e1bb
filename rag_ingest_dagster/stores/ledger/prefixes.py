"""A condition on documents: the files that a team has under one folder name."""

from typing import Any

from sqlalchemy import func

from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.stores.ledger.documents import has_work, of_team
from rag_ingest_dagster.stores.ledger.schema import documents


def standing_files(team_id: str, prefix: str) -> Any:
    """A deleted one that waits to be folded counts, since it may be on its way back."""
    # Not by LIKE, which ignores letter case in SQLite.
    under = (documents.c.kind == "media") & (func.substr(documents.c.source_id, 1, len(prefix)) == prefix)
    standing = documents.c.outcome.is_distinct_from(Status.DELETED.value) | has_work([FOLD])
    return of_team(team_id) & under & documents.c.listed & standing
