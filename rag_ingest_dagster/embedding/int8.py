"""The CPU back end: int8 ONNX graphs, one inference to a core.

A long text runs alone: it needs no padding and keeps its activations in the core's own cache. Short ones run several
to an inference, which reads the weights once for them all. Either way a text's vector does not depend on its
neighbours. The workers share the sessions, and so the weights.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.manifest import GRAPH, PACKED_GRAPH, Manifest
from rag_ingest_dagster.embedding.prepared import QUERIES_PER_BATCH, PreparedEmbedder
from rag_ingest_dagster.embedding.protocol import Vectors

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_TEXTS_TOKENIZED_AT_ONCE = 256
_SHORT_TOKENS = 48
_PACK_TOKENS = 192
_Tokenize = Callable[[Sequence[str]], list[list[int]]]


class Int8Model:
    def __init__(self, folder: Path, threads: int) -> None:
        self._threads = threads
        self._short_tokens = _SHORT_TOKENS if (folder / PACKED_GRAPH).exists() else -1
        self._alone = Lazy(lambda: open_session(str(folder / GRAPH)))
        self._packed = Lazy(lambda: open_session(str(folder / PACKED_GRAPH)))
        self._workers = Lazy(lambda: ThreadPoolExecutor(threads, "int8"), per_process=True)

    def fill(self, outputs: Vectors, texts: Sequence[str], tokenize: _Tokenize, *, here: bool = False) -> None:
        """Runs on the workers, or on the caller's thread if `here` or if one inference does it."""

        def drain(waiting: deque[dict[int, list[int]]]) -> None:
            while True:
                try:
                    group = waiting.pop()
                except IndexError:
                    return
                outputs[list(group)] = self._run(list(group.values()))

        running: list[Future[None]] = []
        for start in range(0, len(texts), _TEXTS_TOKENIZED_AT_ONCE):
            waiting = deque(self._groups(enumerate(tokenize(texts[start : start + _TEXTS_TOKENIZED_AT_ONCE]), start)))
            if here or len(waiting) == 1:
                drain(waiting)
                continue
            earlier, running = running, [self._workers().submit(drain, waiting) for _ in range(self._threads)]
            for worker in earlier:
                worker.result()
        for worker in running:
            worker.result()

    def _groups(self, inputs: Iterable[tuple[int, list[int]]]) -> Iterator[dict[int, list[int]]]:
        """The ids of each inference, by row. The longest come last and are taken first, so workers finish together."""
        group: dict[int, list[int]] = {}
        tokens = 0
        for row, ids in sorted(inputs, key=lambda item: len(item[1])):
            if group and (len(ids) > self._short_tokens or tokens + len(ids) > _PACK_TOKENS):
                yield group
                group, tokens = {}, 0
            group[row] = ids
            tokens += len(ids)
        yield group

    def _run(self, inputs: list[list[int]]) -> Vectors:
        # Length alone picks the graph, since the two round differently.
        if len(inputs[0]) > self._short_tokens:
            return self._alone().run(["vector"], {"ids": np.array(inputs, dtype=np.int64)})[0]
        return self._packed().run(["vector"], pack(inputs))[0]


class Int8Embedder(PreparedEmbedder):
    def __init__(self, name: str, folder: Path, manifest: Manifest, threads: int) -> None:
        super().__init__(name, folder, manifest, lanes=threads)
        self._model = Int8Model(folder, threads)

    def _fill(self, vectors: Vectors, texts: Sequence[str], prompt: str, *, query: bool) -> None:
        # A search does not queue behind an ingest in the same process.
        here = query and len(texts) <= QUERIES_PER_BATCH
        self._model.fill(vectors, texts, lambda some: self._inputs(some, prompt, query=query), here=here)


def pack(inputs: list[list[int]]) -> dict[str, NDArray[Any]]:
    """`grid` has each token's number, by position and text. `cells` leads back from a table by text and position."""
    lengths = np.array([len(ids) for ids in inputs])
    real = np.arange(lengths.max()) < lengths[:, None]
    cells = np.flatnonzero(real)
    return {
        "ids": np.fromiter(chain.from_iterable(inputs), np.int64),
        "positions": cells % real.shape[1],
        "grid": (real.cumsum() - 1).reshape(real.shape).T.copy(),
        "cells": cells,
        "real": real[:, None, None].astype(np.float32),
    }


def open_session(graph: str | bytes) -> "InferenceSession":
    """A session without threads of its own: it computes on whichever threads call it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # A memory plan is kept for each shape of input, and nearly every text has its own.
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    # The fused kernel is not vectorized, and takes several times as long as the two that it replaces.
    unwanted = ["SkipLayerNormFusion"]
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=unwanted)
