"""`GraphStore`, built on a back end's transactions."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from rag_ingest_dagster.domain.graph import Edge, Subgraph
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.graph.ranking import rank_related
from rag_ingest_dagster.stores.graph.schema import StoredNode
from rag_ingest_dagster.stores.graph.transaction import Transaction
from rag_ingest_dagster.stores.graph.writing import apply, check_storable, identity_of

# Documents in one transaction, and nodes in one page of a scan.
PAGE_SIZE = 2000

T = TypeVar("T")


def in_pages(items: Iterator[T]) -> Iterator[list[T]]:
    while page := list(islice(items, PAGE_SIZE)):
        yield page


class TransactionalGraph(ABC):
    """No lock is held while a caller has a page, so it may write between pages."""

    def __init__(self, installation_id: str) -> None:
        self._installation_id = installation_id

    @abstractmethod
    def _transact(self, work: Callable[[Transaction], T], *, write: bool = False) -> T:
        """Runs the work atomically, and for a write with no other writer of this installation at work."""

    @abstractmethod
    def _scan(self, *, documents_only: bool, team_id: str | None = None) -> Iterator[list[Any]]:
        """Pages of our nodes' handles. With `documents_only` it may leave out the nodes that are not documents."""

    def write(self, subgraphs: Sequence[Subgraph], removed: Sequence[DocumentKey] = ()) -> None:
        for subgraph in subgraphs:
            check_storable(subgraph)
        changes: dict[DocumentKey, Subgraph | None] = dict.fromkeys(removed)
        changes |= {subgraph.key: subgraph for subgraph in subgraphs}
        for page in in_pages(iter(changes.items())):
            self._transact(partial(apply, installation_id=self._installation_id, changes=dict(page)), write=True)

    def read(self, keys: Sequence[DocumentKey]) -> dict[DocumentKey, Subgraph]:
        """An altered node counts as absent, and so do the edges to it."""

        def read_page(page: list[DocumentKey], transaction: Transaction) -> list[Subgraph]:
            return _subgraphs(transaction, self._find(transaction, page))

        pages = (self._transact(partial(read_page, page)) for page in in_pages(iter(keys)))
        return {subgraph.key: subgraph for page in pages for subgraph in page}

    def documents(self, team_id: str | None = None) -> Iterator[list[DocumentKey]]:
        for handles in self._scan(documents_only=True, team_id=team_id):
            if keys := self._transact(partial(_on_page, _keys, handles)):
                yield keys

    def edges(self, team_id: str) -> Iterator[Edge]:
        for handles in self._scan(documents_only=True, team_id=team_id):
            for subgraph in self._transact(partial(_on_page, _subgraphs, handles)):
                yield from sorted(subgraph.edges)

    def strays(self, *, remove: bool = False) -> Iterator[str]:
        # Removing a bad node or edge can leave its neighbours unreferenced, so those are looked for afterwards.
        for check in (_damaged, _unreferenced):
            for handles in self._scan(documents_only=False):
                yield from self._transact(partial(_on_page, partial(check, remove=remove), handles), write=remove)

    def related(
        self, keys: Sequence[DocumentKey], visibilities: Sequence[str], limit: int
    ) -> list[tuple[DocumentKey, float]]:
        if len({key.team_id for key in keys}) > 1:
            raise ValueError("Related documents are looked for in one team at a time.")
        if not keys or not visibilities or limit < 1:
            return []
        return self._transact(lambda each: rank_related(each, self._find(each, keys), visibilities, limit))

    def ping(self) -> None:
        self._transact(lambda transaction: None)

    def _find(self, transaction: Transaction, keys: Sequence[DocumentKey]) -> list[StoredNode]:
        found = transaction.find({identity_of(self._installation_id, key).address for key in keys})
        return [node for node in found.values() if node.document]


def _on_page(work: Callable[[Transaction, list[StoredNode]], T], handles: list[Any], transaction: Transaction) -> T:
    return work(transaction, transaction.load(handles))


def _keys(transaction: Transaction, nodes: list[StoredNode]) -> list[DocumentKey]:
    return [key for node in nodes if (key := node.document)]


def _subgraphs(transaction: Transaction, nodes: list[StoredNode]) -> list[Subgraph]:
    edges = defaultdict(set)
    for stored in transaction.owned_edges(nodes):
        if edge := stored.edge:
            edges[stored.owner.handle].add(edge)
    return [
        Subgraph(key, node.properties["visibility"], node.properties.get("title"), frozenset(edges[node.handle]))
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
        transaction.delete(unused)
    return [f"nothing refers to {node}" for node in unused]
