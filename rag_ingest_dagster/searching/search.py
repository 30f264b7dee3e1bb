"""Search over one generation: candidates, then on request a reranker, the graph and each match's context."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from rag_ingest_dagster.domain.deadlines import give_way
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.embedding.protocol import Reranker
from rag_ingest_dagster.searching.candidates import CONTENDERS, Candidate, held_below, later_first
from rag_ingest_dagster.searching.conversation import Neighbours
from rag_ingest_dagster.searching.expansion import HEAD, expanded
from rag_ingest_dagster.searching.matches import Match, Matches, to_match
from rag_ingest_dagster.searching.reranking import judged, reordered
from rag_ingest_dagster.searching.searcher import Searcher
from rag_ingest_dagster.searching.surroundings import Surroundings
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.vectors.protocol import Hit

# Every neighbour is fetched, checked and highlighted, so their number decides what a search costs.
MAX_NEIGHBOURS = 1000


class Search:
    def __init__(
        self,
        searcher: Searcher,
        where: SearchFilter,
        neighbours: Neighbours,
        reranker: Reranker | None,
        settings: Settings,
    ) -> None:
        self._searcher, self._query, self._options = searcher, searcher.query, searcher.options
        self._where, self._neighbours, self._reranker = where, neighbours, reranker
        self._block, self._reranker_is_local = settings.rerank_candidates, settings.rerank_url is None
        self._most_judged = settings.max_top_k
        self._warnings: dict[str, None] = {}
        self._degraded: str | None = None

    def page(self, around: Surroundings | None) -> Matches:
        """One page of matches, best first. With `around`, also what the graph leads to."""
        options, end = self._options, self._options.offset + self._options.top_k
        # One more, to know whether another page follows.
        shown = list(islice(self._expanded(end, around) if around else self._ranked(end), end + 1))
        if error := self._searcher.embedder_error:
            self._degraded = f"Only keywords were searched, since the embedder cannot be used: {error}."
            self._warn(self._degraded)
        page = Matches(self._matches(shown[options.offset : end]), self._warnings, more=len(shown) > end)
        page.degraded = self._degraded
        return page

    def _warn(self, sentence: str) -> None:
        self._warnings[sentence] = None

    def _candidates(self) -> Iterator[Candidate]:
        if self._query.phrases:
            strict = replace(self._where, phrases=self._query.store_phrases)
            found = self._searcher.candidates(strict, self._neighbours)
            if first := next(found, None):
                self._where = strict
                return chain([first], found)
            self._warn("Nothing has the quoted words as a phrase, so they were searched as plain words.")
        return self._searcher.candidates(self._where, self._neighbours)

    def _ranked(self, end: int) -> Iterator[Candidate]:
        found = self._candidates()
        if self._reranker:
            return self._reranked(found, end)
        if self._options.mode != "hybrid":
            return found
        return chain(later_first(list(islice(found, CONTENDERS)), self._query), found)

    def _reranked(self, found: Iterator[Candidate], end: int) -> Iterator[Candidate]:
        """A block at a time, so that a longer page only adds to a shorter one."""
        given, read, floor = 0, 0, None
        while block := list(islice(found, self._block)):
            if given >= end and self._options.min_relevance is None:
                # Past the page it matters only that something follows.
                yield from held_below(block, floor)
                return
            if read < self._most_judged:
                read, kept = read + len(block), reordered(self._relevant(block))
            else:
                kept = block if self._options.min_relevance is None else []
                fate = "have no relevance" if kept else "were left out"
                self._warn(f"Only the best {read} candidates were reranked (RAG_MAX_TOP_K); the rest {fate}.")
            kept = later_first(held_below(kept, floor), self._query)
            yield from kept
            if len(kept) * 2 < len(block):
                return
            given, floor = given + len(kept), kept[-1].score

    def _relevant(self, candidates: list[Candidate]) -> list[Candidate]:
        return [
            each for each in self._judged(candidates) if (each.relevance or 0) >= (self._options.min_relevance or 0)
        ]

    def _judged(self, candidates: list[Candidate]) -> list[Candidate]:
        """With `min_relevance`, only those that could be judged."""
        least = self._options.min_relevance
        if not self._reranker:
            return candidates
        give_way()
        answered = self._neighbours.answered(candidates)
        try:
            candidates = judged(self._query, candidates, answered, self._reranker, local=self._reranker_is_local)
        except TransientError as error:
            if least is not None:
                raise
            self._reranker = None
            self._degraded = f"The matches were not reranked: {error}."
            self._warn(self._degraded)
            return candidates
        if any(each.relevance is None for each in candidates):
            fate = "were left out" if least else "have no relevance"
            self._warn(
                f"Some candidates {fate}: the reranker gets no confidential text, and an endpoint gets only public "
                "text unless RAG_RERANK_NON_PUBLIC allows more."
            )
        return [each for each in candidates if not least or each.relevance is not None]

    def _expanded(self, end: int, around: Surroundings) -> Iterator[Candidate]:
        ranked = self._ranked(max(end, HEAD))
        if not (head := list(islice(ranked, HEAD))):
            return ranked
        cosines = self._options.mode == "dense" and not self._reranker
        return expanded(head, ranked, self._query, around, self._passages, crowded=cosines)

    def _passages(self, keys: Sequence[DocumentKey]) -> list[Candidate]:
        where, ids = self._where, {key.id for key in keys}
        if where.document_ids:
            ids &= set(where.document_ids)
        # The graph only proposes: Milvus applies the whole filter again.
        found = self._searcher.nearest(replace(where, document_ids=tuple(sorted(ids))), len(ids)) if ids else []
        # Read alone, a second hop seldom answers the query. It stays because the match that led to it has passed.
        return self._judged(found) if found else []

    def _matches(self, shown: Sequence[Candidate]) -> Iterable[Match]:
        stems, reach = self._query.stems, self._options.context
        matches = []
        for each in shown:
            give_way()
            match = to_match(Hit(each.chunk, each.score), stems, "graph" if each.path else "search")
            matches.append(replace(match, relevance=each.relevance, path=each.path))
        if not reach:
            return matches
        most = MAX_NEIGHBOURS // (2 * reach)
        if len(shown) > most:
            self._warn(
                f"Only the first {most} matches have their context, since a search gives at most {MAX_NEIGHBOURS:,} "
                "neighbours. Ask for the others with `offset`, or for less `context`."
            )
        for place, sides in enumerate(self._neighbours.context([each.chunk for each in shown[:most]], reach)):
            give_way()
            before, after = (tuple(to_match(Hit(row, 0.0), stems, "context") for row in side) for side in sides)
            matches[place] = replace(matches[place], before=before, after=after)
        return matches
