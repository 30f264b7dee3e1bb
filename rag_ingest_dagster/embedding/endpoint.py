"""The back end for an OpenAI-compatible `/embeddings` endpoint.

Text Embeddings Inference (TEI) cuts long texts short on that route without a word. So once a reply shows a server to
be TEI, its own `/embed` is used, which can be told not to.
"""

import hashlib
import json
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
from more_itertools import constrained_batches

from rag_ingest_dagster.domain.errors import SetupError, SuspectInputError, TerminalError, TransientError
from rag_ingest_dagster.domain.generations import ModelInfo
from rag_ingest_dagster.domain.text import Tokenizer
from rag_ingest_dagster.embedding.cache import prepared_folder
from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.model_tokenizer import ModelTokenizer
from rag_ingest_dagster.embedding.prepared import shared
from rag_ingest_dagster.embedding.protocol import Vectors
from rag_ingest_dagster.embedding.remote import FOR_INGEST, FOR_SEARCH, RefusedError, Remote
from rag_ingest_dagster.embedding.tokens import WordTokenizer, cut_to, too_long
from rag_ingest_dagster.embedding.vectors import unit_vectors
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings, revealed

MAX_TOKENS = 8191
TEXTS_PER_REQUEST = 64
TOKENS_PER_REQUEST = 32_768
_PROBE = ["dimension"]
_TEI_HEADER = "x-compute-tokens"
_SPECIAL_TOKENS = 2


class _TeiLimits(NamedTuple):
    """As TEI's `/info` names them."""

    max_input_length: int
    max_client_batch_size: int

    @classmethod
    def parse(cls, info: bytes) -> "_TeiLimits | None":
        with suppress(ValueError, TypeError, KeyError):
            limits = cls(*(int(json.loads(info)[field]) for field in cls._fields))
            if limits.max_input_length > _SPECIAL_TOKENS and limits.max_client_batch_size > 0:
                return limits
        return None


