"""The graph's public schema, and how a stored node or edge is told from one that we would have written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.graph import DOCUMENT_LABELS, Edge, Label, Node, Relation
from rag_ingest_dagster.domain.ids import DocumentKey, Kind, fingerprint

FORMAT = 2

ID_PROPERTIES: dict[Label, str] = {
    "MicroDAO": "team_id",
    "Channel": "channel_id",
    "Project": "project_id",
    "User": "user_id",
    "Agent": "agent_id",
    "Message": "message_id",
    "Doc": "doc_id",
    "File": "file_id",
    "Topic": "name",
    "Entity": "name",
    "Link": "target",
}
KINDS: dict[Label, Kind] = {label: kind for kind, label in DOCUMENT_LABELS.items()}

# The labels that may stand at the far end of a document's edge.
NEIGHBOURS: dict[Relation, tuple[Label, ...]] = {
    "BELONGS_TO": ("MicroDAO", "Channel", "Project"),
    "MENTIONS": ("Topic",),
    "AUTHORED": ("User", "Agent"),
    "ATTACHED_TO": ("File",),
    "REFERS_TO": ("Entity",),
    "ABOUT": ("Entity",),
    "REPLIES_TO": ("Message",),
    "LINKS_TO": ("Link",),
    "LOCATED_AT": ("Link",),
}
# These leave the document that owns them; the others point at it.
OUTGOING: tuple[Relation, ...] = tuple(each for each in NEIGHBOURS if each not in ("AUTHORED", "ATTACHED_TO"))


def property_names(label: Label) -> list[str]:
    more = ["visibility", "title"] if label in KINDS else ["name"] if label == "Channel" else []
    return list(dict.fromkeys(["rag_key", "rag_installation", "team_id", ID_PROPERTIES[label], *more]))


def edge_pattern(relation: Relation, properties: str = "", name: str = "e") -> str:
    """Cypher for the edge, with the document that owns it on the left."""
    inner = f"[{name}:{relation} {properties}]"
    return f"-{inner}->" if relation in OUTGOING else f"<-{inner}-"


def table_ends(relation: Relation) -> list[tuple[Label, Label]]:
    """The labels that such an edge may go from, and to."""
    return [(near, far) if relation in OUTGOING else (far, near) for near in KINDS for far in NEIGHBOURS[relation]]


def check_format(found: int) -> None:
    if found > FORMAT:
        raise SetupError(f"The graph has format {found}, and this version reads up to {FORMAT}. Upgrade rag-ingest.")


class Address(NamedTuple):
    """Where a node is looked up: its label and its `rag_key`."""

    label: Label
    key: str


class Identity(NamedTuple):
    installation_id: str
    team_id: str
    node: Node

    @property
    def address(self) -> Address:
        return Address(self.node.label, fingerprint(*self)[:32])

    def properties(
        self, key: str, visibility: str | None = None, title: str | None = None, name: str | None = None
    ) -> dict[str, str]:
        found = {"rag_key": key, "rag_installation": self.installation_id, "team_id": self.team_id}
        found[ID_PROPERTIES[self.node.label]] = self.node.id
        if self.node.label in KINDS and isinstance(visibility, str):
            found["visibility"] = visibility
            if isinstance(title, str):
                found["title"] = title
        if self.node.label == "Channel" and isinstance(name, str):
            found["name"] = name
        return found


@dataclass
class StoredNode:
    """A node as the store holds it, which anyone may have altered."""

    handle: Any
    # None when the node bears no label of the schema, or several.
    label: Label | None
    properties: dict[str, Any]
    installation_id: str

    @cached_property
    def identity(self) -> Identity | None:
        """Who this node is, provided that every property is as we would have written it."""
        if self.label is None:
            return None
        team_id, own_id = self.properties.get("team_id"), self.properties.get(ID_PROPERTIES[self.label])
        if not isinstance(team_id, str) or not isinstance(own_id, str):
            return None
        identity = Identity(self.installation_id, team_id, Node(self.label, own_id))
        title, name = self.properties.get("title"), self.properties.get("name")
        expected = identity.properties(identity.address.key, self.visibility, title, name)
        return identity if expected == self.properties else None

    @property
    def visibility(self) -> str | None:
        return self.properties.get("visibility") if self.label in KINDS else None

    @property
    def document(self) -> DocumentKey | None:
        if self.visibility is None or self.identity is None:
            return None
        return DocumentKey(self.identity.team_id, KINDS[self.identity.node.label], self.identity.node.id)

    def __str__(self) -> str:
        # Names, links and titles come from a document's text, so only the key is shown.
        return f"{self.label or 'unlabelled'} node {self.properties.get('rag_key', 'without a key')}"


class Link(NamedTuple):
    """An edge seen from the document that owns it, with each end given by its store's handle."""

    owner: Any
    relation: Relation
    neighbour: Any


class StoredEdge(NamedTuple):
    owner: StoredNode
    relation: Relation
    neighbour: StoredNode
    altered: bool = False

    @property
    def link(self) -> Link:
        return Link(self.owner.handle, self.relation, self.neighbour.handle)

    @property
    def edge(self) -> Edge | None:
        """The edge, provided that it could be part of its owner's subgraph."""
        near, far = self.owner.identity, self.neighbour.identity
        if self.altered or near is None or far is None or self.owner.visibility is None:
            return None
        if near.team_id != far.team_id or far.node.label not in NEIGHBOURS[self.relation]:
            return None
        if self.relation in OUTGOING:
            return Edge(near.node, self.relation, far.node)
        return Edge(far.node, self.relation, near.node)
