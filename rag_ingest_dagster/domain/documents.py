"""A document as the indexes should hold it."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from rag_ingest_dagster.domain.chunks import IngestChunk, cut_citation
from rag_ingest_dagster.domain.clock import to_datetime
from rag_ingest_dagster.domain.graph import DOCUMENT_LABELS, Edge, Label, Node, Spoke, Subgraph
from rag_ingest_dagster.domain.ids import DocumentKey, fingerprint
from rag_ingest_dagster.domain.labels import Labels, message_id_of
from rag_ingest_dagster.domain.media import MediaRef
from rag_ingest_dagster.domain.names import name_key
from rag_ingest_dagster.domain.records import made
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.domain.versions import Stored
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL

_FILE_NAME = re.compile(r"\w\.[^\W\d]\w{0,4}$")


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
class Document(Labels, Stored):
    """The serving version with its inherited labels. Its text stays in the lake."""

    key: DocumentKey
    # Which event it came from changes nothing in an index.
    digest: str = field(compare=False)
    receipt: int = field(compare=False)
    text_at: tuple[int, int] | None = field(default=None, compare=False)
    """Of a mapped document: the receipt of the event that has its text, and the edition of mappings that reads it."""
    title_only: bool | None = field(default=None, compare=False)
    """Its title stands for the text that it lacks."""
    source_type: str
    created_at: int
    content: str | None = None
    """Names the text, or is None where there is none to index."""
    title: str | None = None
    url: str | None = None
    tags: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """As its text spells them, the most telling first."""
    subjects: tuple[str, ...] = ()
    """The names that it is about, the main one first."""
    links: tuple[str, ...] = ()
    address: str | None = None
    """Its URL, as links are spelt."""
    attachments: tuple[str, ...] = ()
    media: MediaRef | None = None
    profiles: tuple[str, ...] = ()
    """The recipes of its generated profiles."""

    @property
    def sent_at(self) -> int:
        return self.created_at if self.first_at is None else min(self.first_at, self.created_at)

    @property
    def message_id(self) -> str | None:
        """A confidential row has no metadata, by which it would be known for a voice note."""
        metadata = None if self.visibility == CONFIDENTIAL else self.metadata
        return message_id_of(self.key.kind, self.key.source_id, metadata)

    @property
    def header(self) -> str | None:
        """The same at every visibility, so that a narrower label needs no new vector."""
        if message_id_of(self.key.kind, self.key.source_id, self.metadata):
            return self.author_name and f"{self.author_name}:"
        # A file's name is found by keywords. Left out here, a renamed or copied file keeps its vectors.
        if not self.title or (self.media and (self.title == self.media.name or _FILE_NAME.search(self.title))):
            return None
        return " ".join(self.title.split())

    @property
    def basis(self) -> str | None:
        """Names all of the document that its passages depend on."""
        header = [self.header] if self.header else []
        return self.content and fingerprint(self.content, self.profiles, *header)

    def chunk(self, index: int, passage: Passage) -> IngestChunk:
        key, media, provenance = self.key, self.media, self.provenance
        provenance["metadata"] = dict(self.metadata or ())
        return made(
            IngestChunk,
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
            sent_at=to_datetime(self.sent_at),
            **provenance,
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
            file_name=cut_citation(media.name) if media else None,
        )

    def subgraph(self) -> Subgraph:
        node = Node(DOCUMENT_LABELS[self.key.kind], self.key.source_id)
        # Topics, names and links are words of the text, so they are as confidential as it is.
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
            *(Edge(node, *spoke) for spoke in (self._spokes_from_text() if readable else ())),
            *(Edge(Node("File", name), "ATTACHED_TO", node) for name in self.attachments),
        ]
        if self.reply_to and (answered := Node("Message", self.reply_to)) != node:
            edges.append(Edge(node, "REPLIES_TO", answered))
        return Subgraph(self.key, self.visibility, self.title if readable else None, frozenset(edges))

    def _spokes_from_text(self) -> list[Spoke]:
        return [
            *(Spoke("MENTIONS", Node("Topic", topic)) for topic in self.topics),
            *(Spoke("REFERS_TO", Node("Entity", name_key(name))) for name in self.names),
            *(Spoke("ABOUT", Node("Entity", name_key(name))) for name in self.subjects),
            *(Spoke("LINKS_TO", Node("Link", target)) for target in self.links),
            *([Spoke("LOCATED_AT", Node("Link", self.address))] if self.address else []),
        ]

    def to_json(self) -> dict[str, Any]:
        # Who may read it is never left to a default.
        return super().to_json() | {"visibility": self.visibility}
