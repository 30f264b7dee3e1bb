"""Turns a user's simple embedder into a whole `Embedder`."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock, Thread
from typing import Any

import numpy as np

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import ModelInfo
from rag_ingest_dagster.domain.text import Tokenizer
from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.protocol import Embedder, Vectors
from rag_ingest_dagster.embedding.tokens import WordTokenizer, cut_to, refuse_long
from rag_ingest_dagster.embedding.vectors import unit_vectors

DEFAULT_MAX_TOKENS = 8192
_TEXTS_PER_CALL = 256


def as_embedder(thing: Any) -> Embedder:
    """Takes an `Embedder`, a function from texts to vectors, or an object with `embed` or `embed_documents`."""
    if isinstance(thing, type):
        raise SetupError(f"the embedder {thing.__name__} is a class; pass an instance of it")
    # isinstance would read the properties, and so load a model.
    members = ("info", "tokenizer", "embed_documents", "embed_queries")
    if all(inspect.getattr_static(thing, member, None) is not None for member in members):
        return thing
    for embed in (getattr(thing, "embed_documents", None), getattr(thing, "embed", None), thing):
        if callable(embed):
            return _Adapted(thing, embed)
    raise SetupError(
        f"{type(thing).__name__} is no embedder: pass a function from texts to vectors, or an object with embed(texts)"
    )


class _Adapted:
    def __init__(self, thing: Any, embed: Callable[[list[str]], Any]) -> None:
        self._embed = embed
        self._embed_query = getattr(thing, "embed_query", None)
        self._name = str(getattr(thing, "name", None) or _name_in_code(thing))
        self._dimension = _positive(thing, "dimension")
        self._max_tokens = _positive(thing, "max_tokens") or DEFAULT_MAX_TOKENS
        self._info = Lazy(self._describe)
        # We promise to be safe on several threads, and the user's code has not.
        self._turn = Lazy(Lock, per_process=True)
        own: Any = getattr(thing, "tokenizer", None)
        self.tokenizer: Tokenizer = own if hasattr(own, "count") and hasattr(own, "offsets") else WordTokenizer()

    @property
    def info(self) -> ModelInfo:
        return self._info()

    def _describe(self) -> ModelInfo:
        dimension = self._dimension or self._vectors(["dimension"], None).shape[1]
        return ModelInfo(self._name, f"custom:{self._name}:{dimension}", dimension, self._max_tokens)

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        refuse_long(texts, self.tokenizer, self._max_tokens)
        vectors = np.empty((len(texts), self.info.dimension), dtype=np.float32)
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            rows = slice(start, start + _TEXTS_PER_CALL)
            vectors[rows] = self._vectors(list(texts[rows]), self.info.dimension)
        return vectors

    def embed_queries(self, texts: Sequence[str]) -> Vectors:
        vectors = np.empty((len(texts), self.info.dimension), dtype=np.float32)
        for row, text in enumerate(texts):
            query = cut_to(text, self.tokenizer, self._max_tokens)
            output = [self._call(self._embed_query, query)] if self._embed_query else self._call(self._embed, [query])
            vectors[row] = unit_vectors(output, 1, self.info.dimension, self._name)[0]
        return vectors

    def _vectors(self, texts: list[str], dimension: int | None) -> Vectors:
        return unit_vectors(self._call(self._embed, texts), len(texts), dimension, self._name)

    def _call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        with self._turn():
            output = function(argument)
            if inspect.isawaitable(output):
                output = asyncio.run_coroutine_threadsafe(asyncio.wait_for(output, None), _LOOP()).result()
            return list(output) if hasattr(output, "__next__") else output


def _name_in_code(thing: Any) -> str:
    while isinstance(thing, partial):
        thing = thing.func
    return getattr(thing, "__qualname__", type(thing).__qualname__)


def _positive(thing: Any, attribute: str) -> int | None:
    value = getattr(thing, attribute, None)
    if value is not None and not (isinstance(value, int | np.integer) and value > 0):
        raise SetupError(f"the embedder's {attribute} must be a positive whole number")
    return None if value is None else int(value)


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="embedder-loop", daemon=True).start()
    return loop


# One lasting loop, since an async client's connections belong to the loop that opened them.
_LOOP = Lazy(_start_loop, per_process=True)
