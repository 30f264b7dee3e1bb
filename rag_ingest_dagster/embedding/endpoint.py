"""The back end for an OpenAI-compatible `/embeddings` endpoint."""

import hashlib
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from threading import BoundedSemaphore
from typing import Any

import httpx
import numpy as np

from rag_ingest_dagster.domain.errors import SetupError, TerminalError, TransientError
from rag_ingest_dagster.domain.generations import ModelInfo
from rag_ingest_dagster.domain.text import Tokenizer
from rag_ingest_dagster.embedding.cache import prepared_folder
from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.model_tokenizer import ModelTokenizer
from rag_ingest_dagster.embedding.protocol import Vectors
from rag_ingest_dagster.embedding.tokens import WordTokenizer, cut_to, too_long
from rag_ingest_dagster.embedding.vectors import unit_vectors
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings, revealed

MAX_TOKENS = 8191
TEXTS_PER_REQUEST = 64
TOKENS_PER_REQUEST = 32_768
ATTEMPTS = 6
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 120
# One absurd Retry-After must not silence a long-lived process for good.
_LONGEST_HOLD_SECONDS = 3600
_TIMEOUT = httpx.Timeout(120, connect=10)
_REFUSALS = (400, 413, 422)
_PROBE = ["dimension"]


class _RefusedError(Exception):
    """The endpoint will not take this request as it is."""


