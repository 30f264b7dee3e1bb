"""What names cost: in an ingest, as the graph grows, and in a search with `expand`, on Ladybug and on Neo4j.

The ingests are real, with the real model, once with names and once with a finder that finds none. The large index is
filled directly and has random vectors. Its messages are runs of the folder's words; every other one names one of many
people, and every one of them names the same firm.
"""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pytest

from benchmarks import corpus
from benchmarks.bench import Bench
from benchmarks.free import random_vectors
from benchmarks.search_index import words_in
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.capture.files import capture_file
from rag_ingest_dagster.domain.clock import SECOND
from rag_ingest_dagster.domain.documents import Document, Status
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.text import Block, Passage
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Batch, live_targets
from rag_ingest_dagster.engine.leases import RUN, leased
from rag_ingest_dagster.indexing.steps.sequence import ASSETS
from rag_ingest_dagster.indexing.storage import live_generation, prepare_storage
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.servers import stop_servers
from rag_ingest_dagster.searching.guarded import search
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.stores.ledger.documents import Placement, Record
from rag_ingest_dagster.text.entities import names_in
from tests.support.servers import Neo4jServer

_MOST_ADDED, _MOST_GROWTH, _MOST_SLOWER = 0.15, 1.3, 3
_WAVE = 2000
# One wave in three meets a checkpoint and takes twice as long. So the last fifth are timed, and at least this many.
_TIMED_WAVES = 4
_MENTIONS = 5
_STEPS_WITH_NAMES = ("normalized_chunks", "neo4j_graph")
_PEOPLE = ["".join(each).capitalize() for each in product("bdgkmnprstvz", "aiou", repeat=3)]


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _ingest(services: Services, file: Path) -> Counter[str]:
    # A process has one Ladybug file open at a time, and changing over costs more than the names do.
    services.graph.ping()
    seconds: Any = Counter(capture=_seconds(partial(capture_file, services, file)))
    with leased(services.ledger, services.settings, RUN) as lease:
        services.ledger.work.take(lease.id, live_targets(services.ledger))
        for name, step in ASSETS.items():
            seconds[name] = _seconds(partial(step.run, Batch(services, lease)))
    return seconds


def _added(bench: Bench, opened: Callable[[Parts], Services]) -> Figures:
    """Only two steps deal with names, so the others' noise is left out of the difference."""
    named, nameless = opened(Parts()), opened(Parts(entities=lambda _: ()))
    pages = corpus.documents(cycle(bench.pages))
    shares: dict[str, list[float]] = {"messages": [], "pages": []}
    for number in range(2 * bench.sizes.rounds + 1):
        for kind, events in (
            ("messages", islice(bench.messages, 4 * bench.sizes.queries)),
            ("pages", islice(pages, 1)),
        ):
            # Every other round goes the other way, and the first only warms up.
            file, turn = corpus.write_events(bench.scratch / f"{kind}{number}.jsonl", events), -1 if number % 2 else 1
            ours, without = [_ingest(each, file) for each in (named, nameless)[::turn]][::turn]
            shares[kind].append(sum(ours[step] - without[step] for step in _STEPS_WITH_NAMES) / without.total())
    return {kind: median(each[1:]) for kind, each in shares.items()}


