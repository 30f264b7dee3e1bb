"""Finding the files that were not read, by the reason."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import false, func, or_, select

from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.documents import with_outcome
from rag_ingest_dagster.stores.ledger.schema import documents


def skip_details(database: Database, reason: str) -> list[str]:
    chosen = with_outcome(Status.SKIPPED), documents.c.reason == reason, documents.c.detail.is_not(None)
    return database.values(select(documents.c.detail).where(*chosen).distinct())


def skipped_with(details: Sequence[str]) -> Any:
    return with_outcome(Status.SKIPPED) & documents.c.listed & documents.c.detail.in_(details)


def failed_with(opening: str) -> Any:
    return with_outcome(Status.FAILED) & documents.c.listed & documents.c.reason.startswith(opening, autoescape=True)


def file_ending_in(endings: Sequence[str]) -> Any:
    key = func.lower(documents.c.state["media", "key"].as_string())
    return or_(false(), *(key.endswith(ending, autoescape=True) for ending in endings))
