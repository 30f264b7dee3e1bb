"""What the pipeline and search ask of the graph, built on a back end's transactions."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from more_itertools import chunked

from rag_ingest_dagster.domain.graph import Edge, Node, Spoke, Subgraph
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.graph.schema import Identity, StoredNode
from rag_ingest_dagster.stores.graph.transaction import Transaction
from rag_ingest_dagster.stores.graph.writing import apply, check_storable, identity_of

# Documents in one transaction, and nodes in one page of a scan.
PAGE_SIZE = 2000

T = TypeVar("T")


class GraphStore(ABC):
    """Reads and changes this installation's nodes and edges alone. Raises `TransientError` while the store is away.

    No lock is held while a caller has a page, so it may write between pages.
    """

    def __init__(self, installation_id: str) -> None:
        self._installation_id = installation_id

    @abstractmethod
    def _transact(self, work: Callable[[Transaction], T], *, write: bool = False) -> T:
        """Runs the work atomically. A write that collides with another is run again."""

    @abstractmethod
    def _scan(self, *, documents_only: bool, team_id: str | None = None) -> Iterator[list[Any]]:
        """Pages of our nodes' handles. With `documents_only` it may leave out the nodes that are not documents."""

    @abstractmethod
    def compact(self) -> None:
        """Takes what was deleted out of the store's own files, where the store allows that."""

    @abstractmethod
    def close(self) -> None: ...

    def write(self, subgraphs: Sequence[Subgraph], removed: Sequence[DocumentKey] = ()) -> None:
        """Replaces each document's node and edges as a set, and drops the nodes that nothing refers to any more.

        Raises `TerminalError` only when a document itself is what the store refuses.
        """
        for subgraph in subgraphs:
            check_storable(subgraph)
        changes: dict[DocumentKey, Subgraph | None] = dict.fromkeys(removed)
        changes |= {subgraph.key: subgraph for subgraph in subgraphs}
        for page in chunked(changes.items(), PAGE_SIZE):
            self._transact(partial(apply, installation_id=self._installation_id, changes=dict(page)), write=True)

    def read(self, keys: Sequence[DocumentKey]) -> dict[DocumentKey, Subgraph]:
        """What the store really holds of those documents. An altered node counts as absent, as do the edges to it."""

        def read_page(page: list[DocumentKey], transaction: Transaction) -> list[Subgraph]:
            return _subgraphs(transaction, self._find(transaction, page))

        pages = (self._transact(partial(read_page, page)) for page in chunked(keys, PAGE_SIZE))
        return {subgraph.key: subgraph for page in pages for subgraph in page}

    def documents(self, team_id: str | None = None) -> Iterator[list[DocumentKey]]:
        """Every document's key, in pages."""
        for handles in self._scan(documents_only=True, team_id=team_id):
            if keys := self._transact(partial(_on_page, _keys, handles)):
                yield keys

    def edges(self, team_id: str) -> Iterator[Edge]:
        for handles in self._scan(documents_only=True, team_id=team_id):
            for subgraph in self._transact(partial(_on_page, _subgraphs, handles)):
                yield from sorted(subgraph.edges)

    def strays(self, *, remove: bool = False) -> Iterator[str]:
        """Describes our nodes and edges that no document's subgraph accounts for."""
        # Removing a bad node or edge can leave its neighbours unreferenced, so those are looked for afterwards.
        for check in (_damaged, _unreferenced):
            for handles in self._scan(documents_only=False):
                work = partial(_on_page, partial(check, remove=remove), handles, lock=remove)
                yield from self._transact(work, write=remove)

    def sharing(self, team_id: str, spokes: Collection[Spoke], most: int) -> dict[Spoke, list[DocumentKey] | None]:
        """The documents, of any visibility, that have each spoke. None where more than `most` do, at no more cost."""

        def work(transaction: Transaction) -> dict[Spoke, list[DocumentKey] | None]:
            nodes = self._nodes(transaction, team_id, {spoke.node for spoke in spokes})
            known = [spoke for spoke in spokes if spoke.node in nodes]
            owners = transaction.few_owners([(relation, nodes[node]) for relation, node in known], most)
            ours = (keys and sorted({key for key in keys if key.team_id == team_id}) for keys in owners)
            return {spoke: [] for spoke in spokes} | dict(zip(known, ours, strict=True))

        return self._transact(work) if spokes else {}

    def some_with(
        self, team_id: str, spoke: Spoke, visibilities: Sequence[str] | None, limit: int
    ) -> list[DocumentKey]:
        """Any `limit` of the documents of those visibilities (None is every one) that have the spoke."""

        def work(transaction: Transaction) -> list[DocumentKey]:
            node = self._nodes(transaction, team_id, [spoke.node]).get(spoke.node)
            owners = transaction.owners(node, spoke.relation, visibilities, limit) if node else []
            return sorted(key for key in _keys(transaction, owners) if key.team_id == team_id)

        return self._transact(work) if visibilities is None or visibilities else []

    def entities(self, team_id: str, part: str, visibilities: Sequence[str] | None, limit: int) -> list[str]:
        """The names with that part in them that documents of those visibilities have, the commonest first."""
        if visibilities is not None and not visibilities:
            return []
        return self._transact(lambda each: each.entities(team_id, part, visibilities, limit))

    def _nodes(self, transaction: Transaction, team_id: str, nodes: Collection[Node]) -> dict[Node, StoredNode]:
        wanted = {Identity(self._installation_id, team_id, node).address: node for node in nodes}
        return {wanted[address]: stored for address, stored in transaction.find(wanted).items()}

    def ping(self) -> None:
        self._transact(lambda transaction: None)

    def _find(self, transaction: Transaction, keys: Sequence[DocumentKey]) -> list[StoredNode]:
        found = transaction.find({identity_of(self._installation_id, key).address for key in keys})
        return [node for node in found.values() if node.document]


