"""Stands between a search and the stores, and passes on only what the caller may read.

The ledger has the last word, so a row that is still to be deleted or relabelled stays hidden, whichever store holds it.
"""

from collections.abc import Callable, Sequence, Set
from typing import Any

import numpy as np

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.conversations import Around, Line, Size
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.stores.ledger.conversations import Conversations, line_of
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.vectors.protocol import Hit, StoredChunk, VectorReader

# The most hits that Milvus gives for one search.
_DEEPEST = 16_384
_FARTHEST = 64


class GuardedVectors(VectorReader):
    """Has only the methods that a search uses, so that no new way of reading can pass unchecked."""

    def __init__(self, vectors: VectorReader, reach: Reach) -> None:
        self._vectors, self._reach = vectors, reach

    def _readable(self, found: Sequence[Any]) -> list[Any]:
        """Of hits or stored chunks."""
        kept = {chunk.chunk_id: chunk for chunk in self._reach.readable([each.chunk for each in found])}
        return [
            each if chunk is each.chunk else changed(each, chunk=chunk)
            for each in found
            if (chunk := kept.get(each.chunk.chunk_id))
        ]

    def _filled(self, search: Callable[[int], list[Hit]], limit: int) -> list[Hit]:
        depth = limit
        while True:
            hits = search(depth)
            readable = self._readable(hits)
            if len(readable) >= limit or len(hits) < depth or depth >= _DEEPEST:
                return readable[:limit]
            depth = min(depth * 4, _DEEPEST)

    def search_dense(
        self, generation: Generation, vector: Any, where: SearchFilter, limit: int, without: Sequence[str] = ()
    ) -> list[Hit]:
        return self._filled(lambda depth: self._vectors.search_dense(generation, vector, where, depth, without), limit)

    def search_keyword(
        self, generation: Generation, query: str, where: SearchFilter, limit: int, without: Sequence[str] = ()
    ) -> list[Hit]:
        return self._filled(lambda depth: self._vectors.search_keyword(generation, query, where, depth, without), limit)

    def fetch(self, generation: Generation, chunk_ids: Sequence[str]) -> list[StoredChunk]:
        return self._readable(self._vectors.fetch(generation, chunk_ids))


class GuardedConversations:
    """As if what the caller may not read had never been written, so that no gap gives it away."""

    def __init__(
        self, conversations: Conversations, vectors: VectorReader, generation: Generation, reach: Reach
    ) -> None:
        self._conversations, self._generation, self._reach = conversations, generation, reach
        self._vectors = GuardedVectors(vectors, reach)
        self._lines: dict[str, Line | None] = {}

    def chunks(self, chunk_ids: Sequence[str]) -> dict[str, IngestChunk]:
        rows = self._vectors.fetch(self._generation, list(dict.fromkeys(chunk_ids))) if chunk_ids else ()
        return {row.chunk.chunk_id: row.chunk.as_stored() for row in rows}

    def around(self, wanted: Sequence[tuple[IngestChunk, Size]], times: int = 1) -> list[Around]:
        """Looks `times` as far, and farther still where some that it finds may not be read."""
        sizes = [(message, Size(size.back * times, size.ahead * times)) for message, size in wanted]
        found = self._conversations.around(sizes, self._reach.visibilities)
        self._read({message.key.id for message, _ in wanted}.union(*(ids for each in found for ids in each.values())))
        arounds = []
        for (message, size), lists in zip(wanted, found, strict=True):
            lines = {name: [line for each in ids if (line := self._lines[each])] for name, ids in lists.items()}
            short = (
                len(lines[name]) < size.of(name) and len(ids) == size.of(name) * times for name, ids in lists.items()
            )
            if any(short) and times < _FARTHEST:
                arounds += self.around([(message, size)], times * 8)
            else:
                own = self._lines[message.key.id] or line_of(message, np.zeros(self._generation.model.dimension))
                arounds.append(Around(own, **{name: each[: size.of(name)] for name, each in lines.items()}))
        return arounds

    def _read(self, document_ids: Set[str]) -> None:
        """A message with no work left is in the ledger what it is in the index. Any other is judged as a hit is."""
        if not (unread := document_ids - self._lines.keys()):
            return
        settled, unsettled = self._conversations.lines(unread, self._generation)
        self._reach.channels(line.channel_id for line in settled.values())
        self._lines |= dict.fromkeys(unread)
        self._lines |= {
            name: line for name, line in settled.items() if self._reach.reads(line.visibility, line.channel_id)
        }
        for row in self._vectors.fetch(self._generation, [key.chunk_id(0) for key in unsettled]) if unsettled else ():
            self._lines[row.chunk.key.id] = line_of(row.chunk.as_stored(), row.vector)


def with_channel_name(match: Match, reach: Reach) -> Match:
    """From the ledger, so that a new name rewrites no row."""
    before, after = (tuple(with_channel_name(each, reach) for each in side) for side in (match.before, match.after))
    name = reach.channels([match.channel_id])[match.channel_id].name
    return changed(match, channel_name=name, before=before, after=after)
