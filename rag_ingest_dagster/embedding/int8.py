"""The CPU back end: an int8 ONNX graph, one text to an inference, one inference to a core.

A text that runs alone needs no padding, keeps its activations in the core's own cache, and gets a vector that does
not depend on its neighbours. The workers share one session, and so one copy of the weights.
"""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.manifest import GRAPH, Manifest
from rag_ingest_dagster.embedding.prepared import PreparedEmbedder
from rag_ingest_dagster.embedding.protocol import Vectors

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_TEXTS_TOKENIZED_AT_ONCE = 256


class Int8Embedder(PreparedEmbedder):
    def __init__(self, name: str, folder: Path, manifest: Manifest, threads: int) -> None:
        super().__init__(name, folder, manifest)
        self._threads = threads
        self._session = Lazy(lambda: open_session(str(folder / GRAPH)))
        self._workers = Lazy(lambda: ThreadPoolExecutor(threads, "embed"), per_process=True)

    def _fill(self, vectors: Vectors, texts: Sequence[str], prompt: str, *, query: bool) -> None:
        session = self._session()

        def drain(waiting: deque[tuple[int, list[int]]]) -> None:
            while True:
                try:
                    row, ids = waiting.pop()
                except IndexError:
                    return
                vectors[row] = session.run(["vector"], {"ids": np.array([ids], dtype=np.int64)})[0]

        if len(texts) == 1:
            # A search does not queue behind an ingest in the same process.
            drain(deque(enumerate(self._inputs(texts, prompt, query=query))))
            return
        running: list[Future[None]] = []
        for start in range(0, len(texts), _TEXTS_TOKENIZED_AT_ONCE):
            inputs = self._inputs(texts[start : start + _TEXTS_TOKENIZED_AT_ONCE], prompt, query=query)
            # The longest go first, so that the workers finish together.
            waiting = deque(sorted(enumerate(inputs, start), key=lambda item: len(item[1])))
            earlier, running = running, [self._workers().submit(drain, waiting) for _ in range(self._threads)]
            for worker in earlier:
                worker.result()
        for worker in running:
            worker.result()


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