class _Large:
    """One ledger and one collection, with a graph in each back end."""

    def __init__(self, bench: Bench, views: dict[str, Services]) -> None:
        self._views, self._words, self._random = views, words_in(bench.folder), random.Random(0)
        self._people = _PEOPLE[: bench.sizes.messages[1] // 2 // _MENTIONS]
        self._written = 0
        self._waves: dict[str, list[float]] = {name: [] for name in views}

    def _text(self, length: int) -> str:
        start = self._random.randint(0, len(self._words) - length)
        return " ".join(self._words[start : start + length])

    def _message(self, number: int) -> tuple[Document, str]:
        person = f" with {self._random.choice(self._people)}" if number % 2 else ""
        text = f"{self._text(14)}{person} at Everywhere Limited"
        state = Document(
            key=DocumentKey(corpus.TEAM, "message", str(number)),
            digest="",
            receipt=0,
            source_type="message",
            created_at=(1_700_000_000 + number) * SECOND,
            content="text",
            channel_id=f"c{number % 20}",
            reply_to=None if number % 5 != 4 else str(number - 3),
            names=names_in([Block(text)]),
        )
        return state, text

    def grow(self, size: int) -> None:
        services = next(iter(self._views.values()))
        generation, documents = live_generation(services), services.ledger.documents
        while (count := min(_WAVE, size - self._written)) > 0:
            rows = [self._message(number) for number in range(self._written, self._written + count)]
            self._written += count
            documents.place(Placement(state.key, "events", Queue.CHAT, 0, 0) for state, _ in rows)
            documents.save([Record(state.key, state, Status.INDEXED, visibility="public") for state, _ in rows])
            chunks = [state.chunk(0, Passage(text, 0)) for state, text in rows]
            services.vectors.upsert(generation, chunks, random_vectors(count, generation.model.dimension))
            subgraphs = [state.subgraph() for state, _ in rows]
            for name, view in self._views.items():
                self._waves[name].append(1000 * _seconds(partial(view.graph.write, subgraphs)) / count)
        services.vectors.finish(generation)

    def figures(self, name: str, queries: int) -> Figures:
        ask = partial(search, self._views[name], where=SearchFilter(corpus.TEAM))
        texts = [self._text(8) for _ in range(2 * queries)]
        if not any(match.path for text in texts[:5] for match in ask(text, expand=True, top_k=30)):
            raise RuntimeError("the graph led nowhere, so its cost would not be measured")
        # Each has a query of its own, so that none gains from another's caches.
        times = [1000 * _seconds(partial(ask, text, expand=bool(turn % 2))) for turn, text in enumerate(texts)]
        plain, expanded = (float(np.percentile(times[turn::2], 95)) for turn in (0, 1))
        waves = self._waves[name]
        write = median(waves[-max(_TIMED_WAVES, len(waves) // 5) :])
        return {"messages": self._written, "write_ms": write, "plain_ms": plain, "expand_ms": expanded}


def measure(bench: Bench) -> Figures:
    with ExitStack() as running:
        backends: dict[str, dict[str, Any]] = {"Ladybug": {}}
        missing = None
        try:
            server = running.enter_context(Neo4jServer())
            backends["Neo4j"] = {"neo4j_uri": server.uri, "neo4j_user": server.user, "neo4j_password": server.password}
        except pytest.fail.Exception as error:
            missing = error.msg

        def opened(home: str, backend: str, parts: Parts) -> Services:
            settings = load_settings(home=bench.scratch / home, **backends[backend])
            running.callback(stop_servers, settings)
            services = running.enter_context(closing(Services(settings, parts)))
            prepare_storage(services.ledger, services.vectors, live_generation(services))
            return services

        def small(backend: str, parts: Parts) -> Services:
            return opened(f"{backend}-{parts.entities is None}", backend, parts)

        figures = {name: {"added": _added(bench, partial(small, name)), "sizes": []} for name in backends}
        large = _Large(bench, {name: opened("large", name, Parts()) for name in backends})
        for size in bench.sizes.messages:
            large.grow(size)
            for name in backends:
                figures[name]["sizes"].append(large.figures(name, bench.sizes.queries))
    return {"backends": figures, "missing": missing}


def report(figures: Figures) -> str:
    checks, rows = [], []
    for name, found in figures["backends"].items():
        for kind, share in found["added"].items():
            checks.append((f"{name}: names add to an ingest of {kind}", f"{share:.1%}", "15%", share <= _MOST_ADDED))
        small, large = found["sizes"]
        growth = large["write_ms"] / small["write_ms"]
        checks.append(
            (f"{name}: growth of a message's write", f"{growth:.2f}×", f"{_MOST_GROWTH}×", growth <= _MOST_GROWTH)
        )
        for size in found["sizes"]:
            slower, count = size["expand_ms"] / size["plain_ms"], f"{size['messages']:,}"
            checks.append(
                (f"{name}: p95 with `expand` at {count}", f"{slower:.2f}×", f"{_MOST_SLOWER}×", slower <= _MOST_SLOWER)
            )
            rows.append((name, count, f"{size['write_ms']:.3f}", f"{size['plain_ms']:.0f}", f"{size['expand_ms']:.0f}"))
    header = ["Graph", "Messages", "Graph write per message, ms", "Plain p95, ms", "With `expand`, ms"]
    missing = f"\n\nNeo4j was not measured: {figures['missing']}" if figures["missing"] else ""
    return f"{verdicts(*checks)}\n\n{table(header, rows)}{missing}"
