"""Two worker processes against one, on PostgreSQL, with an embedder and stores that wait rather than compute."""

import multiprocessing
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from threading import Barrier

import pytest

from benchmarks.bench import Bench, NoDataError
from benchmarks.corpus import write_events
from benchmarks.free import random_vectors
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.capture.files import capture_file
from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.embedding.protocol import Vectors
from rag_ingest_dagster.engine.plans import next_shares
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.settings import MIB, load_settings
from tests.support.servers import PostgresServer

_TARGET = 1.7
# Many batches, so that the figure does not turn on whether their number is even.
_BATCH = 250
# For each message. The vector store has most of it, so that with one lock around that store two could not reach 1.7.
_WAIT_SECONDS = {"embedder": 0.001, "vector store": 0.006, "graph": 0.001}


def _embed(texts: Sequence[str]) -> Vectors:
    time.sleep(_WAIT_SECONDS["embedder"] * len(texts))
    return random_vectors(len(texts), 384)


class _WaitingVectors:
    concurrent_writers = True

    def __init__(self) -> None:
        self.written: list[str] = []

    def upsert(self, generation: Generation, chunks: Sequence[IngestChunk], vectors: Vectors) -> None:
        time.sleep(_WAIT_SECONDS["vector store"] * len(chunks))
        self.written += [chunk.chunk_id for chunk in chunks]

    def exists(self, generation: Generation) -> bool:
        return True

    def _nothing(self, *_: object) -> None: ...

    def __getattr__(self, _: str) -> object:
        return self._nothing


class _WaitingGraph:
    def write(self, subgraphs: Sequence[object], removed: Sequence[object] = ()) -> None:
        time.sleep(_WAIT_SECONDS["graph"] * (len(subgraphs) + len(removed)))

    def close(self) -> None: ...


class _WaitingServices(Services):
    def __init__(self, home: str, ledger_url: str) -> None:
        # With an address, which nothing opens, the graph is locked as a server is.
        settings = load_settings(home=home, ledger_url=ledger_url, neo4j_uri="bolt://unused.invalid")
        super().__init__(settings, Parts(embedder=_embed, store=_WaitingVectors()))

    @cached_property
    def graph(self) -> _WaitingGraph:
        return _WaitingGraph()


def _work(home: str, ledger_url: str, ready: Barrier) -> tuple[float, float, list[str]]:
    with closing(_WaitingServices(home, ledger_url)) as services:
        ledger = services.ledger
        ready.wait(timeout=300)
        started = time.time()
        worker = Worker(services, STEPS)
        while shares := next_shares(ledger, list(Queue)):
            worker.work(replace(shares[0], size=(_BATCH, MIB)))
        return started, time.time(), services.vectors.written


def _race(bench: Bench, ledger_url: str, events: Path, workers: int) -> Figures:
    spawning, count = multiprocessing.get_context("spawn"), bench.sizes.shared_messages
    with tempfile.TemporaryDirectory(dir=bench.scratch) as home:
        with closing(_WaitingServices(home, ledger_url)) as services:
            live_generation(services)
            capture_file(services, events)
        with spawning.Manager() as manager, ProcessPoolExecutor(workers, spawning) as pool:
            ready = manager.Barrier(workers)
            calls = [pool.submit(_work, home, ledger_url, ready) for _ in range(workers)]
            starts, ends, written = zip(*(call.result() for call in calls), strict=True)
    if (distinct := len(set().union(*written))) != count:
        raise RuntimeError(f"{count} messages gave {distinct} chunks")
    return {"workers": workers, "seconds": max(ends) - min(starts), "written": list(map(len, written))}


def measure(bench: Bench) -> Figures:
    """One round is enough, since nearly all of the time is set beforehand."""
    events = write_events(bench.scratch / "shared.jsonl", islice(bench.messages, bench.sizes.shared_messages))
    with ExitStack() as running:
        try:
            server = running.enter_context(PostgresServer())
        except pytest.fail.Exception as error:
            raise NoDataError(f"it needs PostgreSQL: {error.msg.rstrip('.')}") from None
        return {"races": [_race(bench, server.new_database(), events, workers) for workers in (1, 2)]}


def report(figures: Figures) -> str:
    races = figures["races"]
    times = races[0]["seconds"] / races[1]["seconds"]
    rows = [(race["workers"], f"{race['seconds']:.1f}", ", ".join(map(str, race["written"]))) for race in races]
    waits = ", ".join(f"the {part} {1000 * seconds:.0f} ms" for part, seconds in _WAIT_SECONDS.items())
    return "\n\n".join(
        [
            verdicts(("Two workers against one", f"{times:.2f}×", f"{_TARGET}×", times >= _TARGET)),
            table(["Workers", "Seconds", "Messages written by each"], rows),
            f"A batch has {_BATCH} messages, and each of them waits for {waits}.",
        ]
    )
