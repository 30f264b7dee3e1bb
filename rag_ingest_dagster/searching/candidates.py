"""A chunk on its way to a place among the matches, and what time does to that place."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from rag_ingest_dagster.domain.chunks import IngestChunk, said_at
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.searching.matches import Step
from rag_ingest_dagster.searching.query import Query

_QUESTION_MARKS = frozenset("?？؟¿")
_QUESTION_OPENINGS = frozenset(
    "who what when where why how which anyone anybody does "  # noqa: SIM905
    "qué quién cuándo dónde cómo cuál cuánto cuántos cuánta cuántas alguien "
    "хто хтось коли де чому чи скільки котрий який яка яке які куди звідки".split()
)
_QUESTION_CHARACTERS = 200

_OLDEST_SHARE = 0.25
"""The part of its score that age can never take from a match, or any new remark would beat the only answer."""
_NEAR_THE_BEST = 0.25
"""As a share of the span of the candidates' scores."""
CONTENDERS = 10
_ALIKE = {"message": 0.75, "other": 0.95}
"""A later statement with all the query's words that an earlier one has needs this share of its score to pass it."""
_ALIKE_IN_OTHER_WORDS = 0.98
# Documents that were loaded together are of one time.
_LEAST_SECONDS_LATER = {"message": 1, "other": 600}


@dataclass(frozen=True)
class Candidate:
    chunk: IngestChunk
    score: float
    exactness: float = 0.0
    freshness: float = 1.0
    answers: IngestChunk | None = None
    """The message that it follows and seems to answer."""
    answer_share: float = 0.0
    """How likely that is, by where it stands alone."""
    chance: float | None = None
    """The reranker's own score."""
    relevance: float | None = None
    path: tuple[Step, ...] | None = None


def asks(chunk: IngestChunk) -> bool:
    text = chunk.text
    if not _QUESTION_MARKS.isdisjoint(text[-_QUESTION_CHARACTERS:]):
        return True
    return len(text) < _QUESTION_CHARACTERS and text.partition(" ")[0].casefold() in _QUESTION_OPENINGS


def only_asks(chunk: IngestChunk) -> bool:
    """One short question, which tells the reader nothing."""
    return len(chunk.text) < _QUESTION_CHARACTERS // 2 and chunk.text[-1:] in _QUESTION_MARKS


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: (-each.score, -said_at(each.chunk).timestamp(), each.chunk.chunk_id))


def first_of_each_document(candidates: Iterable[Candidate]) -> dict[DocumentKey, Candidate]:
    first: dict[DocumentKey, Candidate] = {}
    for each in candidates:
        first.setdefault(each.chunk.key, each)
    return first


def aged(candidates: Sequence[Candidate], half_life_days: float, query: Query) -> list[Candidate]:
    """Ages count from the newest of them, so that an archive is ranked as a live channel is.

    One that does not match counts as no newer than any match above it, and so passes none.
    """
    newest = min(max((said_at(each.chunk) for each in candidates), default=datetime.now(UTC)), datetime.now(UTC))
    ranked, found, stalest_match = best_first(candidates), [], 1.0
    for each, matches in zip(ranked, _matching(ranked, query), strict=True):
        days = max((newest - said_at(each.chunk)).total_seconds(), 0) / 86_400
        freshness = _OLDEST_SHARE + (1 - _OLDEST_SHARE) * 0.5 ** (days / half_life_days)
        if matches:
            stalest_match = min(stalest_match, freshness)
        else:
            freshness = min(stalest_match, freshness)
        found.append(replace(each, score=each.score - abs(each.score) * (1 - freshness), freshness=freshness))
    return found


def _matching(ranked: Sequence[Candidate], query: Query) -> Iterator[bool]:
    """A search by meaning gives every text some score, so a match needs the query's words or nearly the best score."""
    if not ranked:
        return
    best = ranked[0]
    near_the_best = best.score - (best.score - ranked[-1].score) * _NEAR_THE_BEST
    enough_words = max(len(query.words_in(best.chunk)) / 2, 1)
    for each in ranked:
        yield each.exactness >= best.exactness and (
            each.score >= near_the_best
            or any(len(query.words_in(chunk)) >= enough_words for chunk in (each.chunk, each.answers) if chunk)
        )


def later_first(ranked: Sequence[Candidate], query: Query) -> list[Candidate]:
    """Of two statements that match alike, the later may well reverse the other. Each place keeps its score."""
    top = list(ranked[:CONTENDERS])
    words: dict[str, set[str]] = {}

    def words_of(chunk: IngestChunk) -> set[str]:
        if chunk.chunk_id not in words:
            words[chunk.chunk_id] = query.words_in(chunk)
        return words[chunk.chunk_id]

    def supersedes(later: Candidate, earlier: Candidate) -> bool:
        kind = "message" if later.chunk.kind == earlier.chunk.kind == "message" else "other"
        if (said_at(later.chunk) - said_at(earlier.chunk)).total_seconds() < _LEAST_SECONDS_LATER[kind]:
            return False
        if later.score < earlier.score * _ALIKE[kind] or later.exactness < earlier.exactness or asks(later.chunk):
            return False
        if query.names_author(earlier.chunk) and not query.names_author(later.chunk):
            return False
        shared = words_of(earlier.chunk)
        return shared <= words_of(later.chunk) and (
            bool(shared) or later.score >= earlier.score * _ALIKE_IN_OTHER_WORDS
        )

    for place in range(len(top)):
        if rivals := [other for other in range(place + 1, len(top)) if supersedes(top[other], top[place])]:
            top.insert(place, top.pop(max(rivals, key=lambda other: said_at(top[other].chunk))))
    return [*(replace(each, score=at.score) for each, at in zip(top, ranked, strict=False)), *ranked[CONTENDERS:]]


def held_below(later: Sequence[Candidate], floor: float | None) -> list[Candidate]:
    """Scores on a scale of their own must not seem to beat those that come before them."""
    if floor is None or not later or (top := max(each.score for each in later)) <= floor:
        return list(later)
    return [replace(each, score=min(each.score * floor / top if floor > 0 else each.score, floor)) for each in later]
