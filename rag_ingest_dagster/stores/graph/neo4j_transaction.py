"""The graph operations in Neo4j's Cypher. Only the schema's own names are ever put into a query's text."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import neo4j

from rag_ingest_dagster.domain.graph import Label, Relation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.graph.schema import (
    ID_PROPERTIES,
    NEIGHBOURS,
    OUTGOING,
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
_VISIBLE = "m.visibility IN coalesce($visibilities, [m.visibility])"
_OURS = "{rag_installation: $installation}"


def spellings_of(session: neo4j.Session) -> dict[Label, str]:
    """Under a user's constraint on `User`, our nodes could clash with theirs, so ours are `RagUser` instead."""
    spellings: dict[Label, str] = {label: label for label in ID_PROPERTIES}
    query = "SHOW CONSTRAINTS YIELD entityType, type, labelsOrTypes, properties"
    for entity, kind, (label,), properties in session.run(query).values():
        constrained = entity == "NODE" and label in spellings
        if constrained and ("UNIQUENESS" not in kind or set(properties) <= set(property_names(label))):
            spellings[label] = f"Rag{label}"
    return spellings


class CollisionError(Exception):
    """A node that this transaction had read is gone."""


class Neo4jTransaction(Transaction):
    """A handle is an element id, which tells a node from its copies.

    Neo4j itself refuses a second node with one key, and the deletion of a node that has gained an edge.
    """

    def __init__(self, transaction: neo4j.Transaction, installation_id: str, spellings: Mapping[Label, str]) -> None:
        self._transaction = transaction
        self._installation_id = installation_id
        self._spellings = spellings

    def run(self, query: str, **parameters: Any) -> list[Any]:
        return self._transaction.run(query, parameters, installation=self._installation_id).values()

    def _for_nodes(self, nodes: Sequence[StoredNode], rest: str, **parameters: Any) -> list[Any]:
        return self.run(f"{_EACH_NODE} {rest}", handles=[node.handle for node in nodes], **parameters) if nodes else []

    def _node(self, node: neo4j.graph.Node) -> StoredNode:
        labels = [_LABELS[name] for name in node.labels if name in _LABELS]
        label = labels[0] if len(labels) == 1 and "RagIngest" in node.labels else None
        return StoredNode(node.element_id, label, dict(node), self._installation_id)

    def find(self, addresses: Collection[Address]) -> dict[Address, StoredNode]:
        by_key = {address.key: address for address in addresses}
        rows = self.run("UNWIND $keys AS key MATCH (n:RagIngest {rag_key: key}) RETURN n", keys=list(by_key))
        # One that another writer deletes just as it is read comes without its properties.
        return {by_key[key]: self._node(node) for (node,) in rows if (key := node.get("rag_key"))}

    def load(self, handles: Collection[Any]) -> list[StoredNode]:
        query = f"{_EACH_NODE} AND n.rag_installation = $installation RETURN n"
        return [self._node(node) for (node,) in self.run(query, handles=list(handles))] if handles else []

    def owned_edges(self, owners: Sequence[StoredNode]) -> list[StoredEdge]:
        if not owners:
            return []
        by_handle = {owner.handle: owner for owner in owners}
        each_relation = " UNION ALL ".join(
            f"{_EACH_NODE} MATCH (n){edge_pattern(relation, _OURS)}(m) RETURN handle, e, m" for relation in NEIGHBOURS
        )
        query = f"CALL {{ {each_relation} }} RETURN m, collect([handle, type(e), size(keys(e)) > 1])"
        neighbours = [(self._node(far), edges) for far, edges in self.run(query, handles=list(by_handle))]
        return [
            StoredEdge(by_handle[handle], relation, neighbour, altered)
            for neighbour, edges in neighbours
            for handle, relation, altered in edges
        ]

    def unreferenced(self, nodes: Sequence[StoredNode]) -> list[StoredNode]:
        alone = {handle for (handle,) in self._for_nodes(nodes, "AND NOT EXISTS { (n)--() } RETURN handle")}
        return [node for node in nodes if node.handle in alone]

    def owners(
        self, neighbour: StoredNode, relation: Relation, visibilities: Sequence[str] | None, limit: int
    ) -> list[StoredNode]:
        rest = f"MATCH (m){edge_pattern(relation, _OURS)}(n) WHERE {_VISIBLE} RETURN m LIMIT $limit"
        rows = self._for_nodes([neighbour], rest, visibilities=visibilities and list(visibilities), limit=limit)
        return [self._node(node) for (node,) in rows]

    def few_owners(self, spokes: Sequence[tuple[Relation, StoredNode]], most: int) -> list[list[DocumentKey] | None]:
        handles = {relation: [node.handle for each, node in spokes if each == relation] for relation in NEIGHBOURS}
        query = " UNION ALL ".join(
            f"UNWIND $handles.{relation} AS handle MATCH (n) WHERE elementId(n) = handle "
            f"WITH n, handle WHERE COUNT {{ (){edge_pattern(relation, name='')}(n) }} <= $most "
            f"RETURN handle, '{relation}' AS relation, [(m){edge_pattern(relation, _OURS)}(n) | m] AS owners"
            for relation in NEIGHBOURS
        )
        found = {
            (relation, handle): [key for owner in owners if (key := self._node(owner).document)]
            for handle, relation, owners in (self.run(query, handles=handles, most=most) if spokes else ())
        }
        return [found.get((relation, node.handle)) for relation, node in spokes]

    def entities(self, team_id: str, part: str, visibilities: Sequence[str] | None, limit: int) -> list[str]:
        query = (
            "MATCH (n:RagIngest&(Entity|RagEntity) {team_id: $team}) WHERE n.name CONTAINS $part "
            f"MATCH (m)-[:REFERS_TO|ABOUT {_OURS}]->(n) WHERE {_VISIBLE} "
            "RETURN n.name AS name, count(*) AS edges ORDER BY edges DESC, name LIMIT $limit"
        )
        rows = self.run(query, team=team_id, part=part, visibilities=visibilities and list(visibilities), limit=limit)
        return [name for name, _ in rows]

    def lock(self, handles: Collection[Any]) -> None:
        # Setting a property locks a node until the transaction ends. One order for all writers spares them deadlocks.
        if handles:
            self.run(f"{_EACH_NODE} SET n.rag_lock = true REMOVE n.rag_lock", handles=sorted(handles))

    def create(self, nodes: Mapping[Address, dict[str, str]]) -> dict[Address, Any]:
        if not nodes:
            return {}
        rows: dict[Label, list[dict[str, str]]] = {label: [] for label in ID_PROPERTIES}
        # A new key is locked in the constraint's index, so these too go in one order.
        for address in sorted(nodes):
            rows[address.label].append(nodes[address])
        query = " UNION ALL ".join(
            f"UNWIND $rows.{label} AS row CREATE (n:RagIngest:{spelling}) SET n = row "
            "RETURN collect([row.rag_key, elementId(n)]) AS made"
            for label, spelling in self._spellings.items()
        )
        handles = {key: handle for (made,) in self.run(query, rows=rows) for key, handle in made}
        return {address: handles[address.key] for address in nodes}

    def replace(self, nodes: Sequence[tuple[Any, Address, dict[str, str]]]) -> None:
        rows = defaultdict(list)
        for handle, address, properties in nodes:
            rows[address.label].append([handle, properties])
        for label, batch in rows.items():
            ((replaced,),) = self.run(
                f"UNWIND $rows AS row MATCH (n) WHERE elementId(n) = row[0] REMOVE n:{':'.join(_LABELS)} "
                f"SET n = row[1] SET n:{self._spellings[label]} RETURN count(*)",
                rows=batch,
            )
            if replaced < len(batch):
                raise CollisionError

    def _for_links(self, links: Collection[Link], action: Callable[[Relation], str]) -> int:
        """The action sees the owner `n` and the handle `far`. Returns the number of edges that it acted on."""
        if not links:
            return 0
        rows: dict[Relation, list[list[str]]] = {relation: [] for relation in NEIGHBOURS}
        for owner, relation, neighbour in sorted(links):
            rows[relation].append([owner, neighbour])
        query = " UNION ALL ".join(
            f"UNWIND $rows.{relation} AS row MATCH (n) WHERE elementId(n) = row[0] WITH n, row[1] AS far "
            f"{action(relation)} RETURN count(*) AS edges"
            for relation in NEIGHBOURS
        )
        return sum(edges for (edges,) in self.run(query, rows=rows))

    def link(self, links: Collection[Link]) -> None:
        def creating(relation: Relation) -> str:
            return f"MATCH (m) WHERE elementId(m) = far CREATE (n){edge_pattern(relation, _OURS)}(m)"

        if self._for_links(links, creating) < len(links):
            raise CollisionError

    def unlink(self, links: Collection[Link]) -> None:
        def deleting(relation: Relation) -> str:
            # Given the far node by name, the planner would start there, and go through all of a team's edges.
            end = "endNode" if relation in OUTGOING else "startNode"
            return f"MATCH (n){edge_pattern(relation, _OURS)}() WHERE elementId({end}(e)) = far DELETE e"

        self._for_links(links, deleting)

    def drop(self, nodes: Sequence[StoredNode]) -> None:
        self._for_nodes(nodes, "DELETE n")

    def delete(self, nodes: Sequence[StoredNode]) -> None:
        self._for_nodes(nodes, f"MATCH (n)-[e {_OURS}]-() DELETE e")
        # Never DETACH: if a user adds an edge at this moment, the transaction must fail rather than delete it.
        self._for_nodes(nodes, "AND NOT EXISTS { (n)--() } DELETE n")
        # A name is a Topic's or an Entity's id, but only said of a Channel.
        unnamed = "SET n.name = CASE WHEN n.channel_id IS NULL THEN n.name END"
        self._for_nodes(nodes, f"{unnamed} REMOVE n:RagIngest, n.rag_key, n.rag_installation, n.visibility, n.title")

    def delete_edges(self, handles: Sequence[str]) -> None:
        query = f"UNWIND $handles AS handle MATCH ()-[e {_OURS}]->() WHERE elementId(e) = handle DELETE e"
        self.run(query, handles=list(handles))
