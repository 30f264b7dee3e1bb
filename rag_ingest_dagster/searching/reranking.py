"""A cross-encoder reads the query beside each of the best candidates, a reply together with its question."""

import math
from collections.abc import Sequence
from statistics import median

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.embedding.protocol import Reranker
from rag_ingest_dagster.searching.candidates import Candidate
from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.searching.rules import LIKELY
from rag_ingest_dagster.searching.weights import fitted

_QUESTION_CHARACTERS = 300
_LEAST_CHANCE = 1e-4
_LEAST_TIE = 0.1
_WITHOUT_ITS_CODE = 2.0
"""In log-odds. A conversation that never has the code of the query is seldom about it."""
_A_TWINS_SHARE = 0.04
"""Of another invoice or version, the local model can be so sure that no weight would do."""


def judge(
    query: Query,
    candidates: Sequence[Candidate],
    stated: Sequence[IngestChunk | None],
    reranker: Reranker,
    *,
    local: bool,
) -> None:
    """Gives a relevance to each whose text the reranker may read. `stated` are what they say they answer."""

    def may_read(chunk: IngestChunk | None) -> bool:
        return bool(chunk and chunk.text and (reranker.takes_non_public or chunk.visibility == PUBLIC))

    read = []
    for each, parent in zip(candidates, stated, strict=True):
        likely = each.question.chunk if each.question and each.tie >= _LEAST_TIE else None
        question = next(filter(may_read, (likely, parent)), None)
        if may_read(each.chunk):
            read.append((each, question, min(each.tie / LIKELY, 1) ** 2 if likely and question is likely else 1.0))
    texts = [_as_read(each.chunk, question) for each, question, _ in read]
    chances = reranker.relevance(query.text, texts) if texts else ()
    for (each, _, belonging), text, chance in zip(read, texts, chances, strict=True):
        bounded = min(max(chance, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
        logit = math.log(bounded / (1 - bounded))
        each.add("reranker", logit, logit * fitted()["ranking"]["reranker"])
        if local:
            weights, matching = fitted()["relevance"], _matching(each)
            each.add("matching", matching, 0)
            total = weights["base"] + weights["reranker"] * logit + weights["matching"] * matching
            total -= _WITHOUT_ITS_CODE * query.misses_its_codes(text)
            twin = query.has_only_a_twin(text) or (not each.chunk.reply_to and query.has_only_a_twin(each.text))
            chance = (1 + math.tanh(total / 2)) / 2 * (_A_TWINS_SHARE if twin else 1)
        # Whatever is read after a question that repeats the query seems relevant, so it counts as far as it belongs.
        each.relevance = chance * belonging
    if read:
        usual = median(each.features["reranker"].contribution for each, _, _ in read)
        for each in (each for each in candidates if each.relevance is None):
            each.add("not_reranked", 1, usual)


def _matching(candidate: Candidate) -> float:
    """How well it, or the question that it comes of, matches by meaning and by words."""
    talk = [candidate, *([candidate.question] if candidate.question and candidate.tie >= _LEAST_TIE else [])]
    return max(each.matching for each in talk)


def _as_read(chunk: IngestChunk, question: IngestChunk | None) -> str:
    own = _with_header(chunk, chunk.text)
    return f"{_with_header(question, question.text[-_QUESTION_CHARACTERS:])}\n{own}" if question else own


def _with_header(chunk: IngestChunk, text: str) -> str:
    if chunk.message_id:
        return f"{chunk.author_name}: {text}" if chunk.author_name else text
    return f"{chunk.title}\n{text}" if chunk.title else text
