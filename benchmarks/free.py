"""An embedder that costs nothing, so that the pipeline's own work shows. The last release imports this too."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rag_ingest_dagster.domain.generations import ModelInfo
from rag_ingest_dagster.domain.text import Tokenizer
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.embedding.protocol import Embedder, Vectors
from rag_ingest_dagster.settings import load_settings

VARIABLES = {"RAG_PLUGIN": f"{__name__}:parts"}


def random_vectors(count: int, dimension: int) -> Vectors:
    vectors = np.random.default_rng().standard_normal((count, dimension), dtype=np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class FreeEmbedder:
    """The real model in all but a document's vector, which is random. So the real one can take over its home."""

    @cached_property
    def _real(self) -> Embedder:
        return load_embedder(load_settings())

    @property
    def info(self) -> ModelInfo:
        return self._real.info

    @property
    def tokenizer(self) -> Tokenizer:
        return self._real.tokenizer

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        return random_vectors(len(texts), self.info.dimension)

    def embed_queries(self, texts: Sequence[str]) -> Vectors:
        return self._real.embed_queries(texts)


def parts() -> dict[str, object]:
    return {"embedder": FreeEmbedder()}
