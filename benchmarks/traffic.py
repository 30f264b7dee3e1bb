"""Times events from a plain NATS client's publishing them to a plain Milvus client's seeing what they did."""

import asyncio
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from statistics import median
from types import SimpleNamespace
from typing import Any

import nats
import numpy as np
from pymilvus import MilvusClient

from benchmarks.bench import Bench
from benchmarks.corpus import Event, deletion
from benchmarks.dev import PATIENCE_SECONDS, Dev, started_dev, wait
from benchmarks.homes import Home
from benchmarks.tables import Figures, listed, table, verdicts
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.settings import load_settings

RATE = 10
KINDS = {"message.created": "Publish to searchable", "message.deleted": "Delete to gone"}
# Publishes and deletes take turns of this many, so that both meet the same conditions.
_TURN = 50
# A change is seen up to this much late. A look is by primary key, which costs little however large the index is.
_LOOK_SECONDS = 0.05
_WARM_SECONDS = 0.5


def steady(bench: Bench, dev: Dev) -> Iterator[tuple[float, Event]]:
    """New messages and deletes of stored ones, with the second at which each is due. It stores those first."""
    doomed = list(islice(bench.messages, bench.sizes.stream_seconds * RATE // 2))
    dev.store(doomed)
    dev.wait_until_idle()

    def events() -> Iterator[Event]:
        for start in range(0, len(doomed), _TURN):
            turn = doomed[start : start + _TURN]
            yield from islice(bench.messages, len(turn))
            yield from map(deletion, turn)

    return ((number / RATE, event) for number, event in enumerate(events()))


def watch(dev: Dev, plan: Iterable[tuple[float, Event]], going_on: Callable[[], bool] = lambda: True) -> Figures:
    """For each type of event, when each was sent and when it was seen. Nothing is sent once `going_on` is false."""
    traffic = _Traffic(dev)
    asyncio.run(traffic.run(plan, going_on))
    traffic.confirm_by_search()
    return {"times": traffic.times, "look_seconds": median(traffic.looks)}


class _Traffic:
    def __init__(self, dev: Dev) -> None:
        self._dev, self._started = dev, time.monotonic()
        self._waiting: dict[str, tuple[str, float]] = {}
        self._sent: dict[str, str] = {}
        self.times: dict[str, list[tuple[float, float]]] = {}
        self.looks: list[float] = []

    def _now(self) -> float:
        return time.monotonic() - self._started

    async def run(self, plan: Iterable[tuple[float, Event]], going_on: Callable[[], bool]) -> None:
        publishing = asyncio.create_task(self._publish(plan, going_on))
        while not publishing.done() or (self._waiting and not publishing.exception()):
            started = self._now()
            if self._waiting:
                await self._look()
                self.looks.append(self._now() - started)
            # Where a look is slow, the pause is as long, or looking would take a core from what is measured.
            spent = self._now() - started
            await asyncio.sleep(max(_LOOK_SECONDS - spent, spent))
        await publishing

    async def _publish(self, plan: Iterable[tuple[float, Event]], going_on: Callable[[], bool]) -> None:
        async with await nats.connect(self._dev.nats_url) as client:
            for due, event in plan:
                await asyncio.sleep(due - self._now())
                if not going_on():
                    break
                row = DocumentKey(event["team_id"], "message", event["payload"]["message_id"]).chunk_id(0)
                self._sent[row], self._waiting[row] = event["event_type"], (event["event_type"], self._now())
                await client.jetstream().publish(event["event_type"], json.dumps(event).encode())

    async def _look(self) -> None:
        asked = list(self._waiting)
        rows = await asyncio.to_thread(self._dev.milvus.get, self._dev.alias, asked, output_fields=["chunk_id"])
        present = {row["chunk_id"] for row in rows}
        for row in asked:
            kind, sent = self._waiting[row]
            if (row in present) == (kind == "message.created"):
                del self._waiting[row]
                self.times.setdefault(kind, []).append((round(sent, 3), round(self._now(), 3)))
            elif self._now() - sent > PATIENCE_SECONDS:
                raise RuntimeError(f"a {kind} had no effect in {PATIENCE_SECONDS} s")

    def confirm_by_search(self) -> None:
        """A search by vector must agree with the looks."""
        (hits,) = self._dev.milvus.search(
            self._dev.alias,
            [[1.0] * self._dev.dimension],
            anns_field="embedding",
            filter=f"chunk_id in {json.dumps(list(self._sent))}",
            limit=len(self._sent),
            output_fields=["chunk_id"],
        )
        published = {row for row, kind in self._sent.items() if kind == "message.created"}
        if wrong := published ^ {hit["entity"]["chunk_id"] for hit in hits}:
            raise RuntimeError(f"a search and a look by key disagree about {len(wrong)} messages")


def delays(figures: Figures, kind: str) -> list[float]:
    return [seen - sent for sent, seen in sorted(figures["times"][kind])]


def sent_steadily(dev: Dev, events: list[Event]) -> list[float]:
    """The delay of each. They are of one type."""
    return delays(watch(dev, ((number / RATE, each) for number, each in enumerate(events))), events[0]["event_type"])


@contextmanager
def warm_dev(home: Home, messages: Iterator[Event]) -> Iterator[Any]:
    """Of either release, so it has only what `watch` needs. Its live run has taken over from the sensors."""
    with started_dev(home, {}) as endpoints, closing(MilvusClient(endpoints["milvus"])) as milvus:
        dimension = load_embedder(load_settings()).info.dimension
        dev: Any = SimpleNamespace(
            nats_url=endpoints["nats"], milvus=milvus, alias=home.settings.milvus_alias, dimension=dimension
        )
        wait("the collection", lambda: milvus.has_collection(dev.alias))
        for _ in range(20):
            if max(sent_steadily(dev, list(islice(messages, 20)))) < _WARM_SECONDS:
                break
        yield dev


def report(figures: Figures, target_seconds: float) -> str:
    judged, rows = [], []
    for kind, name in KINDS.items():
        if kind not in figures["times"]:
            judged.append((f"{name}, p95", "none was sent in time", f"{target_seconds} s", False))
            continue
        seconds = np.array(delays(figures, kind))
        middle, p95, longest = np.percentile(seconds, [50, 95, 100])
        judged.append((f"{name}, p95 at {RATE} a second", f"{p95:.2f} s", f"{target_seconds} s", p95 <= target_seconds))
        thirds = listed(map(np.median, np.array_split(seconds, min(3, len(seconds)))), digits=2)
        rows.append((name, len(seconds), f"{middle:.2f}", f"{longest:.2f}", thirds))
    header = ["", "Events", "Median, s", "Longest, s", "Median of each third, s"]
    look = f"Milvus was asked every {_LOOK_SECONDS} s at most, and answered in {figures['look_seconds']:.3f} s."
    return "\n\n".join([verdicts(*judged), table(header, rows), look])
