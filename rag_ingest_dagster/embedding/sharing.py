"""Lets searches that run at once share a call to the model."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Lock

from rag_ingest_dagster.domain.deadlines import gave_up_on, timeout
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.protocol import Vectors

QUERIES_PER_BATCH = 32
_Waiting = deque[tuple[str, Future[Vectors]]]


class SharedQueries:
    """Nobody waits for company. A lone query runs on its caller's thread, and those that find the model busy gather.

    Up to `lanes` calls are in progress at once, or two if that is more.
    """

    def __init__(self, embed: Callable[[Sequence[str]], Vectors], lanes: int) -> None:
        self._embed = embed
        self._own_lane = Lazy(Lock, per_process=True)
        self._waiting: Lazy[_Waiting] = Lazy(deque, per_process=True)
        self._shared_lanes = Lazy(lambda: ThreadPoolExecutor(max(1, lanes - 1), "queries"), per_process=True)

    def __call__(self, texts: Sequence[str]) -> Vectors:
        if len(texts) != 1:
            return self._embed(texts)
        if not self._waiting() and self._own_lane().acquire(blocking=False):
            try:
                return self._embed(texts)
            finally:
                self._own_lane().release()
        vector: Future[Vectors] = Future()
        self._waiting().append((texts[0], vector))
        self._shared_lanes().submit(self._take_batch)
        if not wait([vector], timeout()).done:
            raise gave_up_on("the embedder")
        return vector.result()

    def _take_batch(self) -> None:
        waiting = self._waiting()
        batch: list[tuple[str, Future[Vectors]]] = []
        with suppress(IndexError):
            while len(batch) < QUERIES_PER_BATCH:
                batch.append(waiting.popleft())
        if batch:
            self._answer(batch)

    def _answer(self, batch: list[tuple[str, Future[Vectors]]]) -> None:
        try:
            vectors = self._embed([text for text, _ in batch])
        except BaseException as error:
            # An outage is everyone's. Any other error, a suspect input's too, may be one query's alone.
            if len(batch) == 1 or type(error) in (TransientError, SetupError):
                for _, vector in batch:
                    vector.set_exception(error)
            else:
                self._answer(batch[: len(batch) // 2])
                self._answer(batch[len(batch) // 2 :])
        else:
            for row, (_, vector) in enumerate(batch):
                vector.set_result(vectors[row : row + 1])
