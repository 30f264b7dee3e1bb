"""The graph operations in Ladybug's Cypher. Only the schema's own names are ever put into a query's text."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import ladybug

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.graph import Label, Relation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.graph.protocol import PAGE_SIZE
from rag_ingest_dagster.stores.graph.schema import (
    FORMAT,
    ID_PROPERTIES,
    KINDS,
    NEIGHBOURS,
    Address,
    Link,
    StoredEdge,
    StoredNode,
    check_format,
    edge_pattern,
    property_names,
    table_ends,
)
from rag_ingest_dagster.stores.graph.transaction import Transaction

# Following edges from a list of keys scans the whole table. A query for one key costs the scan of this many rows.
ROWS_PER_LOOKUP = 600
# A scan that compares rows' offsets reads no string, so that query costs the scan of more of them.
_OFFSETS_PER_LOOKUP = 3000


def _columns(label: Label) -> str:
    return ", ".join(f"n.{name}" for name in property_names(label))


def _visible(node: str, visibilities: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    if visibilities is None:
        return f"{node}.visibility IS NOT NULL", {}
    return f"{node}.visibility IN $visibilities", {"visibilities": list(visibilities)}


def _by_label(addresses: Iterable[Address]) -> dict[Label, list[str]]:
    keys = defaultdict(list)
    for label, key in addresses:
        keys[label].append(key)
    return keys


class LadybugTransaction(Transaction):
    """A handle is the node's address."""

    def __init__(self, connection: ladybug.Connection, installation_id: str) -> None:
        self._connection = connection
        self._installation_id = installation_id

    def run(self, query: str, **parameters: Any) -> list[Any]:
        result: Any = self._connection.execute(query, parameters)
        with closing(result):
            return result.get_all()

    def check_marker(self, path: Path) -> None:
        """Also makes a new file's tables, and those that an older format lacks."""
        tables = {name for (name,) in self.run("CALL show_tables() RETURN name")}
        markers = self.run("MATCH (m:RagInstallation) RETURN m.id, m.format") if tables else []
        for installation_id, version in markers:
            check_format(version)
            if installation_id != self._installation_id:
                raise SetupError(
                    f"the graph at {path} belongs to another installation; use that one's lake, or another RAG_HOME"
                )
        if not tables.issuperset([*ID_PROPERTIES, *NEIGHBOURS]):
            self._add_tables(tables)

    def _add_tables(self, present: Collection[str]) -> None:
        self.run("BEGIN TRANSACTION")
        for label in (each for each in ID_PROPERTIES if each not in present):
            columns = ", ".join(f"{name} STRING" for name in property_names(label))
            self.run(f"CREATE NODE TABLE `{label}` ({columns}, PRIMARY KEY (rag_key))")
        self.run("ALTER TABLE Channel ADD IF NOT EXISTS name STRING")
        for relation in (each for each in NEIGHBOURS if each not in present):
            ends = ", ".join(f"FROM `{start}` TO `{end}`" for start, end in table_ends(relation))
            self.run(f"CREATE REL TABLE {relation} ({ends})")
        if not present:
            self.run("CREATE NODE TABLE RagInstallation (id STRING PRIMARY KEY, format INT64)")
            self.run("CREATE (:RagInstallation {id: $id})", id=self._installation_id)
        self.run(f"MATCH (m:RagInstallation) SET m.format = {FORMAT}")
        self.run("COMMIT")

    def page(self, labels: Sequence[Label], team_id: str | None, after: Address | None) -> list[Address]:
        """The next addresses in their order, given sorted labels."""
        found: list[Address] = []
        for label in labels:
            if len(found) == PAGE_SIZE or (after and label < after.label):
                continue
            conditions = {"after": "n.rag_key > $after", "team": "n.team_id = $team"}
            values = {"after": after.key if after and label == after.label else None, "team": team_id}
            given = {name: value for name, value in values.items() if value is not None}
            where = " AND ".join(conditions[name] for name in given) or "true"
            query = f"MATCH (n:`{label}`) WHERE {where} RETURN n.rag_key ORDER BY n.rag_key LIMIT "
            found += [Address(label, key) for (key,) in self.run(query + str(PAGE_SIZE - len(found)), **given)]
        return found

    def _node(self, label: Label, row: list[Any]) -> StoredNode:
        properties = {name: value for name, value in zip(property_names(label), row, strict=True) if value is not None}
        return StoredNode(Address(label, row[0]), label, properties, self._installation_id)

    def find(self, addresses: Collection[Address]) -> dict[Address, StoredNode]:
        return {node.handle: node for node in self.load(addresses)}

    def _size(self, label: Label) -> int:
        return self.run(f"MATCH (n:`{label}`) RETURN count(*)")[0][0]

    def load(self, handles: Collection[Any]) -> list[StoredNode]:
        # In this form each key is looked up in the index, where `WHERE n.rag_key IN $keys` scans the table.
        query = "UNWIND $keys AS key MATCH (n:`{}` {{rag_key: key}}) RETURN {}"
        return [
            self._node(label, row)
            for label, keys in _by_label(handles).items()
            for row in self.run(query.format(label, _columns(label)), keys=keys)
        ]

    def _links(self, label: Label, keys: list[str]) -> Iterator[Link]:
        size = self._size(label)
        for relation, far_labels in NEIGHBOURS.items():
            for far_label in far_labels:
                rest = f"{edge_pattern(relation)}(m:`{far_label}`) RETURN n.rag_key, m.rag_key"
                if len(keys) * ROWS_PER_LOOKUP > size:
                    rows = self.run(f"UNWIND $keys AS key MATCH (n:`{label}` {{rag_key: key}}){rest}", keys=keys)
                else:
                    query = f"MATCH (n:`{label}` {{rag_key: $key}}){rest}"
                    rows = [row for key in keys for row in self.run(query, key=key)]
                yield from (Link(Address(label, near), relation, Address(far_label, far)) for near, far in rows)

    def owned_edges(self, owners: Sequence[StoredNode]) -> list[StoredEdge]:
        nodes = {owner.handle: owner for owner in owners if owner.label in KINDS}
        links = [link for label, keys in _by_label(nodes).items() for link in self._links(label, keys)]
        nodes |= self.find({link.neighbour for link in links} - nodes.keys())
        return [StoredEdge(nodes[owner], relation, nodes[neighbour]) for owner, relation, neighbour in links]

    def unreferenced(self, nodes: Sequence[StoredNode]) -> list[StoredNode]:
        def referenced(label: Label, key: str) -> bool:
            return any(
                self.run(f"MATCH (:`{label}` {{rag_key: $key}}){arrow}() RETURN 1 LIMIT 1", key=key)
                for arrow in ("-[]->", "<-[]-")
            )

        return [node for node in nodes if not referenced(*node.handle)]

    def owners(
        self, neighbour: StoredNode, relation: Relation, visibilities: Sequence[str] | None, limit: int
    ) -> list[StoredNode]:
        (far_label, key), (visible, values) = neighbour.handle, _visible("n", visibilities)
        found = [
            Address(label, owner)
            for label in KINDS
            for (owner,) in self.run(
                f"MATCH (n:`{label}`){edge_pattern(relation)}(:`{far_label}` {{rag_key: $key}}) "
                f"WHERE {visible} RETURN n.rag_key LIMIT {limit:d}",
                key=key,
                **values,
            )
        ]
        return self.load(found[:limit])

    def few_owners(self, spokes: Sequence[tuple[Relation, StoredNode]], most: int) -> list[list[DocumentKey] | None]:
        def owners(relation: Relation, far_label: Label, key: str) -> list[DocumentKey] | None:
            rest = f"{edge_pattern(relation)}(:`{far_label}` {{rag_key: $key}})"
            # This reads no node, and stops at the limit.
            labels = [label for (label,) in self.run(f"MATCH (n){rest} RETURN label(n) LIMIT {most + 1:d}", key=key)]
            if len(labels) > most:
                return None
            return [
                DocumentKey(team_id, KINDS[label], source_id)
                for label in KINDS.keys() & set(labels)
                for team_id, source_id in self.run(
                    f"MATCH (n:`{label}`){rest} RETURN n.team_id, n.{ID_PROPERTIES[label]}", key=key
                )
                if team_id and source_id
            ]

        groups = defaultdict(list)
        for relation, node in spokes:
            groups[relation, node.handle.label].append(node.handle.key)
        found = {}
        for (relation, label), keys in groups.items():
            if len(keys) > 1 and len(keys) * _OFFSETS_PER_LOOKUP > self._size(label):
                found[relation, label] = self._few_owners_at_once(relation, label, keys, most)
            else:
                found[relation, label] = {key: owners(relation, label, key) for key in keys}
        return [found[relation, node.handle.label][node.handle.key] for relation, node in spokes]

    def _few_owners_at_once(
        self, relation: Relation, far_label: Label, keys: list[str], most: int
    ) -> dict[str, list[DocumentKey] | None]:
        query = f"UNWIND $keys AS key MATCH (m:`{far_label}` {{rag_key: key}}) RETURN offset(id(m)), key"
        at = dict(self.run(query, keys=keys))
        found: dict[str, Any] = {key: [] for key in keys}
        rest = f"{edge_pattern(relation)}(m:`{far_label}`) WHERE offset(id(m)) IN $offsets RETURN offset(id(m))"
        counts = dict(self.run(f"MATCH (n){rest}, count(*)", offsets=list(at)))
        found |= {at[offset]: None for offset, count in counts.items() if count > most}
        few = [offset for offset, count in counts.items() if count <= most]
        for label in KINDS if few else ():
            query = f"MATCH (n:`{label}`){rest}, n.team_id, n.{ID_PROPERTIES[label]}"
            for offset, team_id, source_id in self.run(query, offsets=few):
                if team_id and source_id:
                    found[at[offset]].append(DocumentKey(team_id, KINDS[label], source_id))
        return found

    def entities(self, team_id: str, part: str, visibilities: Sequence[str] | None, limit: int) -> list[str]:
        condition, values = _visible("m", visibilities)
        # To Ladybug no string contains the empty one.
        if part:
            condition, values = f"{condition} AND n.name CONTAINS $part", values | {"part": part}
        query = (
            f"MATCH (m)-[:REFERS_TO|ABOUT]->(n:Entity) WHERE n.team_id = $team AND {condition} "
            f"RETURN n.name AS name, count(*) AS edges ORDER BY edges DESC, name LIMIT {limit:d}"
        )
        return [name for name, _ in self.run(query, team=team_id, **values)]

    def lock(self, handles: Collection[Any]) -> None:
        """The file has one writer at a time."""

    def create(self, nodes: Mapping[Address, dict[str, str]]) -> dict[Address, Any]:
        # MERGE scans the table, and COPY bypasses the log, so a kill would lose its rows and keep the other changes.
        tables = defaultdict(list)
        for (label, _), properties in nodes.items():
            tables[label, tuple(properties)].append(list(properties.values()))
        for (label, names), rows in tables.items():
            values = ", ".join(f"{name}: row[{place}]" for place, name in enumerate(names, 1))
            self.run(f"UNWIND $rows AS row CREATE (:`{label}` {{{values}}})", rows=rows)
        return {address: address for address in nodes}

    def replace(self, nodes: Sequence[tuple[Any, Address, dict[str, str]]]) -> None:
        # A channel that goes private gives thousands of nodes the same one change, and that takes one query.
        alike = defaultdict(list)
        stored = self.find([address for _, address, _ in nodes])
        for _, address, properties in nodes:
            old = stored[address].properties
            names = (name for name in property_names(address.label) if properties.get(name) != old.get(name))
            alike[address.label, tuple((name, properties.get(name)) for name in names)].append(address.key)
        for (label, changes), keys in alike.items():
            if sets := ", ".join(f"n.{name} = {'NULL' if value is None else f'${name}'}" for name, value in changes):
                values = {name: value for name, value in changes if value is not None}
                self.run(f"UNWIND $keys AS key MATCH (n:`{label}` {{rag_key: key}}) SET {sets}", keys=keys, **values)

    def link(self, links: Collection[Link]) -> None:
        tables = defaultdict(list)
        for owner, relation, neighbour in links:
            tables[owner.label, relation, neighbour.label].append(f"{owner.key} {neighbour.key}")
        for (label, relation, far_label), rows in tables.items():
            # As one text, since the driver looks at each item of a list in Python. Keys are hexadecimal.
            self.run(
                "UNWIND string_split($rows, ',') AS row WITH string_split(row, ' ') AS pair "
                f"WITH pair[1] AS near, pair[2] AS far MATCH (n:`{label}` {{rag_key: near}}) "
                f"WITH n, far MATCH (m:`{far_label}` {{rag_key: far}}) CREATE (n){edge_pattern(relation)}(m)",
                rows=",".join(rows),
            )

    def unlink(self, links: Collection[Link]) -> None:
        for owner, relation, neighbour in links:
            self.run(
                f"MATCH (:`{owner.label}` {{rag_key: $near}}){edge_pattern(relation)}"
                f"(:`{neighbour.label}` {{rag_key: $far}}) DELETE e",
                near=owner.key,
                far=neighbour.key,
            )

    def drop(self, nodes: Sequence[StoredNode]) -> None:
        self.delete(nodes)

    def delete(self, nodes: Sequence[StoredNode]) -> None:
        for label, key in (node.handle for node in nodes):
            self.run(f"MATCH (n:`{label}` {{rag_key: $key}}) DETACH DELETE n", key=key)
