"""The back ends that run the model's original weights: sentence-transformers as it is, and batches for a GPU."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.manifest import REFERENCE, Manifest
from rag_ingest_dagster.embedding.prepared import PreparedEmbedder
from rag_ingest_dagster.embedding.protocol import Vectors
from rag_ingest_dagster.embedding.tokens import refuse_long
from rag_ingest_dagster.logs import log

Batch = tuple[list[int], NDArray[np.int64], NDArray[np.int64]]
"""The rows that it fills, their padded ids, and their attention mask."""


def _load(folder: Path, device: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    return SentenceTransformer(str(folder / REFERENCE), device=device, local_files_only=True).eval()


def cpu_has_bfloat16() -> bool:
    """Where it has not, torch emulates that format, several times slower than float32."""
    import torch

    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))


def _load_as_suits(folder: Path, device: str) -> Any:
    model = _load(folder, device)
    return model.float() if device == "cpu" and not cpu_has_bfloat16() else model


class ReferenceEmbedder(PreparedEmbedder):
    def __init__(self, name: str, folder: Path, manifest: Manifest, threads: int, device: str) -> None:
        super().__init__(name, folder, manifest)
        self._threads = threads
        self._model = Lazy(lambda: _load_as_suits(folder, device))
        # Its tokenizer is reconfigured by every call.
        self._turn = Lazy(Lock, per_process=True)

    def _fill(self, vectors: Vectors, texts: Sequence[str], prompt: str, *, query: bool) -> None:
        import torch

        if not query:
            refuse_long(texts, self.tokenizer, self.info.max_tokens)
        encode = self._model().encode_query if query else self._model().encode_document
        with self._turn():
            torch.set_num_threads(self._threads)
            vectors[:] = encode(list(texts), prompt=prompt, show_progress_bar=False)


class DeviceEmbedder(PreparedEmbedder):
    """Half precision, in batches of similar length that a thread tokenizes while the device works on earlier ones."""

    def __init__(
        self, name: str, folder: Path, manifest: Manifest, device: str, batch_tokens: int = 32_768, window: int = 2048
    ) -> None:
        super().__init__(name, folder, manifest)
        self._device = device
        self._batch_tokens = batch_tokens
        self._window = window
        self._model = Lazy(self._load_halved)
        self._turn = Lazy(Lock, per_process=True)

    def _load_halved(self) -> Any:
        import torch

        model = _load(self._folder, self._device)
        # A model trained in bfloat16 may overflow float16, so it keeps its own half precision.
        return model if next(model.parameters()).dtype == torch.bfloat16 else model.half()

    def _fill(self, vectors: Vectors, texts: Sequence[str], prompt: str, *, query: bool) -> None:
        import torch

        def tokenize(start: int) -> list[Batch]:
            inputs = self._inputs(texts[start : start + self._window], prompt, query=query)
            return list(padded_batches(inputs, start, self._batch_tokens, self._manifest.padding_id or 0))

        with ThreadPoolExecutor(1, "tokenize") as ahead, self._turn(), torch.inference_mode():
            upcoming = ahead.submit(tokenize, 0)
            for start in range(0, len(texts), self._window):
                batches = upcoming.result()
                if start + self._window < len(texts):
                    upcoming = ahead.submit(tokenize, start + self._window)
                try:
                    outputs = self._finite_outputs(batches)
                except torch.OutOfMemoryError as error:
                    raise TransientError("the GPU is out of memory; free it or set RAG_EMBED_BACKEND=onnx") from error
                vectors[[row for rows, _, _ in batches for row in rows]] = outputs.numpy()

    def _finite_outputs(self, batches: list[Batch]) -> Any:
        """An overflow of float16 is no fault of the text, so the model then goes on in float32."""
        import torch

        # One copy back for a whole window, since each makes us wait for the device.
        outputs = torch.cat([self._forward(ids, mask) for _, ids, mask in batches]).float().cpu()
        if outputs.isfinite().all() or next(self._model().parameters()).dtype != torch.float16:
            return outputs
        log("model.overflows_float16", logging.WARNING, model=self.info.name, note="it runs in float32 from now on")
        # Loaded again, since the cast may have turned weights into infinities.
        self._model = Lazy(lambda: _load(self._folder, self._device).float())
        return self._finite_outputs(batches)

    def _forward(self, ids: NDArray[np.int64], mask: NDArray[np.int64]) -> Any:
        import torch

        features = {
            name: torch.from_numpy(array).to(self._device, non_blocking=True)
            for name, array in (("input_ids", ids), ("attention_mask", mask))
        }
        # A copy, as a view of the CLS rows would keep the batch's every activation on the device.
        return self._model()(features)["sentence_embedding"].clone()


def padded_batches(inputs: list[list[int]], first_row: int, batch_tokens: int, padding_id: int) -> Iterator[Batch]:
    """Longest first, each of at most `batch_tokens` with its padding, or of one text."""
    order = sorted(range(len(inputs)), key=lambda row: -len(inputs[row]))
    taken = 0
    while taken < len(order):
        width = max(1, len(inputs[order[taken]]))
        rows = order[taken : taken + max(1, batch_tokens // width)]
        taken += len(rows)
        mask = np.arange(width) < np.array([len(inputs[row]) for row in rows])[:, None]
        ids = np.full(mask.shape, padding_id, dtype=np.int64)
        ids[mask] = np.concatenate([inputs[row] for row in rows])
        yield [first_row + row for row in rows], ids, mask.astype(np.int64)
