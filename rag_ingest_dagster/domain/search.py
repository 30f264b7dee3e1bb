"""What a search may match."""

from dataclasses import dataclass
from datetime import datetime

from rag_ingest_dagster.domain.visibility import PUBLIC


@dataclass(frozen=True)
class SearchFilter:
    """All given conditions must hold; a tuple is met by any one of its values. No visibility matches nothing."""

    team_id: str
    visibilities: tuple[str, ...] = (PUBLIC,)
    project_id: str | None = None
    channel_id: str | None = None
    source_types: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    collection: str | None = None
    owner_type: str | None = None
    owner_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    document_ids: tuple[str, ...] = ()
    """Values of `DocumentKey.id`."""
