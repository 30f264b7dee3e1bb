"""The graph operations in Neo4j's Cypher. Only the schema's own names are ever put into a query's text."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import neo4j

from rag_ingest_dagster.domain.graph import Label, Relation
from rag_ingest_dagster.stores.graph.schema import (
    ID_PROPERTIES,
    NEIGHBOURS,
    Address,
    Link,
    StoredEdge,
    StoredNode,
    edge_pattern,
    property_names,
)
from rag_ingest_dagster.stores.graph.transaction import Transaction

_LABELS: dict[str, Label] = {name: label for label in ID_PROPERTIES for name in (label, f"Rag{label}")}
_EACH_NODE = "UNWIND $handles AS handle MATCH (n) WHERE elementId(n) = handle"
_EACH_PAIR = "UNWIND $rows AS row MATCH (n) WHERE elementId(n) = row[0] MATCH (m) WHERE elementId(m) = row[1]"
_OURS = "{rag_installation: $installation}"


class Neo4jTransaction(Transaction):
    """A handle is an element id, which tells a node from its copies."""

    def __init__(self, transaction: neo4j.Transaction, installation_id: str) -> None:
        self._transaction = transaction
        self._installation_id = installation_id

    def run(self, query: str, **parameters: Any) -> list[Any]:
        return self._transaction.run(query, parameters, installation=self._installation_id).values()

    def _for_nodes(self, nodes: Sequence[StoredNode], rest: str, **parameters: Any) -> list[Any]:
        return self.run(f"{_EACH_NODE} {rest}", handles=[node.handle for node in nodes], **parameters) if nodes else []

    def _node(self, node: neo4j.graph.Node) -> StoredNode:
        labels = [_LABELS[name] for name in node.labels if name in _LABELS]
        label = labels[0] if len(labels) == 1 and "RagIngest" in node.labels else None
        return StoredNode(node.element_id, label, dict(node), self._installation_id)

    @cached_property
    def _spellings(self) -> dict[Label, str]:
        """Under a user's constraint on `User`, our nodes could clash with theirs, so ours are `RagUser` instead."""
        spellings: dict[Label, str] = {label: label for label in ID_PROPERTIES}
        query = "SHOW CONSTRAINTS YIELD entityType, type, labelsOrTypes, properties"
        for entity, kind, (label,), properties in self.run(query):
            constrained = entity == "NODE" and label in spellings
            if constrained and ("UNIQUENESS" not in kind or set(properties) <= set(property_names(label))):
                spellings[label] = f"Rag{label}"
        return spellings

    def find(self, addresses: Collection[Address]) -> dict[Address, StoredNode]:
        by_key = {address.key: address for address in addresses}
        rows = self.run("UNWIND $keys AS key MATCH (n:RagIngest {rag_key: key}) RETURN n", keys=list(by_key))
        return {by_key[node["rag_key"]]: self._node(node) for (node,) in rows}

    def load(self, handles: Collection[Any]) -> list[StoredNode]:
        query = f"{_EACH_NODE} AND n.rag_installation = $installation RETURN n"
        return [self._node(node) for (node,) in self.run(query, handles=list(handles))] if handles else []

    def owned_edges(self, owners: Sequence[StoredNode]) -> list[StoredEdge]:
        by_handle = {owner.handle: owner for owner in owners}
        neighbours: dict[str, StoredNode] = {}
        return [
            StoredEdge(by_handle[handle], relation, neighbours.setdefault(far.element_id, self._node(far)), altered)
            for relation in NEIGHBOURS
            for handle, far, altered in self._for_nodes(
                owners, f"MATCH (n){edge_pattern(relation, _OURS)}(m) RETURN handle, m, size(keys(e)) > 1"
            )
        ]

    def unreferenced(self, nodes: Sequence[StoredNode]) -> list[StoredNode]:
        alone = {handle for (handle,) in self._for_nodes(nodes, "AND NOT EXISTS { (n)--() } RETURN handle")}
        return [node for node in nodes if node.handle in alone]

    def count_owners(self, neighbour: StoredNode, relation: Relation) -> int:
        # With no filter on the edges, Neo4j answers from the degree that it stores.
        rows = self._for_nodes([neighbour], f"RETURN COUNT {{ (){edge_pattern(relation, name='')}(n) }}")
        return sum(count for (count,) in rows)

    def owners(
        self, neighbour: StoredNode, relation: Relation, visibilities: Sequence[str], limit: int
    ) -> list[StoredNode]:
        rest = f"MATCH (m){edge_pattern(relation, _OURS)}(n) WHERE m.visibility IN $visibilities RETURN m LIMIT $limit"
        rows = self._for_nodes([neighbour], rest, visibilities=list(visibilities), limit=limit)
        return [self._node(node) for (node,) in rows]

    def create(self, nodes: Mapping[Address, dict[str, str]]) -> dict[Address, Any]:
        rows = defaultdict(list)
        for address, properties in nodes.items():
            rows[address.label].append(properties)
        query = "UNWIND $rows AS row CREATE (n:RagIngest:{}) SET n = row RETURN row.rag_key, elementId(n)"
        return {
            Address(label, key): handle
            for label, batch in rows.items()
            for key, handle in self.run(query.format(self._spellings[label]), rows=batch)
        }

    def replace(self, nodes: Sequence[tuple[Any, Address, dict[str, str]]]) -> None:
        rows = defaultdict(list)
        for handle, address, properties in nodes:
            rows[address.label].append([handle, properties])
        for label, batch in rows.items():
            self.run(
                f"UNWIND $rows AS row MATCH (n) WHERE elementId(n) = row[0] REMOVE n:{':'.join(_LABELS)} "
                f"SET n = row[1] SET n:{self._spellings[label]}",
                rows=batch,
            )

    def _for_links(self, links: Collection[Link], action: str) -> None:
        rows = defaultdict(list)
        for owner, relation, neighbour in links:
            rows[relation].append([owner, neighbour])
        for relation, batch in rows.items():
            self.run(f"{_EACH_PAIR} " + action.format(f"(n){edge_pattern(relation, _OURS)}(m)"), rows=batch)

    def link(self, links: Collection[Link]) -> None:
        self._for_links(links, "CREATE {}")

    def unlink(self, links: Collection[Link]) -> None:
        self._for_links(links, "MATCH {} DELETE e")

    def delete(self, nodes: Sequence[StoredNode]) -> None:
        self._for_nodes(nodes, f"MATCH (n)-[e {_OURS}]-() DELETE e")
        # Never DETACH: if a user adds an edge at this moment, the transaction must fail rather than delete it.
        self._for_nodes(nodes, "AND NOT EXISTS { (n)--() } DELETE n")
        self._for_nodes(nodes, "REMOVE n:RagIngest, n.rag_key, n.rag_installation, n.visibility, n.title")

    def delete_edges(self, handles: Sequence[str]) -> None:
        query = f"UNWIND $handles AS handle MATCH ()-[e {_OURS}]->() WHERE elementId(e) = handle DELETE e"
        self.run(query, handles=list(handles))
