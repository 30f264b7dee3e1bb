"""A cross-encoder reads the query beside each of the best candidates, and says how well that one answers it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.embedding.protocol import Reranker
from rag_ingest_dagster.searching.candidates import Candidate, best_first, only_asks
from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.text.keywords import stems

_QUESTION_CHARACTERS = 300
_FIRST_STAGE_LOGITS = 8.0
"""What the whole span of the first stage's scores is worth beside the model's log-odds. It saw the neighbours."""
_LOGITS_PER_UNIT = 4.0
_LEAST_CHANCE = 1e-6
_DOUBTED_ODDS = 0.15
"""The local model overrates small talk in another language, a code's near twin, and a question that repeats the query.
Each of these leaves this much of its odds."""
_A_TWINS_SHARE = 0.04
"""Of another invoice or version, the model can be so sure that no cut in its odds would do."""
_WORTH_A_SECOND_READING = 0.01
_RIVALRY = 1.5
"""How fast a message's relevance falls with the log-odds by which another is the likelier answer."""
_SOON_AFTER = 0.4
"""A message that borrows less than this from a question is too far from it to take all its relevance."""


def judged(
    query: Query,
    candidates: Sequence[Candidate],
    answered: Sequence[IngestChunk | None],
    reranker: Reranker,
    *,
    local: bool,
) -> list[Candidate]:
    """With its relevance, each that has text which the reranker may be given."""

    def may_read(chunk: IngestChunk | None) -> bool:
        return bool(chunk and chunk.text and (reranker.takes_non_public or chunk.visibility == PUBLIC))

    def read(pairs: Sequence[tuple[Candidate, IngestChunk | None]]) -> list[Candidate]:
        texts = [_as_read(each.chunk, question) for each, question in pairs]
        chances = reranker.relevance(query.text, texts) if texts else ()
        return [
            replace(each, chance=chance, relevance=_doubted(chance, query, each.chunk, text) if local else chance)
            for (each, _), text, chance in zip(pairs, texts, chances, strict=True)
        ]

    pairs = [
        (each, question if may_read(question) else None)
        for each, question in zip(candidates, answered, strict=True)
        if may_read(each.chunk)
    ]
    found = read(pairs)
    talks = _open_talks(found, [question for _, question in pairs])
    alone = iter(read([(each, None) for talk in talks for each in talk]))
    found += [each for talk in talks for each in _shared_out(talk, list(islice(alone, len(talk))))]
    by_id = {each.chunk.chunk_id: each for each in found}
    return [by_id.get(each.chunk.chunk_id, each) for each in candidates]


def _doubted(chance: float, query: Query, chunk: IngestChunk, text: str) -> float:
    doubts = (
        query.stems.isdisjoint(stem for stem, _, _ in stems(text)),
        query.misses_its_codes(text),
        chunk.kind == "message" and only_asks(chunk),
    )
    odds = _DOUBTED_ODDS ** sum(doubts)
    twin = query.has_only_a_twin(text) or (not chunk.reply_to and query.has_only_a_twin(_as_read(chunk, None)))
    return chance * odds / (1 - chance + chance * odds) * (_A_TWINS_SHARE if twin else 1)


def _only_follows(chunk: IngestChunk) -> bool:
    return not (chunk.reply_to or chunk.thread_id)


def _open_talks(found: Sequence[Candidate], questions: Sequence[IngestChunk | None]) -> list[list[Candidate]]:
    """For each question, those that were read with it, if some of them do not say that they answer it."""
    talks: dict[str, list[Candidate]] = {}
    for each, question in zip(found, questions, strict=True):
        if question and (each.relevance or 0) >= _WORTH_A_SECOND_READING:
            talks.setdefault(question.chunk_id, []).append(each)
    return [talk for talk in talks.values() if any(_only_follows(each.chunk) for each in talk)]


def _shared_out(talk: Sequence[Candidate], alone: Sequence[Candidate]) -> Iterator[Candidate]:
    """Whatever is read after a question that repeats the query seems relevant. Only its likeliest answer stays so."""
    evidence = [
        _logits(each.chance or 0) + _logits(bare.chance or 0) + 2 * math.log(max(each.answer_share, _LEAST_CHANCE))
        for each, bare in zip(talk, alone, strict=True)
    ]
    best = max((logits for each, logits in zip(talk, evidence, strict=True) if not only_asks(each.chunk)), default=0.0)
    for each, bare, logits in zip(talk, alone, evidence, strict=True):
        if _only_follows(each.chunk) and each.relevance:
            share = math.exp(_RIVALRY * min(logits - best, 0)) * min(each.answer_share / _SOON_AFTER, 1) ** 2
            yield replace(each, relevance=min(each.relevance, max(each.relevance * share, bare.relevance or 0)))


def _logits(chance: float) -> float:
    chance = min(max(chance, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
    return math.log(chance / (1 - chance))


def reordered(candidates: Sequence[Candidate]) -> list[Candidate]:
    """One that was not judged keeps its place."""
    top = max((each.score / each.freshness for each in candidates), default=0.0)
    most_exact = max((each.exactness for each in candidates), default=0.0)

    def score(each: Candidate, chance: float) -> float:
        first_stage = each.score / each.freshness / top if top > 0 else 1.0
        logits = _logits(chance) + _FIRST_STAGE_LOGITS * (max(first_stage, 0) - 1)
        return (1 / (1 + math.exp(-logits / _LOGITS_PER_UNIT)) * each.freshness + each.exactness) / (1 + most_exact)

    order = best_first(replace(each, score=score(each, each.chance)) for each in candidates if each.chance is not None)
    for place, each in enumerate(candidates if order else ()):
        if each.chance is None:
            order.insert(place, replace(each, score=order[min(place, len(order) - 1)].score))
    return order or list(candidates)


def _as_read(chunk: IngestChunk, question: IngestChunk | None) -> str:
    own = _with_header(chunk, chunk.text)
    return f"{_with_header(question, question.text[-_QUESTION_CHARACTERS:])}\n{own}" if question else own


def _with_header(chunk: IngestChunk, text: str) -> str:
    if chunk.kind == "message":
        return f"{chunk.author_name}: {text}" if chunk.author_name else text
    return f"{chunk.title}\n{text}" if chunk.title else text
