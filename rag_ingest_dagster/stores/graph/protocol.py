"""What the pipeline and search ask of the graph."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

from rag_ingest_dagster.domain.graph import Edge, Spoke, Subgraph
from rag_ingest_dagster.domain.ids import DocumentKey


class GraphStore(Protocol):
    """Reads and changes this installation's nodes and edges alone. Raises `TransientError` while the store is away."""

    def write(self, subgraphs: Sequence[Subgraph], removed: Sequence[DocumentKey] = ()) -> None:
        """Replaces each document's node and edges as a set, and drops the nodes that nothing refers to any more.

        Raises `TerminalError` only when a document itself is what the store refuses.
        """
        ...

    def read(self, keys: Sequence[DocumentKey]) -> dict[DocumentKey, Subgraph]:
        """What the store really holds of those documents."""
        ...

    def documents(self, team_id: str | None = None) -> Iterator[list[DocumentKey]]:
        """Every document's key, in pages."""
        ...

    def strays(self, *, remove: bool = False) -> Iterator[str]:
        """Describes our nodes and edges that no document's subgraph accounts for."""
        ...

    def edges(self, team_id: str) -> Iterator[Edge]: ...

    def related(
        self, keys: Sequence[DocumentKey], visibilities: Sequence[str], limit: int
    ) -> list[tuple[DocumentKey, float]]:
        """Other documents of the keys' one team that share a topic, project or attachment with them, closest first."""
        ...

    def sharing(self, team_id: str, spokes: Collection[Spoke], most: int) -> dict[Spoke, list[DocumentKey] | None]:
        """The documents, of any visibility, that have each spoke. None where more than `most` do, at no more cost."""
        ...

    def some_with(
        self, team_id: str, spoke: Spoke, visibilities: Sequence[str] | None, limit: int
    ) -> list[DocumentKey]:
        """Any `limit` of the documents of those visibilities (None is every one) that have the spoke."""
        ...

    def entities(self, team_id: str, part: str, visibilities: Sequence[str] | None, limit: int) -> list[str]:
        """The names with that part in them that documents of those visibilities have, the commonest first."""
        ...

    def compact(self) -> None:
        """Takes what was deleted out of the store's own files, where the store allows that."""
        ...

    def ping(self) -> None: ...

    def close(self) -> None: ...
