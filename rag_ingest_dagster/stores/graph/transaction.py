"""The few operations that a graph database supplies. Everything else is built on them, once for all back ends."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from rag_ingest_dagster.domain.graph import Relation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.graph.schema import Address, Link, StoredEdge, StoredNode


class Transaction(Protocol):
    """Sees only this installation's edges. A handle is whatever the back end finds one very node by.

    Other writers may be at work on other documents. If one of them has made a node that this one creates, deleted one
    that it changes or links to, or linked to one that it drops, the back end starts the transaction again.
    """

    def find(self, addresses: Collection[Address]) -> dict[Address, StoredNode]: ...

    def load(self, handles: Collection[Any]) -> list[StoredNode]: ...

    def owned_edges(self, owners: Sequence[StoredNode]) -> list[StoredEdge]:
        """A doubled edge is listed twice."""
        ...

    def unreferenced(self, nodes: Sequence[StoredNode]) -> list[StoredNode]:
        """Those that have no edge at all, ours or anyone's."""
        ...

    def owners(
        self, neighbour: StoredNode, relation: Relation, visibilities: Sequence[str] | None, limit: int
    ) -> list[StoredNode]:
        """Documents that have such an edge with the neighbour."""
        ...

    def few_owners(self, spokes: Sequence[tuple[Relation, StoredNode]], most: int) -> list[list[DocumentKey] | None]:
        """For each, the documents that have such an edge. None if there are more than `most`, which are not read."""
        ...

    def entities(self, team_id: str, part: str, visibilities: Sequence[str] | None, limit: int) -> list[str]:
        """The names with that part in them, by how many edges they have from documents of those visibilities."""
        ...

    def lock(self, handles: Collection[Any]) -> None:
        """Waits for the other writers that have locked those nodes. What is read afterwards shows their changes."""
        ...

    def create(self, nodes: Mapping[Address, dict[str, str]]) -> dict[Address, Any]:
        """Returns the new nodes' handles."""
        ...

    def replace(self, nodes: Sequence[tuple[Any, Address, dict[str, str]]]) -> None:
        """Gives each handle's node that label and exactly those properties."""
        ...

    def link(self, links: Collection[Link]) -> None: ...

    def unlink(self, links: Collection[Link]) -> None:
        """Deletes every copy of each."""
        ...

    def drop(self, nodes: Sequence[StoredNode]) -> None:
        """Deletes nodes that have no edges."""
        ...

    def delete(self, nodes: Sequence[StoredNode]) -> None:
        """Deletes the nodes and our edges on them. One that somebody else's edge holds on to is disowned instead."""
        ...
