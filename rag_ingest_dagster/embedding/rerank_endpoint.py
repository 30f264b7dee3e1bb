"""A reranker behind a `/rerank` endpoint in the style of Cohere, or of Text Embeddings Inference (TEI)."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any

from more_itertools import chunked

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.embedding.remote import FOR_SEARCH, RefusedError, Remote
from rag_ingest_dagster.embedding.tokens import WordTokenizer, cut_to
from rag_ingest_dagster.settings import Settings, revealed

# TEI's default limit. Cohere bills up to 100 texts as one search.
_TEI_TEXTS, _COHERE_TEXTS = 32, 100
_CONCURRENCY = 8
_QUERY_TOKENS = 256


class EndpointReranker:
    """An address with a version, as in `/v2/rerank`, is first asked in Cohere's style and any other in TEI's.

    A server that refuses that is asked in the other style, and the one that works is kept.
    """

    def __init__(self, settings: Settings) -> None:
        self.takes_non_public = settings.rerank_non_public
        self._model = settings.rerank_model
        url, key = revealed(settings.rerank_url), revealed(settings.rerank_api_key)
        self._remote = Remote("RAG_RERANK", url, key, None, _CONCURRENCY)
        base = self._remote.url.path.rstrip("/").removesuffix("/rerank")
        self._path = f"{base}/rerank"
        self._is_tei = not base.endswith(("/v1", "/v2"))

    def relevance(self, query: str, texts: Sequence[str]) -> list[float]:
        # Some servers refuse an empty string.
        query, texts = cut_to(query, WordTokenizer(), _QUERY_TOKENS) or " ", [text or " " for text in texts]
        for is_tei in (self._is_tei, not self._is_tei):
            batches = list(chunked(texts, _TEI_TEXTS if is_tei else _COHERE_TEXTS))
            try:
                with ThreadPoolExecutor(_CONCURRENCY, "rerank") as workers:
                    scores = list(workers.map(self._scores, [query] * len(batches), batches, [is_tei] * len(batches)))
            except RefusedError as refusal:
                cause = str(refusal)
            else:
                self._is_tei = is_tei
                return list(chain.from_iterable(scores))
        raise SetupError(f"RAG_RERANK_URL refuses the request ({cause}); check it and RAG_RERANK_MODEL")

    def _scores(self, query: str, texts: list[str], is_tei: bool) -> list[float]:
        body: dict[str, Any] = {"query": query}
        body |= {"texts": texts, "truncate": True} if is_tei else {"documents": texts, "model": self._model}
        try:
            response = self._remote.post(self._path, body, FOR_SEARCH)
        except RefusedError:
            # The server's limit on a batch may be lower than the usual one.
            if not (half := len(texts) // 2):
                raise
            return self._scores(query, texts[:half], is_tei) + self._scores(query, texts[half:], is_tei)
        if not response.is_success:
            status = f"HTTP {response.status_code}"
            raise SetupError(f"RAG_RERANK_URL does not serve the model {self._model} ({status}); check both")
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            reply = response.json()
            ranks, field = (reply, "score") if isinstance(reply, list) else (reply["results"], "relevance_score")
            # Google's servers leave out a field that is 0. If no rank has a score, it goes by another name.
            ranked = sorted((rank.get("index", 0), float(rank.get(field, 0))) for rank in ranks)
            is_scored = any(field in rank for rank in ranks) and all(0 <= each <= 1 for _, each in ranked)
            if is_scored and [index for index, _ in ranked] == list(range(len(texts))):
                return [score for _, score in ranked]
        raise SetupError("the reply from RAG_RERANK_URL does not hold one numbered score from 0 to 1 for each text")
