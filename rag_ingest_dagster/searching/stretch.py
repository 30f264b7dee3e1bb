"""The answer to a query that is only filters or a time: those messages, in the order sent."""

from collections.abc import Iterator

from rag_ingest_dagster.domain.deadlines import give_way
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.candidates import Candidate, Finder
from rag_ingest_dagster.searching.conversation import Talks
from rag_ingest_dagster.searching.guard import GuardedConversations
from rag_ingest_dagster.searching.options import Options
from rag_ingest_dagster.searching.ranking import Ranking
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger.directory import Directory

_SURE = 5.0
_MOST_PAGES = 100
"""A filter that the ledger does not know, such as a tag, may pass over every message."""


class Stretch(Ranking):
    def __init__(
        self,
        finder: Finder,
        talks: Talks,
        options: Options,
        settings: Settings,
        rows: GuardedConversations,
        directory: Directory,
    ) -> None:
        super().__init__(finder, talks, options, settings)
        self._rows, self._directory = rows, directory

    def ranked(self, where: SearchFilter) -> Iterator[Candidate]:
        """With no time to start from, the newest come first. Where there is no message, documents are ranked."""
        pages, is_empty = self._directory.messages(where, newest_first=not where.since), True
        for _, page in zip(
            range(_MOST_PAGES) if "message" in where.ids.get("kind", ["message"]) else (), pages, strict=False
        ):
            give_way()
            names = [key.chunk_id(0) for key in page]
            chunks = self._rows.chunks(names)
            for chunk in (chunks[name] for name in names if name in chunks and where.admits(chunks[name])):
                found, is_empty = Candidate.of_chunk(chunk), False
                found.add("in_stretch", 1, _SURE)
                yield found
        if is_empty:
            yield from super().ranked(where)
