"""The embedded graph: a Ladybug database in one file, with a table for each label and relation."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ladybug
from filelock import FileLock, Timeout

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.graph import Label, Relation
from rag_ingest_dagster.stores.graph.base import PAGE_SIZE, T, TransactionalGraph
from rag_ingest_dagster.stores.graph.schema import (
    FORMAT,
    ID_PROPERTIES,
    KINDS,
    NEIGHBOURS,
    OUTGOING,
    Address,
    Link,
    StoredEdge,
    StoredNode,
    check_format,
    edge_pattern,
    property_names,
)
from rag_ingest_dagster.stores.graph.transaction import Transaction

LOCK_SECONDS = 120
# Ladybug's defaults are most of the machine's memory, every core, and 8 TiB of address space.
LIMITS: dict[str, Any] = {"buffer_pool_size": 512 << 20, "max_num_threads": 1, "max_db_size": 1 << 38}
# A checkpoint costs more in a large graph, so small writes stay in the log up to this size. Each opening replays it.
LOG_BYTES = 32 << 10
# Following edges from a list of keys scans the whole table. A query for one key costs the scan of this many rows.
ROWS_PER_LOOKUP = 300


class LadybugGraph(TransactionalGraph):
    """Ladybug shuts out even readers, so each transaction opens and closes the file under a lock of our own."""

    def __init__(self, path: Path, installation_id: str) -> None:
        super().__init__(installation_id)
        self._path = path

    def close(self) -> None:
        """Nothing is held between transactions."""

    def _transact(self, work: Callable[["_Transaction"], T], *, write: bool = False) -> T:
        with self._open(self._path) as transaction:
            transaction.check_marker(self._path)
            if not write:
                return work(transaction)
            transaction.run("BEGIN TRANSACTION")
            result = work(transaction)
            transaction.run("COMMIT")
            return result

    def _scan(self, *, documents_only: bool, team_id: str | None = None) -> Iterator[list[Any]]:
        labels, after = sorted(KINDS if documents_only else ID_PROPERTIES), None
        while page := self._transact(partial(_Transaction.page, labels=labels, team_id=team_id, after=after)):
            yield page
            if len(page) < PAGE_SIZE:
                break
            after = page[-1]

    @contextmanager
    def _open(self, path: Path) -> Iterator["_Transaction"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            # A lock object for each use has a descriptor of its own, so it also shuts out our other threads.
            with (
                FileLock(f"{path}.lock").acquire(timeout=LOCK_SECONDS, poll_interval=0.01),
                closing(_open_database(path)) as database,
                closing(ladybug.Connection(database)) as connection,
            ):
                connection.execute("CALL force_checkpoint_on_close=false")
                yield _Transaction(connection, self._installation_id)
        except Timeout:
            raise TransientError(f"Another process has kept the graph at {path} for {LOCK_SECONDS} s.") from None
        except RuntimeError as error:
            raise TransientError(
                f"The graph at {path} cannot be used. Check that the disk has room and that no other program has the "
                "file open. If it is damaged, move it away and run `rag-ingest audit --repair`."
            ) from error


def _open_database(path: Path) -> ladybug.Database:
    if not path.exists():
        # Ladybug refuses to start a new file beside the logs of one that was lost.
        for suffix in ("wal", "wal.checkpoint", "shadow"):
            Path(f"{path}.{suffix}").unlink(missing_ok=True)
    # A writer that is killed leaves half a record at the end of the log, which was never committed.
    return ladybug.Database(path, throw_on_wal_replay_failure=False, checkpoint_threshold=LOG_BYTES, **LIMITS)


def _columns(label: Label) -> str:
    return ", ".join(f"n.{name}" for name in property_names(label))


def _by_label(addresses: Iterable[Address]) -> dict[Label, list[str]]:
    keys = defaultdict(list)
    for label, key in addresses:
        keys[label].append(key)
    return keys


class _Transaction(Transaction):
    """A handle is the node's address."""

    def __init__(self, connection: ladybug.Connection, installation_id: str) -> None:
        self._connection = connection
        self._installation_id = installation_id

    def run(self, query: str, **parameters: Any) -> list[Any]:
        result: Any = self._connection.execute(query, parameters)
        with closing(result):
            return result.get_all()

    def check_marker(self, path: Path) -> None:
        if not self.run("CALL show_tables() RETURN name"):
            self._create_tables()
        for installation_id, version in self.run("MATCH (m:RagInstallation) RETURN m.id, m.format"):
            check_format(version)
            if installation_id != self._installation_id:
                raise SetupError(
                    f"the graph at {path} belongs to another installation; use that one's lake, or another RAG_HOME"
                )

    def _create_tables(self) -> None:
        self.run("BEGIN TRANSACTION")
        for label in ID_PROPERTIES:
            columns = ", ".join(f"{name} STRING" for name in property_names(label))
            self.run(f"CREATE NODE TABLE `{label}` ({columns}, PRIMARY KEY (rag_key))")
        for relation, labels in NEIGHBOURS.items():
            ends = [(near, far) if relation in OUTGOING else (far, near) for near in KINDS for far in labels]
            self.run(f"CREATE REL TABLE {relation} ({', '.join(f'FROM `{a}` TO `{b}`' for a, b in ends)})")
        self.run("CREATE NODE TABLE RagInstallation (id STRING PRIMARY KEY, format INT64)")
        self.run(f"CREATE (:RagInstallation {{id: $id, format: {FORMAT}}})", id=self._installation_id)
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

    def load(self, handles: Collection[Any]) -> list[StoredNode]:
        # In this form each key is looked up in the index, where `WHERE n.rag_key IN $keys` scans the table.
        query = "UNWIND $keys AS key MATCH (n:`{}` {{rag_key: key}}) RETURN {}"
        return [
            self._node(label, row)
            for label, keys in _by_label(handles).items()
            for row in self.run(query.format(label, _columns(label)), keys=keys)
        ]

    def _links(self, label: Label, keys: list[str]) -> Iterator[Link]:
        ((size,),) = self.run(f"MATCH (n:`{label}`) RETURN count(*)")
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

    def count_owners(self, neighbour: StoredNode, relation: Relation) -> int:
        label, key = neighbour.handle
        return self.run(f"MATCH (){edge_pattern(relation)}(:`{label}` {{rag_key: $key}}) RETURN count(*)", key=key)[0][
            0
        ]

    def owners(
        self, neighbour: StoredNode, relation: Relation, visibilities: Sequence[str], limit: int
    ) -> list[StoredNode]:
        far_label, key = neighbour.handle
        found = [
            Address(label, owner)
            for label in KINDS
            for (owner,) in self.run(
                f"MATCH (n:`{label}`){edge_pattern(relation)}(:`{far_label}` {{rag_key: $key}}) "
                f"WHERE n.visibility IN $visibilities RETURN n.rag_key LIMIT {limit:d}",
                key=key,
                visibilities=list(visibilities),
            )
        ]
        return self.load(found[:limit])

    def create(self, nodes: Mapping[Address, dict[str, str]]) -> dict[Address, Any]:
        # MERGE scans the table, and COPY bypasses the log, so a kill would lose its rows and keep the other changes.
        for (label, _), properties in nodes.items():
            self.run(f"CREATE (:`{label}` {{{', '.join(f'{name}: ${name}' for name in properties)}}})", **properties)
        return {address: address for address in nodes}

    def replace(self, nodes: Sequence[tuple[Any, Address, dict[str, str]]]) -> None:
        for _, (label, _), properties in nodes:
            names = property_names(label)[1:]
            changes = ", ".join(f"n.{name} = {f'${name}' if name in properties else 'NULL'}" for name in names)
            self.run(f"MATCH (n:`{label}` {{rag_key: $rag_key}}) SET {changes}", **properties)

    def link(self, links: Collection[Link]) -> None:
        tables = defaultdict(list)
        for owner, relation, neighbour in links:
            tables[owner.label, relation, neighbour.label].append([owner.key, neighbour.key])
        for (label, relation, far_label), rows in tables.items():
            self.run(
                f"UNWIND $rows AS row WITH row[1] AS near, row[2] AS far MATCH (n:`{label}` {{rag_key: near}}) "
                f"WITH n, far MATCH (m:`{far_label}` {{rag_key: far}}) CREATE (n){edge_pattern(relation)}(m)",
                rows=rows,
            )

    def unlink(self, links: Collection[Link]) -> None:
        for owner, relation, neighbour in links:
            self.run(
                f"MATCH (:`{owner.label}` {{rag_key: $near}}){edge_pattern(relation)}"
                f"(:`{neighbour.label}` {{rag_key: $far}}) DELETE e",
                near=owner.key,
                far=neighbour.key,
            )

    def delete(self, nodes: Sequence[StoredNode]) -> None:
        for label, key in (node.handle for node in nodes):
            self.run(f"MATCH (n:`{label}` {{rag_key: $key}}) DETACH DELETE n", key=key)
