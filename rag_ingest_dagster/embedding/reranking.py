"""A cross-encoder on this machine's CPU. It reads a query and a text together."""

from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import numpy as np

from rag_ingest_dagster.embedding.int8 import Int8Model
from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.manifest import REFERENCE, RerankerManifest
from rag_ingest_dagster.embedding.model_tokenizer import ModelTokenizer
from rag_ingest_dagster.embedding.protocol import Vectors


class CrossEncoder(Protocol):
    def logits(self, query: str, texts: Sequence[str]) -> Vectors: ...


class LocalReranker:
    takes_non_public = True

    def __init__(self, load: Callable[[], CrossEncoder]) -> None:
        self._model = Lazy(load)

    def relevance(self, query: str, texts: Sequence[str]) -> list[float]:
        if not texts:
            return []
        # The logistic function, in a form that cannot overflow.
        return np.exp(-np.logaddexp(0, -self._model().logits(query, texts).astype(np.float64))).tolist()


class Int8Reranker:
    def __init__(self, folder: Path, manifest: RerankerManifest, threads: int) -> None:
        self._manifest = manifest
        self._tokenizer = ModelTokenizer(folder)
        self._model = Int8Model(folder, threads)

    def logits(self, query: str, texts: Sequence[str]) -> Vectors:
        form = self._manifest
        room = form.sequence_tokens - len(form.opening) - len(form.middle) - len(form.closing)
        # The graph takes the first separator for the query's end, so a query cannot spell one out.
        asked = [token for token in next(self._tokenizer.ids([query])) if token not in form.middle]

        def pair(text: list[int]) -> list[int]:
            """The longer of the two is cut first."""
            kept = asked[: max(room // 2, room - len(text))]
            return [*form.opening, *kept, *form.middle, *text[: room - len(kept)], *form.closing]

        outputs = np.empty((len(texts), 1), dtype=np.float32)
        self._model.fill(outputs, texts, lambda some: list(map(pair, self._tokenizer.ids(some))))
        return outputs[:, 0]


class ReferenceReranker:
    def __init__(self, folder: Path, threads: int) -> None:
        import sentence_transformers
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        self._model: Any = sentence_transformers.CrossEncoder(
            str(folder / REFERENCE), device="cpu", local_files_only=True
        )
        self._threads = threads
        # Its tokenizer is reconfigured by every call.
        self._turn = Lazy(Lock, per_process=True)

    def logits(self, query: str, texts: Sequence[str]) -> Vectors:
        import torch

        with self._turn():
            torch.set_num_threads(self._threads)
            pairs = [(query, text) for text in texts]
            return self._model.predict(pairs, activation_fn=torch.nn.Identity(), show_progress_bar=False)
