"""A running `rag-ingest dev`, used from outside: a plain NATS client publishes, and a plain Milvus client searches."""

import asyncio
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice

import nats
from dagster import DagsterInstance
from pymilvus import MilvusClient

from benchmarks.corpus import TEAM, Event, write_events
from benchmarks.homes import RAG_INGEST, Home, fresh_home
from rag_ingest_dagster.local.servers import running_url
from rag_ingest_dagster.orchestration.instance import open_instance
from rag_ingest_dagster.pipeline.health import last_ticks
from rag_ingest_dagster.pipeline.services import Services

_PATIENCE_SECONDS = 300
# A message is seen up to this much late. Asking more often would take time from the runs that are measured.
_POLL_SECONDS = 0.25


def _wait(what: str, done: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(0.1)


class Dev:
    def __init__(self, home: Home, services: Services, instance: DagsterInstance, messages: Iterator[Event]) -> None:
        self.home, self.instance = home, instance
        self._services, self._messages = services, messages
        self.milvus = MilvusClient(running_url(home.settings, "milvus"))

    def send(self, offsets: Sequence[float]) -> list[tuple[float, float]]:
        """Publishes a message at each offset from now. Gives, for each, when it was sent and when it was found."""
        return asyncio.run(self._send(offsets))

    def wait_until_idle(self) -> None:
        _wait("the runs to end", lambda: all(run.is_finished for run in self.instance.get_runs(limit=10)))

    def wait_for_tick(self) -> None:
        """Returns as a tick of the NATS sensor ends."""
        before = last_ticks(self._services)["nats"]
        _wait("a tick", lambda: last_ticks(self._services)["nats"] != before)

    async def _send(self, offsets: Sequence[float]) -> list[tuple[float, float]]:
        sent: dict[str, float] = {}
        found: dict[str, float] = {}
        client = await nats.connect(running_url(self.home.settings, "nats"))
        started = time.monotonic()

        async def publish() -> None:
            for offset, event in zip(offsets, islice(self._messages, len(offsets)), strict=True):
                await asyncio.sleep(started + offset - time.monotonic())
                sent[event["payload"]["message_id"]] = time.monotonic() - started
                await client.jetstream().publish(event["event_type"], json.dumps(event).encode())

        async def watch() -> None:
            while len(found) < len(offsets):
                if time.monotonic() - started > offsets[-1] + _PATIENCE_SECONDS:
                    raise RuntimeError(f"{len(offsets) - len(found)} messages never became searchable")
                await asyncio.sleep(_POLL_SECONDS)
                if waiting := [name for name in sent if name not in found]:
                    hits = await asyncio.to_thread(self._searchable, waiting)
                    found.update(dict.fromkeys(hits, time.monotonic() - started))

        try:
            await asyncio.gather(publish(), watch())
        finally:
            await client.close()
        return [(at, found[name]) for name, at in sent.items()]

    def _searchable(self, ids: list[str]) -> list[str]:
        alias, live = self.home.settings.milvus_alias, self._services.ledger.generations.live()
        (hits,) = self.milvus.search(
            alias,
            [[1.0] * live.model.dimension],
            anns_field="embedding",
            filter=f'team_id == "{TEAM}" and source_id in {json.dumps(ids)}',
            limit=len(ids),
            output_fields=["source_id"],
        )
        return [hit["entity"]["source_id"] for hit in hits]


@contextmanager
def running_dev(messages: Iterator[Event]) -> Iterator[Dev]:
    """It is handed over idle, with a message indexed by `ingest` and another by a sensor's run."""
    with fresh_home() as home:
        home.run("ingest", "--events", write_events(home.settings.home / "first.jsonl", islice(messages, 1)))
        log = home.settings.home / "dev.log"
        with log.open("w") as errors:
            process = subprocess.Popen(
                [*RAG_INGEST, "dev", "--json"], stdout=subprocess.PIPE, stderr=errors, env=os.environ | home.variables
            )
        with process:
            try:
                # It prints its addresses once everything is up.
                if "endpoints" not in json.loads(process.stdout.readline() or "{}"):
                    raise RuntimeError(f"`dev` did not start:\n{log.read_text()}")
                with closing(Services(home.settings)) as services, open_instance(home.settings) as instance:
                    dev = Dev(home, services, instance, messages)
                    with closing(dev.milvus):
                        dev.send([0])
                        dev.wait_until_idle()
                        yield dev
            finally:
                process.terminate()
