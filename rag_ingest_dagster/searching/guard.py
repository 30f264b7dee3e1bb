"""Stands between a search and the stores, and passes on only what the caller may read.

The ledger has the last word, so a row that is still to be deleted or relabelled stays hidden, whichever store holds it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.stores.ledger.conversations import Around, Conversations
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.vectors.protocol import Hit, StoredChunk, VectorReader

# The most hits that Milvus gives for one search.
_DEEPEST = 16_384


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
    def __init__(self, conversations: Conversations, reach: Reach) -> None:
        self._conversations, self._reach = conversations, reach

    def around(
        self, messages: Sequence[IngestChunk], visibilities: Sequence[str], *, back: int, ahead: int
    ) -> list[Around]:
        """A thread or a reply may cross from one channel to another."""
        found = self._conversations.around(messages, visibilities, back=back, ahead=ahead)
        near = [state for each in found for side in vars(each).values() for state in side]
        kept = {state.key: state for state in self._reach.readable(near)}
        return [
            Around(**{name: [kept[one.key] for one in side if one.key in kept] for name, side in vars(each).items()})
            for each in found
        ]


def with_channel_name(match: Match, reach: Reach) -> Match:
    """From the ledger, so that a new name rewrites no row."""
    before, after = (tuple(with_channel_name(each, reach) for each in side) for side in (match.before, match.after))
    name = reach.channels([match.channel_id])[match.channel_id].name
    return changed(match, channel_name=name, before=before, after=after)
