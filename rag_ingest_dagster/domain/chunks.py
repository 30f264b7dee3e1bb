"""The unit of search."""

from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any

from rag_ingest_dagster.domain.ids import DocumentKey, Kind
from rag_ingest_dagster.domain.labels import Metadata, Provenance, message_id_of
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, PUBLIC

MAX_CITATION_BYTES = 2048


def cut_citation(value: str | None) -> str | None:
    """Titles, URLs and sections only point at a text, so a long one is cut and never refused."""
    return value.encode()[:MAX_CITATION_BYTES].decode(errors="ignore") if value else None


@dataclass(frozen=True, kw_only=True)
class IngestChunk(Provenance):
    chunk_id: str
    kind: Kind
    team_id: str
    source_type: str
    source_id: str
    chunk_index: int
    source_ref: str
    text: str
    created_at: datetime
    sent_at: datetime | None = None
    """The time of the document's first version."""
    metadata: Metadata = field(default_factory=dict)
    visibility: str = PUBLIC
    title: str | None = None
    url: str | None = None
    section: str | None = None
    page: int | None = None
    tags: list[str] = field(default_factory=list)
    media_id: str | None = None
    owner_type: str | None = None
    owner_id: str | None = None
    collection: str | None = None
    tenant_ref: str | None = None
    artifact: str | None = None
    file_name: str | None = None

    @property
    def key(self) -> DocumentKey:
        return DocumentKey(self.team_id, self.kind, self.source_id)

    @property
    def message_id(self) -> str | None:
        return message_id_of(self.kind, self.source_id, self.metadata)

    def as_stored(self) -> "IngestChunk":
        """What an index may hold of this chunk: of a confidential one, only ids."""
        if self.visibility != CONFIDENTIAL:
            return self
        absent: dict[str, Any] = dict.fromkeys(["title", "url", "section", "author_name", "file_name"])
        return replace(self, **absent, text="", tags=[], metadata={})

    def to_json(self) -> dict[str, Any]:
        values = {column.name: getattr(self, column.name) for column in fields(self)}
        return values | {
            "created_at": self.created_at.isoformat(),
            "sent_at": self.sent_at and self.sent_at.isoformat(),
        }


def said_at(chunk: IngestChunk) -> datetime:
    """When a message was sent, or a document last changed: an edit does not move a message."""
    return (chunk.kind == "message" and chunk.sent_at) or chunk.created_at
