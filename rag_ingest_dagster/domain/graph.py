"""One document's part of the context graph."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rag_ingest_dagster.domain.ids import DocumentKey, Kind

Label = Literal["MicroDAO", "Channel", "Project", "User", "Agent", "Message", "Doc", "File", "Topic", "Entity", "Link"]
Relation = Literal[
    "BELONGS_TO", "MENTIONS", "AUTHORED", "ATTACHED_TO", "REFERS_TO", "ABOUT", "REPLIES_TO", "LINKS_TO", "LOCATED_AT"
]

DOCUMENT_LABELS: dict[Kind, Label] = {"message": "Message", "doc": "Doc", "media": "File"}


class Node(NamedTuple):
    """Unique within its team."""

    label: Label
    id: str


class Edge(NamedTuple):
    source: Node
    relation: Relation
    target: Node


class Spoke(NamedTuple):
    """An edge without the document that owns it."""

    relation: Relation
    node: Node


@dataclass(frozen=True)
class Subgraph:
    """A document's node and the edges that it owns, each of which has that node at one end.

    AUTHORED and ATTACHED_TO come in, and the others go out. An attached File or an answered Message need not be a
    document itself; its node then has no visibility.
    """

    key: DocumentKey
    visibility: str
    title: str | None
    edges: frozenset[Edge]
    channel_name: str | None = None
    """Every document of a channel writes that node's name."""

    @property
    def channel_id(self) -> str | None:
        return next((edge.target.id for edge in self.edges if edge.target.label == "Channel"), None)

    @property
    def node(self) -> Node:
        return Node(DOCUMENT_LABELS[self.key.kind], self.key.source_id)
