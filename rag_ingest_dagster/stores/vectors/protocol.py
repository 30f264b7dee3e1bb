"""What the pipeline and search ask of the vector index.

A store keeps every field of `IngestChunk`, and applies every condition of `SearchFilter` (`admits` is the rule). Any
call raises `TransientError` while the store is away, and `SetupError` for what is not ours to touch.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter


@dataclass(frozen=True)
class StoredChunk:
    chunk: IngestChunk
    vector: NDArray[np.float32] | None = None
    intact: bool = True
    """False where a column that the store derives from the chunk no longer agrees with it."""


@dataclass(frozen=True)
class RowName:
    """Whose chunk a row claims to be."""

    chunk_id: str
    key: DocumentKey
    chunk_index: int


@dataclass(frozen=True)
class Hit:
    chunk: IngestChunk
    score: float
    """Higher is better."""


class VectorReader(Protocol):
    """What a caller's search needs. The guard implements it too, so no such read passes unchecked."""

    def search_dense(
        self,
        generation: Generation,
        vector: NDArray[np.float32],
        where: SearchFilter,
        limit: int,
        without: Sequence[str] = (),
    ) -> list[Hit]:
        """Best first, scored by cosine. `without` holds the `DocumentKey.id` of documents to pass over."""
        ...

    def search_keyword(
        self, generation: Generation, query: str, where: SearchFilter, limit: int, without: Sequence[str] = ()
    ) -> list[Hit]:
        """Best first, scored by BM25, which is positive."""
        ...

    def fetch(self, generation: Generation, chunk_ids: Sequence[str]) -> list[StoredChunk]:
        """Those of the rows that exist, with their vectors."""
        ...


class VectorWriter(Protocol):
    """Changes rows."""

    def upsert(self, generation: Generation, chunks: Sequence[IngestChunk], vectors: NDArray[np.float32]) -> None:
        """Stores `chunk.as_stored()`. Raises `TerminalError` only when a row itself is what the store refuses."""
        ...

    def trim(self, generation: Generation, keep: Mapping[DocumentKey, int]) -> None:
        """Deletes, by filter, each document's chunks from the given index on."""
        ...

    def delete(self, generation: Generation, chunk_ids: Sequence[str]) -> None: ...

    def finish(self, generation: Generation) -> None:
        """Called once after a run's writes, so that searches find them fast."""
        ...


class VectorAdmin(Protocol):
    """Looks after the collections, and shows an audit what they hold."""

    def prepare(self, generation: Generation) -> bool:
        """Makes the collection ready for use, and says whether it had to be created."""
        ...

    def exists(self, generation: Generation) -> bool: ...

    def point_alias(self, generation: Generation) -> None:
        """Does nothing when the alias already points there."""
        ...

    def collections(self) -> list[str]:
        """The names of this installation's collections."""
        ...

    def drop(self, name: str) -> None: ...

    def scan(
        self, generation: Generation, team_id: str | None = None, *, with_vectors: bool = False
    ) -> Iterator[list[StoredChunk]]:
        """Every row, in pages, whoever wrote it and whatever it holds."""
        ...

    def names(self, generation: Generation) -> Iterator[list[RowName]]:
        """Of the same rows as `scan`, without the cost of their text."""
        ...

    def present(self, generation: Generation, chunk_ids: Sequence[str]) -> set[str]: ...

    def chunks_of(self, generation: Generation, key: DocumentKey) -> list[IngestChunk]:
        """In the document's order."""
        ...

    def ping(self) -> None: ...

    def close(self) -> None: ...


@runtime_checkable
class Compacting(Protocol):
    """A store that keeps deleted rows in its files may have this too."""

    def compact(self, generation: Generation) -> None:
        """Asks that they be taken out. It is called after an erasure, and after old text has been removed."""
        ...


class VectorStore(VectorReader, VectorWriter, VectorAdmin, Protocol):
    pass


def require_whole(store: object) -> None:
    """Refuses a user's store at once, and not when an erasure or an audit first needs what it lacks."""
    if lacking := [name for name in dir(VectorStore) if name[0] != "_" and not callable(getattr(store, name, None))]:
        raise SetupError(f"your own store lacks {', '.join(lacking)}; see `VectorStore` in stores/vectors/protocol.py")