class EndpointEmbedder:
    def __init__(self, name: str, model: str, settings: Settings) -> None:
        self._name = name
        self._model = model
        self._settings = settings
        url, key = revealed(settings.embed_url), revealed(settings.embed_api_key)
        self._remote = Remote("RAG_EMBED", url, key, settings.embed_key_header, settings.embed_concurrency)
        base = self._remote.url.path.rstrip("/").removesuffix("/embeddings")
        self._path, self._tei_root = f"{base}/embeddings", base.removesuffix("/v1")
        self._info = Lazy(self._describe)
        self._tokenizer = Lazy(self._load_tokenizer)
        note = hashlib.sha256(f"{self._remote.url.copy_with(path=self._path)}\n{model}".encode()).hexdigest()[:32]
        self._known_dimension = settings.cache_dir / "endpoints" / note
        self._known_tei = self._known_dimension.with_suffix(".tei")
        self._tei = _TeiLimits.parse(_noted(self._known_tei))
        self._tei_is_hidden = False
        self._queries = shared(partial(self._embed, query=True), settings.embed_concurrency)

    @property
    def info(self) -> ModelInfo:
        return self._info()

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer()

    def forget_dimension(self) -> None:
        """The next use asks the endpoint again."""
        self._known_dimension.unlink(missing_ok=True)
        self._forget_tei()
        self._info = Lazy(self._describe)

    def _forget_tei(self) -> None:
        self._known_tei.unlink(missing_ok=True)
        self._tei = None

    def _load_tokenizer(self) -> Tokenizer:
        if not (name := self._settings.embed_tokenizer):
            return WordTokenizer()
        return ModelTokenizer(prepared_folder(self._settings.cache_dir, name, "tokenizer"))

    def _describe(self) -> ModelInfo:
        try:
            dimension = int(_noted(self._known_dimension))
        except ValueError:
            dimension = self._probe()
        max_tokens = min(self._tei.max_input_length - _SPECIAL_TOKENS, MAX_TOKENS) if self._tei else MAX_TOKENS
        return ModelInfo(self._name, f"{self._name}:{dimension}", dimension, max_tokens)

    def _probe(self) -> int:
        """Proves that the endpoint serves the model, and notes its dimension for later processes."""
        try:
            dimension = unit_vectors(self._request(_PROBE, query=False), 1, None, self._name).shape[1]
        except RefusedError as refusal:
            raise SetupError(f"RAG_EMBED_URL refuses the model {self._model} ({refusal})") from None
        except SuspectInputError as error:
            # The text was ours, so no document is under suspicion.
            raise TransientError(str(error)) from None
        _note(self._known_dimension, str(dimension))
        return dimension

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        return self._embed(texts, query=False)

    def embed_queries(self, texts: Sequence[str]) -> Vectors:
        return self._queries([cut_to(text, self.tokenizer, MAX_TOKENS) for text in texts])

    def _embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        counts = self.tokenizer.count(texts)
        if not query and max(counts, default=0) > MAX_TOKENS:
            raise too_long(max(counts), MAX_TOKENS)
        vectors = np.empty((len(texts), self.info.dimension), dtype=np.float32)
        usual = min(self._tei.max_client_batch_size, TEXTS_PER_REQUEST) if self._tei else TEXTS_PER_REQUEST

        most = self._settings.embed_batch_size or usual
        batches = constrained_batches(range(len(texts)), TOKENS_PER_REQUEST, most, counts.__getitem__, strict=False)

        def fill(rows: Sequence[int]) -> None:
            vectors[list(rows)] = self._batch([texts[row] for row in rows], query=query)

        with ThreadPoolExecutor(self._settings.embed_concurrency, "embed") as workers:
            # The first failure cancels the requests that have not begun.
            list(workers.map(fill, batches))
        return vectors

    def _batch(self, texts: Sequence[str], *, query: bool) -> Vectors:
        try:
            return self._checked(self._request(texts, query=query), len(texts))
        except RefusedError as refusal:
            # Most servers do not publish their limits on a batch or a text, so halving finds them.
            if half := len(texts) // 2:
                return np.vstack([self._batch(part, query=query) for part in (texts[:half], texts[half:])])
            self._probe()
            if query and (half := len(texts[0]) // 2):
                return self._batch([texts[0][:half]], query=True)
            raise TerminalError(
                f"the embeddings endpoint refused a text ({refusal}); "
                "if it is too long, set RAG_EMBED_TOKENIZER or lower RAG_CHUNK_TOKENS"
            ) from None

    def _checked(self, rows: Any, count: int) -> Vectors:
        vectors = unit_vectors(rows, count, None, self._name)
        if vectors.shape[1] != self.info.dimension:
            self._known_dimension.unlink(missing_ok=True)
            raise SetupError(
                f"{self._name} now returns {vectors.shape[1]} dimensions in place of {self.info.dimension}; "
                "restore the model behind RAG_EMBED_URL, or restart and reindex"
            )
        return vectors

    def _request(self, texts: Sequence[str], *, query: bool) -> Any:
        # Some servers refuse an empty string.
        texts, patience = [text or " " for text in texts], FOR_SEARCH if query else FOR_INGEST
        if self._tei:
            response = self._remote.post(f"{self._tei_root}/embed", {"inputs": texts, "truncate": query}, patience)
            if response.is_success:
                with suppress(ValueError):
                    return response.json()
            # Another kind of server has taken the address, or a gateway keeps that route from us.
            self._forget_tei()
            self._give_up_on_tei()
        body = {"model": self._model, "input": texts, "encoding_format": "float"}
        response = self._remote.post(self._path, body, patience)
        if _TEI_HEADER in response.headers and not self._tei_is_hidden:
            info = self._remote.send("GET", f"{self._tei_root}/info", None, patience)
            if limits := _TeiLimits.parse(info.content):
                self._tei = limits
                _note(self._known_tei, json.dumps(limits._asdict()))
                return self._request(texts, query=query)
            self._give_up_on_tei()
        return self._rows(response, len(texts))

    def _give_up_on_tei(self) -> None:
        self._tei_is_hidden = True
        note = "TEI's /info or /embed does not answer; if the server is TEI, start it with --auto-truncate false"
        log("embed.may_be_cut_short", logging.WARNING, model=self._name, note=note)

    def _rows(self, response: httpx.Response, count: int) -> list[Any]:
        if not response.is_success:
            status = f"HTTP {response.status_code}"
            raise SetupError(f"RAG_EMBED_URL does not serve the model {self._model} ({status}); check both")
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            # Gemini leaves out a field that is 0.
            items = sorted(response.json()["data"], key=lambda item: item.get("index", 0))
            if [item.get("index", 0) for item in items] == list(range(count)):
                return [item["embedding"] for item in items]
        raise SetupError("the reply from RAG_EMBED_URL does not hold one numbered embedding for each text")


def _noted(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _note(file: Path, content: str) -> None:
    # Without the note, the next process merely asks again.
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
