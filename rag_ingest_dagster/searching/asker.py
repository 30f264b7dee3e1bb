"""Finds the conversations and passages about a question, among those that its asker may read."""

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.searching.conversation import LONG, Talks
from rag_ingest_dagster.searching.exchanges import OVERRULING, Exchange, overruling, with_roles
from rag_ingest_dagster.searching.guard import GuardedConversations
from rag_ingest_dagster.searching.matches import Match, Matches
from rag_ingest_dagster.searching.search import NOTHING_FITS
from rag_ingest_dagster.searching.talk import Talk
from rag_ingest_dagster.searching.wording import telling_terms

_CHANGE_CANDIDATES, _CHANGE_QUERY_CHARACTERS = 10, 200


class Asker:
    """One caller's searches, for one request."""

    def __init__(self, services: Services, reader: Reader, where: SearchFilter | None = None) -> None:
        """`where` has the reader's team and visibilities."""
        self.services, self.where = services, where or SearchFilter(reader.team_id, reader.visibilities)
        self.reach = services.ledger.reach(reader)
        self.warnings: dict[str, None] = {}

    def search(self, query: str, where: SearchFilter | None = None, **options: Any) -> Matches:
        reader, search = self.reach.reader, self.services.searchers or partial(guarded.search, self.services)
        options |= {"as_user": reader.user_id, "may_join": reader.may_join, "outsider": reader.outsider}
        options["top_k"] = min(options["top_k"], self.services.settings.max_top_k)
        found = search(query, where or self.where, explain=True, **options)
        self.warnings |= dict.fromkeys(each for each in found.warnings if each != NOTHING_FITS)
        return found

    def exchanges(self, query: str, **options: Any) -> list[Exchange]:
        """Best first, and only those that may be about the query."""
        found = [Exchange(each) for each in self.search(query, group=True, **options) if each.snippet]
        best = next((each for each in found if each.is_sure), None)
        if best and best.match.message_id and best.is_by_meaning_alone:
            found += self._later_changes(best.match, {each.match.source_id for each in found})
        # What the graph led to need not be like the query, but it stays only if what led there does.
        sure = {each.match.source_id: each.match for each in found if each.is_sure}
        near = [
            each
            for each in found
            if each.is_near
            or (each.match.path and each.match.path[0].source_id in sure)
            or any(overruling(each.match, earlier) >= OVERRULING for earlier in sure.values())
        ]
        talks = self._talks([each.match for each in near if each.match.message_id])
        return [
            with_roles(each, talks[each.match.source_id])
            if each.match.message_id
            else replace(each, answers=[(each.match, 1.0)])
            for each in near
            if each.match.message_id is None or each.match.source_id in talks
        ]

    def _later_changes(self, statement: Match, known: Set[str]) -> list[Exchange]:
        """The query's words did not find the statement, and so may have missed what takes it back. Its own will not."""
        if not (words := " ".join(sorted(telling_terms(statement.snippet)))[:_CHANGE_QUERY_CHARACTERS]):
            return []
        warnings = dict(self.warnings)
        found = self.search(words, top_k=_CHANGE_CANDIDATES, mode="keyword")
        self.warnings = warnings
        others = (replace(each, highlights=(), score=statement.score, features=None) for each in found)
        return [Exchange(each) for each in others if each.source_id not in known and overruling(each, statement)]

    def _talks(self, messages: Sequence[Match]) -> dict[str, Talk]:
        ledger = self.services.ledger
        if not messages or not (live := ledger.generations.live()):
            return {}
        rows = GuardedConversations(ledger.conversations, self.services.vector_reader, live, self.reach)
        names = [DocumentKey(self.where.team_id, each.kind, each.source_id).chunk_id(0) for each in messages]
        chunks = rows.chunks(names).values()
        return {talk.own.source_id: talk for talk in Talks(self.where, rows).around([(each, LONG) for each in chunks])}