def _on_page(
    work: Callable[[Transaction, list[StoredNode]], T],
    handles: list[Any],
    transaction: Transaction,
    *,
    lock: bool = False,
) -> T:
    if lock:
        transaction.lock(handles)
    return work(transaction, transaction.load(handles))


def _keys(transaction: Transaction, nodes: list[StoredNode]) -> list[DocumentKey]:
    return [key for node in nodes if (key := node.document)]


def _subgraphs(transaction: Transaction, nodes: list[StoredNode]) -> list[Subgraph]:
    edges, channel_names = defaultdict(set), {}
    for stored in transaction.owned_edges(nodes):
        if edge := stored.edge:
            edges[stored.owner.handle].add(edge)
            if stored.neighbour.label == "Channel":
                channel_names[stored.owner.handle] = stored.neighbour.properties.get("name")
    return [
        Subgraph(
            key,
            node.properties["visibility"],
            node.properties.get("title"),
            frozenset(edges[node.handle]),
            channel_names.get(node.handle),
        )
        for node in nodes
        if (key := node.document)
    ]


def _damaged(transaction: Transaction, nodes: list[StoredNode], *, remove: bool) -> list[str]:
    altered = [node for node in nodes if not node.identity]
    edges = transaction.owned_edges([node for node in nodes if node.identity])
    sound = Counter(edge.link for edge in edges if edge.edge)
    surplus = {edge.link: edge for edge in edges if not edge.edge or sound[edge.link] > 1}
    if remove:
        transaction.unlink(surplus)
        transaction.link(surplus.keys() & sound.keys())
        transaction.delete(altered)
    return [f"{node} is not as it was written" for node in altered] + [
        f"{edge.relation} edge between {edge.owner} and {edge.neighbour} is "
        + ("doubled" if link in sound else "part of no document")
        for link, edge in surplus.items()
    ]


def _unreferenced(transaction: Transaction, nodes: list[StoredNode], *, remove: bool) -> list[str]:
    unused = transaction.unreferenced([node for node in nodes if node.visibility is None and node.identity])
    if remove:
        transaction.drop(unused)
    return [f"nothing refers to {node}" for node in unused]
