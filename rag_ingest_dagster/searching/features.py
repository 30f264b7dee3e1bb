"""What is known of each candidate, as named numbers. docs/ranking.md says what each one is for."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rag_ingest_dagster.domain.clock import HOUR
from rag_ingest_dagster.searching.candidates import Candidate, Meaning, Place
from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.searching.talk import Talk
from rag_ingest_dagster.searching.wording import asks

Column = NDArray[np.float64]

OF_MEANING = ("meaning", "meaning_behind_best_passage")
OF_WORDS = ("words", "keywords_behind_best_passage")

# Among a few chunks, a hair's difference of cosines would be stretched to the whole scale.
_LEAST_COSINE_SPAN = 0.1
_SHARPNESS = 8
"""How much of the belief that a message is the one asked about goes to the best hit."""
_NEAR_LINES = 8
_OF_ANOTHER_TIME = 0.6
_MANY_TERMS = 40


class Evidence:
    """Measures candidates against a query. What is rare, and what is good, it learns from one round of hits."""

    def __init__(self, query: Query, hits: Sequence[Candidate], meaning: Meaning | None) -> None:
        self._query, self._meaning = query, meaning
        rarity = np.log1p(len(hits) / (self._having(hits).sum(axis=0) + 3))
        self._shares = rarity / (rarity.sum() or 1)
        cosines = [each.cosine for each in hits if each.cosine is not None] or [0.0]
        self._floor, self._span = min(cosines), max(max(cosines) - min(cosines), _LEAST_COSINE_SPAN)
        self._top_bm25 = max((each.bm25 for each in hits), default=0.0) or 1.0
        passages = [each for each in hits if not each.is_message]
        self._best_passage_cosine = max(self._cosines(passages), default=0.0)
        self._best_passage_bm25 = max((each.bm25 for each in passages), default=0.0)

    def _having(self, candidates: Sequence[Candidate]) -> NDArray[np.bool_]:
        """For each candidate and each word of the query, whether it has that word in some form."""
        words = self._query.words
        having, any_form = np.zeros((len(candidates), len(words)), dtype=bool), frozenset[str]().union(*words)
        for row, each in enumerate(candidates):
            if met := any_form & each.wording.every:
                having[row] = [not forms.isdisjoint(met) for forms in words]
        return having

    def _cosines(self, candidates: Sequence[Candidate]) -> Column:
        """One that the search by meaning did not find is no nearer than the last that it did."""
        return np.array([self._floor if each.cosine is None else each.cosine for each in candidates])

    def _above_the_last(self, candidates: Sequence[Candidate]) -> Column:
        return np.clip((self._cosines(candidates) - self._floor) / self._span, -1, 1)

    def strength(self, candidates: Sequence[Candidate]) -> Column:
        """From 0 to 1 among these hits. It chooses whose conversations are read."""
        keywords = np.array([each.bm25 for each in candidates]) / self._top_bm25
        strength = (self._above_the_last(candidates).clip(0) + keywords) / 2
        if self._query.periods and any(asked := [self._query.asks_of(each.said_at) for each in candidates]):
            return np.where(asked, strength + (1 - strength) * strength, strength * _OF_ANOTHER_TIME)
        return strength

    def of(self, candidates: Sequence[Candidate], talks: Mapping[Place, Talk]) -> dict[str, Column]:
        having = self._having(candidates)
        own = self._own(candidates, having)
        return own | self._in_talks(candidates, talks, having, own["meaning"] * own["words"])

    def _own(self, candidates: Sequence[Candidate], having: NDArray[np.bool_]) -> dict[str, Column]:
        query, cosines = self._query, self._cosines(candidates)
        message = np.array([each.is_message for each in candidates], dtype=float)
        terms = np.array([each.is_message and len(each.wording.telling) for each in candidates])
        bm25 = np.array([each.bm25 for each in candidates])
        words = having @ self._shares if query.words else bm25 / self._top_bm25
        if self._meaning:
            meaning = ((cosines - self._meaning.unrelated) / max(1 - self._meaning.unrelated, 0.01)).clip(0, 1)
        else:
            # So that a search by keywords alone scores on the same scale.
            meaning = words / 2
        best_cosine, best_bm25 = self._best_passage_cosine, self._best_passage_bm25
        behind = (cosines - best_cosine) / max(best_cosine - self._floor, _LEAST_COSINE_SPAN)
        return {
            "base": np.ones(len(candidates)),
            "meaning": meaning,
            "words": words,
            "meaning_behind_best_passage": (1 - message) * behind.clip(-1, 0),
            "keywords_behind_best_passage": (1 - message) * (bm25 / best_bm25 - 1 if best_bm25 else 0),
            "message": message,
            "message_length": message * np.log1p(terms.clip(0, _MANY_TERMS)) / np.log1p(_MANY_TERMS),
            "asks": message * [each.is_message and asks(each.text) for each in candidates],
            "named_author": message * [query.names_author(each.author, each.author_name) for each in candidates],
            "named_time": np.array([query.names_time(each.said_at, each.text) for each in candidates], dtype=float),
        }

    def _in_talks(
        self, candidates: Sequence[Candidate], talks: Mapping[Place, Talk], having: NDArray[np.bool_], sure: Column
    ) -> dict[str, Column]:
        """Each takes the most that any one conversation gives it. `sure` is near 1 for the very words of the query."""
        names = ("follows_best_question", "follows_exact_match", "words_of_its_question", "neighbours")
        columns = np.zeros((len(names), len(candidates)))
        rows = {each.place: row for row, each in enumerate(candidates)}
        strength, nearness = self.strength(candidates), 1 + self._above_the_last(candidates)
        belief = np.exp(_SHARPNESS * strength) / np.exp(_SHARPNESS * strength).sum()
        pull = [0.0] * len(candidates)
        for place, talk in talks.items():
            seed, lines = rows[place], np.array([rows[each] for each in talk.places])
            believed = float(belief[seed])
            by_others = np.array([line.author is None or line.author != talk.own.author for line in talk.lines])
            following = np.sqrt(talk.following.clip(0, 1))
            replies, asked = following * by_others, asks(candidates[seed].text)
            hours = np.array([line.sent_at for line in talk.lines]) / HOUR
            apart = np.abs(talk.offsets[:, None] - talk.offsets) + np.abs(hours[:, None] - hours)
            kernel = np.exp(-apart / _NEAR_LINES) - np.eye(len(lines))
            given = (
                believed * replies * asked,
                believed * replies * sure[seed],
                following * ((having[seed] & ~having[lines]) @ self._shares),
                kernel @ nearness[lines] / (2 * _NEAR_LINES),
            )
            columns[:, lines] = np.maximum(columns[:, lines], given)
            for row, tie in zip(lines.tolist(), talk.following.tolist(), strict=True):
                if tie * believed > pull[row]:
                    pull[row], candidates[row].question, candidates[row].tie = tie * believed, candidates[seed], tie
        return dict(zip(names, columns, strict=True))
