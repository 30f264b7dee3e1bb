"""What the back ends that run a prepared model on this machine have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.sharing import SharedCalls
from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.manifest import Manifest
from rag_ingest_dagster.embedding.model_tokenizer import ModelTokenizer
from rag_ingest_dagster.embedding.protocol import Vectors
from rag_ingest_dagster.embedding.vectors import unit_vectors

QUERIES_PER_BATCH = 32
_Embed = Callable[[Sequence[str]], Vectors]


def shared(embed: _Embed, lanes: int) -> _Embed:
    """Lone queries that find the model busy go together. So many calls are under way at once, and at least two."""
    calls = Lazy(lambda: SharedCalls("the embedder", max(lanes, 2), (TransientError, SetupError)), per_process=True)
    return lambda texts: calls()(None, texts[0], embed, QUERIES_PER_BATCH)[None] if len(texts) == 1 else embed(texts)


class PreparedEmbedder(ABC):
    def __init__(self, name: str, folder: Path, manifest: Manifest, lanes: int = 1) -> None:
        self.info = manifest.info(name)
        self.tokenizer = ModelTokenizer(folder)
        self._folder = folder
        self._manifest = manifest
        self._queries = shared(partial(self._checked, prompt=manifest.query_prompt, query=True), lanes)

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        return self._checked(texts, self._manifest.document_prompt, query=False)

    def embed_queries(self, texts: Sequence[str]) -> Vectors:
        return self._queries(texts)

    def _checked(self, texts: Sequence[str], prompt: str, *, query: bool) -> Vectors:
        vectors = np.empty((len(texts), self.info.dimension), dtype=np.float32)
        if len(texts):
            self._fill(vectors, texts, prompt, query=query)
        return unit_vectors(vectors, len(texts), self.info.dimension, self.info.name)

    def _inputs(self, texts: Sequence[str], prompt: str, *, query: bool) -> list[list[int]]:
        return self.tokenizer.inputs(texts, prompt, self._manifest.sequence_tokens, cut=query)

    @abstractmethod
    def _fill(self, vectors: Vectors, texts: Sequence[str], prompt: str, *, query: bool) -> None:
        """Writes each text's vector, of any length, into its row."""
