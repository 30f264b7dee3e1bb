"""One document's part of the context graph."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rag_ingest_dagster.domain.ids import DocumentKey, Kind

Label = Literal["MicroDAO", "Channel", "Project", "User", "Agent", "Message", "Doc", "File", "Topic"]
Relation = Literal["BELONGS_TO", "MENTIONS", "AUTHORED", "ATTACHED_TO"]

DOCUMENT_LABELS: dict[Kind, Label] = {"message": "Message", "doc": "Doc", "media": "File"}


class Node(NamedTuple):
    """Unique within its team."""

    label: Label
    id: str


class Edge(NamedTuple):
    source: Node
    relation: Relation
    target: Node


@dataclass(frozen=True)
class Subgraph:
    """A document's node and the edges that it owns, each of which has that node at one end.

    Those are BELONGS_TO and MENTIONS going out, and AUTHORED and ATTACHED_TO coming in. An attached File need not be a
    document itself; its node then has no visibility.
    """

    key: DocumentKey
    visibility: str
    title: str | None
    edges: frozenset[Edge]

    @property
    def node(self) -> Node:
        return Node(DOCUMENT_LABELS[self.key.kind], self.key.source_id)
