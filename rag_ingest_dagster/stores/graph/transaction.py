"""The few operations that a graph database supplies. Everything else is built on them, once for all back ends."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from rag_ingest_dagster.domain.graph import Relation
from rag_ingest_dagster.stores.graph.schema import Address, Link, StoredEdge, StoredNode


class Transaction(Protocol):
    """Sees only this installation's edges. A handle is whatever the back end finds one very node by."""

    def find(self, addresses: Collection[Address]) -> dict[Address, StoredNode]: ...

    def load(self, handles: Collection[Any]) -> list[StoredNode]: ...

    def owned_edges(self, owners: Sequence[StoredNode]) -> list[StoredEdge]:
        """A doubled edge is listed twice."""
        ...

    def unreferenced(self, nodes: Sequence[StoredNode]) -> list[StoredNode]:
        """Those that have no edge at all, ours or anyone's."""
        ...

    def count_owners(self, neighbour: StoredNode, relation: Relation) -> int: ...

    def owners(
        self, neighbour: StoredNode, relation: Relation, visibilities: Sequence[str], limit: int
    ) -> list[StoredNode]:
        """Documents that have such an edge with the neighbour."""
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

    def delete(self, nodes: Sequence[StoredNode]) -> None:
        """Deletes the nodes and our edges on them. One that somebody else's edge holds on to is disowned instead."""
        ...
