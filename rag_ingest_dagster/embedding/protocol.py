"""What the pipeline and search ask of a model."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rag_ingest_dagster.domain.generations import ModelInfo
from rag_ingest_dagster.domain.text import Tokenizer

Vectors = NDArray[np.float32]


@runtime_checkable
class Embedder(Protocol):
    """Vectors have unit length. Safe to call from several threads.

    `info` loads no weights and no tokenizer, and `tokenizer` loads no weights: many runs need neither.
    """

    @property
    def info(self) -> ModelInfo: ...

    @property
    def tokenizer(self) -> Tokenizer: ...

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        """One row per text, in order. A text over `info.max_tokens` is a `TerminalError`, never cut short."""
        ...

    def embed_queries(self, texts: Sequence[str]) -> Vectors:
        """One row per query, in order. A query over the model's limit is cut to it."""
        ...


class Reranker(Protocol):
    """Safe to call from several threads. A model is loaded by the first call that needs it."""

    @property
    def takes_non_public(self) -> bool:
        """If false, the caller must pass public texts only."""
        ...

    def relevance(self, query: str, texts: Sequence[str]) -> list[float]:
        """From 0 to 1 for each text, in order, and comparable between queries. A pair that is too long is cut."""
        ...
