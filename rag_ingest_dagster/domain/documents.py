"""A document as the indexes should hold it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from rag_ingest_dagster.domain.chunks import IngestChunk, cut_citation
from rag_ingest_dagster.domain.clock import to_datetime
from rag_ingest_dagster.domain.graph import DOCUMENT_LABELS, Edge, Label, Node, Subgraph
from rag_ingest_dagster.domain.ids import DocumentKey, fingerprint
from rag_ingest_dagster.domain.media import MediaRef
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.domain.versions import record_from_json, record_to_json
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL


class Status(StrEnum):
    PENDING = "Pending"
    PROCESSING = "Processing"
    INDEXED = "Indexed"
    SKIPPED = "Skipped"
    FAILED = "Failed"
    DELETED = "Deleted"


class Stage(StrEnum):
    PREPARING = "Preparing storage"
    EXTRACTING = "Extracting text"
    CHUNKING = "Chunking text"
    PROFILING = "Building profile"
    EMBEDDING = "Generating embeddings"
    WRITING = "Writing vector index"
    READY = "Ready"

    def percent(self, share: float = 0) -> int:
        """How far along a document is that has finished this share of the stage."""
        start, end = _PERCENTS[self]
        return int(start + (end - start) * share)


_PERCENTS = dict(zip(Stage, [(1, 4), (4, 40), (40, 44), (44, 50), (50, 92), (92, 99), (100, 100)], strict=True))


@dataclass(frozen=True, kw_only=True)
class Document:
    """The serving version with its inherited labels. Its text stays in the lake."""

    key: DocumentKey
    # Which event it came from changes nothing in an index.
    digest: str = field(compare=False)
    receipt: int = field(compare=False)
    source_type: str
    created_at: int
    visibility: str
    content: str | None = None
    """Names the text, or is None where there is none to index."""
    channel_id: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    title: str | None = None
    url: str | None = None
    tags: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    attachments: tuple[str, ...] = ()
    media: MediaRef | None = None
    profiles: tuple[str, ...] = ()
    """The recipes of its generated profiles."""

    @property
    def basis(self) -> str | None:
        """Names all that its passages depend on, apart from the generation."""
        return self.content and fingerprint(self.content, self.profiles)

    def chunk(self, index: int, passage: Passage) -> IngestChunk:
        key, media = self.key, self.media
        return IngestChunk(
            chunk_id=key.chunk_id(index),
            kind=key.kind,
            team_id=key.team_id,
            source_type=self.source_type,
            source_id=key.source_id,
            chunk_index=index,
            source_ref=f"{key.source_id}#{index}",
            text=passage.text,
            created_at=to_datetime(self.created_at),
            visibility=self.visibility,
            channel_id=self.channel_id,
            project_id=self.project_id,
            agent_id=self.agent_id,
            user_id=self.user_id,
            title=self.title,
            url=self.url,
            section=cut_citation(passage.section),
            page=passage.page,
            tags=list(self.tags),
            media_id=media.id if media else None,
            owner_type=media.owner_type if media else None,
            owner_id=media.owner_id if media else None,
            collection=media.collection if media else None,
            tenant_ref=key.team_id if media else None,
            artifact=passage.artifact,
        )

    def chunks(self, passages: Sequence[Passage]) -> list[IngestChunk]:
        return [self.chunk(index, passage) for index, passage in enumerate(passages)]

    def subgraph(self) -> Subgraph:
        node = Node(DOCUMENT_LABELS[self.key.kind], self.key.source_id)
        # Topics are words of the text, so they are as confidential as it is.
        readable = self.visibility != CONFIDENTIAL
        places: list[tuple[Label, str | None]] = [
            ("MicroDAO", self.key.team_id),
            ("Channel", self.channel_id),
            ("Project", self.project_id),
        ]
        authors: list[tuple[Label, str | None]] = [("User", self.user_id), ("Agent", self.agent_id)]
        edges = [
            *(Edge(node, "BELONGS_TO", Node(label, name)) for label, name in places if name),
            *(Edge(Node(label, name), "AUTHORED", node) for label, name in authors if name),
            *(Edge(node, "MENTIONS", Node("Topic", topic)) for topic in self.topics if readable),
            *(Edge(Node("File", name), "ATTACHED_TO", node) for name in self.attachments),
        ]
        return Subgraph(self.key, self.visibility, self.title if readable else None, frozenset(edges))

    def to_json(self) -> dict[str, Any]:
        return record_to_json(self)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Document":
        return cls(**record_from_json(values))