class EndpointEmbedder:
    """Errors never quote the endpoint's reply, which may quote a text, nor its URL, which may hold a password."""

    def __init__(self, name: str, model: str, settings: Settings) -> None:
        self._name = name
        self._model = model
        self._settings = settings
        self._url = _embeddings_url(revealed(settings.embed_url))
        self._headers = _authorization(revealed(settings.embed_api_key))
        self._client = Lazy(lambda: httpx.Client(timeout=_TIMEOUT), per_process=True)
        self._slots = Lazy(lambda: BoundedSemaphore(settings.embed_concurrency), per_process=True)
        self._info = Lazy(self._describe)
        self._tokenizer = Lazy(self._load_tokenizer)
        self._resume_at = 0.0
        key = hashlib.sha256(f"{self._url}\n{model}".encode()).hexdigest()[:32]
        self._known_dimension = settings.cache_dir / "endpoints" / key

    @property
    def info(self) -> ModelInfo:
        return self._info()

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer()

    def forget_dimension(self) -> None:
        """The next use asks the endpoint again."""
        self._known_dimension.unlink(missing_ok=True)
        self._info = Lazy(self._describe)

    def _load_tokenizer(self) -> Tokenizer:
        if not (name := self._settings.embed_tokenizer):
            return WordTokenizer()
        return ModelTokenizer(prepared_folder(self._settings.cache_dir, name, "tokenizer"))

    def _describe(self) -> ModelInfo:
        try:
            dimension = int(self._known_dimension.read_text())
        except (OSError, ValueError):
            dimension = self._probe()
        return ModelInfo(self._name, f"{self._name}:{dimension}", dimension, MAX_TOKENS)

    def _probe(self) -> int:
        """Proves that the endpoint serves the model, and notes its dimension for later processes."""
        try:
            dimension = unit_vectors(self._request(_PROBE), 1, None, self._name).shape[1]
        except _RefusedError as refusal:
            raise SetupError(f"RAG_EMBED_URL refuses the model {self._model} ({refusal})") from None
        # Without the note, the next process merely asks again.
        with suppress(OSError):
            self._known_dimension.parent.mkdir(parents=True, exist_ok=True)
            self._known_dimension.write_text(str(dimension))
        return dimension

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        return self._embed(list(texts), query=False)

    def embed_queries(self, texts: Sequence[str]) -> Vectors:
        return self._embed([cut_to(text, self.tokenizer, MAX_TOKENS) for text in texts], query=True)

    def _embed(self, texts: list[str], *, query: bool) -> Vectors:
        counts = self.tokenizer.count(texts)
        if not query and max(counts, default=0) > MAX_TOKENS:
            raise too_long(max(counts), MAX_TOKENS)
        vectors = np.empty((len(texts), self.info.dimension), dtype=np.float32)

        def fill(rows: slice) -> None:
            vectors[rows] = self._batch(texts[rows], query=query)

        with ThreadPoolExecutor(self._settings.embed_concurrency, "embed") as workers:
            # The first failure cancels the requests that have not begun.
            list(workers.map(fill, _batches(counts)))
        return vectors

    def _batch(self, texts: list[str], *, query: bool) -> Vectors:
        try:
            return self._checked(self._request(texts), len(texts))
        except _RefusedError as refusal:
            # Servers do not publish their limits on a batch or a text, so halving finds them.
            if half := len(texts) // 2:
                return np.vstack([self._batch(part, query=query) for part in (texts[:half], texts[half:])])
            self._probe()
            if query and (half := len(texts[0]) // 2):
                return self._batch([texts[0][:half]], query=True)
            raise TerminalError(
                f"the embeddings endpoint refused a text ({refusal}); if it is too long, lower RAG_CHUNK_TOKENS"
            ) from None

    def _checked(self, rows: list[Any], count: int) -> Vectors:
        vectors = unit_vectors(rows, count, None, self._name)
        if vectors.shape[1] != self.info.dimension:
            self._known_dimension.unlink(missing_ok=True)
            raise SetupError(
                f"{self._name} now returns {vectors.shape[1]} dimensions in place of {self.info.dimension}; "
                "restore the model behind RAG_EMBED_URL, or restart and reindex"
            )
        return vectors

    def _request(self, texts: list[str]) -> list[Any]:
        # Some servers refuse an empty string.
        body = {"model": self._model, "input": [text or " " for text in texts], "encoding_format": "float"}
        for attempt in range(1, ATTEMPTS + 1):
            pause = FIRST_PAUSE_SECONDS * 2 ** (attempt - 1) * random.uniform(0.75, 1.25)
            try:
                response = self._post(body)
            except httpx.RequestError as error:
                cause = type(error).__name__
            else:
                if response.status_code not in (408, 409, 429) and response.status_code < 500:
                    return self._rows(response, len(texts))
                cause = f"HTTP {response.status_code}"
                pause = max(pause, min(_retry_after(response), _LONGEST_HOLD_SECONDS))
            if attempt == ATTEMPTS:
                break
            log("embed.retrying", model=self._name, cause=cause, attempt=attempt, seconds=round(pause, 1))
            # A rate limit is the account's, so every worker holds back.
            self._resume_at = max(self._resume_at, time.monotonic() + pause)
        raise TransientError(f"the embeddings endpoint at RAG_EMBED_URL is away ({cause})")

    def _post(self, body: dict[str, Any]) -> httpx.Response:
        with self._slots():
            while (remaining := self._resume_at - time.monotonic()) > 0:
                if remaining > LONGEST_PAUSE_SECONDS:
                    raise TransientError(
                        f"the embeddings endpoint at RAG_EMBED_URL asks for no requests for {remaining:.0f} s"
                    )
                time.sleep(remaining)
            return self._client().post(self._url, json=body, headers=self._headers)

    def _rows(self, response: httpx.Response, count: int) -> list[Any]:
        status = f"HTTP {response.status_code}"
        if response.status_code in _REFUSALS:
            raise _RefusedError(status)
        if response.status_code in (401, 403):
            raise SetupError(f"the embeddings endpoint does not accept RAG_EMBED_API_KEY ({status})")
        if not response.is_success:
            raise SetupError(f"RAG_EMBED_URL does not serve the model {self._model} ({status}); check both")
        with suppress(ValueError, TypeError, KeyError):
            items = sorted(response.json()["data"], key=lambda item: item["index"])
            if [item["index"] for item in items] == list(range(count)):
                return [item["embedding"] for item in items]
        raise SetupError("the reply from RAG_EMBED_URL does not hold one numbered embedding for each text")


def _embeddings_url(base: str | None) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL((base or "").strip())
        if url.scheme in ("http", "https") and url.host:
            return url.copy_with(path=url.path.rstrip("/").removesuffix("/embeddings") + "/embeddings")
    raise SetupError("set RAG_EMBED_URL to the endpoint's base address, such as http://localhost:8080/v1")


def _authorization(key: str | None) -> dict[str, str]:
    if not (key := (key or "").strip()):
        return {}
    if not (key.isascii() and key.isprintable()):
        raise SetupError("RAG_EMBED_API_KEY holds a character that a header cannot carry")
    return {"Authorization": f"Bearer {key}"}


def _batches(counts: list[int]) -> Iterator[slice]:
    start = tokens = 0
    for row, count in enumerate(counts):
        if row > start and (row - start == TEXTS_PER_REQUEST or tokens + count > TOKENS_PER_REQUEST):
            yield slice(start, row)
            start, tokens = row, 0
        tokens += count
    if counts:
        yield slice(start, len(counts))


def _retry_after(response: httpx.Response) -> float:
    """The header holds seconds or a date."""
    value = response.headers.get("Retry-After", "")
    try:
        return float(value)
    except ValueError:
        date = parsedate_tz(value)
        return mktime_tz(date) - time.time() if date else 0
