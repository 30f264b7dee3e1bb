"""One page of a search: the ranking, then on request a reranker, the graph, and what stands around each match."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from rag_ingest_dagster.domain.deadlines import give_way
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.embedding.protocol import Reranker
from rag_ingest_dagster.searching.candidates import Candidate, best_first
from rag_ingest_dagster.searching.conversation import ALONE, Sides
from rag_ingest_dagster.searching.expansion import HEAD, expanded
from rag_ingest_dagster.searching.matches import Match, Matches, to_match
from rag_ingest_dagster.searching.options import Options
from rag_ingest_dagster.searching.ranking import Ranking
from rag_ingest_dagster.searching.reranking import judge
from rag_ingest_dagster.searching.rules import HAIR, keep_below
from rag_ingest_dagster.searching.surroundings import Surroundings
from rag_ingest_dagster.searching.weights import fitted
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.vectors.protocol import Hit

# Every neighbour is fetched, checked and highlighted, so their number decides what a search costs.
MAX_NEIGHBOURS = 1000
NOTHING_FITS = "Nothing fits the query well; these are only the nearest matches."


class Search:
    def __init__(
        self, ranking: Ranking, where: SearchFilter, options: Options, reranker: Reranker | None, settings: Settings
    ) -> None:
        self._ranking, self._query, self._where, self._options = ranking, ranking.query, where, options
        self._reranker, self._settings = reranker, settings
        self._warnings: dict[str, None] = {}
        self._degraded: str | None = None

    def page(self, around: Surroundings | None) -> Matches:
        """With `around`, also what the graph leads to."""
        options, end = self._options, self._options.offset + self._options.top_k
        ranked = self._candidates()
        if self._reranker:
            ranked = self._reranked(ranked, end)
        if around and (head := list(islice(ranked, HEAD))):
            ranked = expanded(
                head, ranked, self._query, around, self._passages, partial(self._ranking.written_by, self._where)
            )
        results = self._ranking.talks.groups(ranked) if options.group else ((each, ALONE) for each in ranked)
        # One more, to know whether another page follows.
        shown = list(islice(results, end + 1))
        if error := self._ranking.finder.embedder_error:
            self._degrade(f"Only keywords were searched, since the embedder cannot be used: {error}.")
        elif shown and options.mode == "hybrid" and not self._reranker and not _fits(shown[0][0]):
            self._warn(NOTHING_FITS)
        page = Matches(self._matches(shown[options.offset : end]), self._warnings, more=len(shown) > end)
        page.degraded = self._degraded
        return page

    def _warn(self, sentence: str) -> None:
        self._warnings[sentence] = None

    def _degrade(self, sentence: str) -> None:
        self._degraded = sentence
        self._warn(sentence)

    def _candidates(self) -> Iterator[Candidate]:
        if self._query.phrases:
            strict = replace(self._where, phrases=self._query.store_phrases)
            found = self._ranking.ranked(strict)
            if first := next(found, None):
                self._where = strict
                return chain([first], found)
            self._warn("Nothing has the quoted words as a phrase, so they were searched as plain words.")
        return self._ranking.ranked(self._where)

    def _reranked(self, found: Iterator[Candidate], end: int) -> Iterator[Candidate]:
        """A block at a time, so that a longer page only adds to a shorter one."""
        least, read, floor = self._options.min_relevance, 0, None
        while block := list(islice(found, self._settings.rerank_candidates)):
            if read >= max(end, HEAD) and least is None and not self._options.group:
                # Past the page it matters only that something follows.
                kept = block
            elif read < self._settings.max_top_k:
                kept = [each for each in self._judged(block) if (each.relevance or 0) >= (least or 0)]
                self._ranking.apply_rules(kept, reversals=not read)
                read += len(block)
            else:
                kept = block if least is None else []
                fate = "have no relevance" if kept else "were left out"
                self._warn(f"Only the best {read} candidates were reranked (RAG_MAX_TOP_K); the rest {fate}.")
            keep_below(kept, floor)
            yield from best_first(kept)
            if len(kept) * 2 < len(block):
                return
            floor = min(each.logit for each in kept)

    def _judged(self, candidates: list[Candidate]) -> list[Candidate]:
        """With `min_relevance`, only those that could be judged."""
        least = self._options.min_relevance
        if not self._reranker:
            return candidates
        stated = self._ranking.talks.stated_parents([each.chunk for each in candidates])
        try:
            judge(self._query, candidates, stated, self._reranker, local=self._settings.rerank_url is None)
        except TransientError as error:
            if least is not None:
                raise
            self._reranker = None
            self._degrade(f"The matches were not reranked: {error}.")
            return candidates
        if any(each.relevance is None for each in candidates):
            fate = "were left out" if least else "have no relevance"
            self._warn(
                f"Some candidates {fate}: the reranker gets no confidential text, and an endpoint gets only public "
                "text unless RAG_RERANK_NON_PUBLIC allows more."
            )
        return [each for each in candidates if not least or each.relevance is not None]

    def _passages(self, keys: Sequence[DocumentKey]) -> list[Candidate]:
        """Read alone, a second hop seldom answers the query. It stays because the match that led to it has passed."""
        return self._judged(self._ranking.best_of(keys, self._where))

    def _matches(self, shown: Sequence[tuple[Candidate, Sides]]) -> list[Match]:
        options, stems, sides = self._options, self._query.stems, [sides for _, sides in shown]
        if options.context and not options.group:
            most = MAX_NEIGHBOURS // (2 * options.context)
            sides[:most] = self._ranking.talks.context([each.chunk for each, _ in shown[:most]], options.context)
            if len(shown) > most:
                self._warn(
                    f"Only the first {most} matches have their context, since a search gives at most "
                    f"{MAX_NEIGHBOURS:,} neighbours. Ask for the others with `offset`, or for less `context`."
                )
        matches = []
        for (each, _), around in zip(shown, sides, strict=True):
            give_way()
            before, after = (tuple(to_match(Hit(row, 0.0), stems, "context") for row in side) for side in around)
            match = to_match(Hit(each.chunk, self._ranking.score(each)), stems, "graph" if each.path else "search")
            features = dict(each.features) if options.explain else None
            matches.append(
                replace(match, relevance=each.relevance, path=each.path, before=before, after=after, features=features)
            )
        return matches


def _fits(best: Candidate) -> bool:
    has_every_word = "words" in best.features and best.features["words"].value > 1 - HAIR
    return has_every_word or "exact" in best.features or best.logit >= fitted()["least_fitting_logit"]
