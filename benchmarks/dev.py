"""A running `rag-ingest dev`, with the plain clients by which it is used from outside."""

import asyncio
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import islice

import nats
import psutil
from dagster import DagsterEventType, DagsterInstance
from pymilvus import MilvusClient

from benchmarks.corpus import TEAM, Event
from benchmarks.homes import RAG_INGEST, Home
from rag_ingest_dagster.capture.streams import uncaptured
from rag_ingest_dagster.engine.hosts import LIVE, serving_runs
from rag_ingest_dagster.health.listing import has_pending
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.local.servers import running_url
from rag_ingest_dagster.orchestration.instance import open_instance

PATIENCE_SECONDS = 900
# NATS drops what a publisher sends too far ahead of the stream, so every so often one message waits for its receipt.
_UNCONFIRMED = 2000


def wait(what: str, done: Callable[[], object], pause: float = 0.5) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(pause)


def publish(nats_url: str, events: Sequence[Event]) -> None:
    """As fast as NATS takes them. They are all in the stream when it returns."""
    bodies = [(event["event_type"], json.dumps(event).encode()) for event in events]

    async def send() -> None:
        async with await nats.connect(nats_url) as client:
            for left, (subject, body) in zip(reversed(range(len(bodies))), bodies, strict=True):
                await (client if left % _UNCONFIRMED else client.jetstream()).publish(subject, body)

    asyncio.run(send())


class Dev:
    def __init__(self, home: Home, services: Services, instance: DagsterInstance) -> None:
        self.home, self.instance, self._services = home, instance, services
        self.nats_url, self.api_url = running_url(home.settings, "nats"), recorded(home.settings, "api").url
        self.milvus, self.alias = MilvusClient(running_url(home.settings, "milvus")), home.settings.milvus_alias

    @cached_property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.home.run('token', '--team', TEAM)[1]['token']}"}

    @property
    def dimension(self) -> int:
        return self._services.ledger.generations.live().model.dimension

    def publish(self, events: Sequence[Event]) -> None:
        publish(self.nats_url, events)

    def store(self, messages: Sequence[Event]) -> None:
        """Returns when every store has them."""
        expected = self.rows() + len(messages)
        self.publish(messages)
        wait("the messages", lambda: not self.in_stream() and not has_pending(self._services.ledger, TEAM))
        if (found := self.rows()) != expected:
            raise RuntimeError(f"Milvus has {found} rows, and should have {expected}")

    def in_stream(self) -> int:
        return uncaptured(self._services.ledger, self._services.nats)

    def rows(self, team: str = TEAM) -> int:
        if not self.milvus.has_collection(self.alias):
            return 0
        return self.milvus.query(self.alias, f'team_id == "{team}"', output_fields=["count(*)"])[0]["count(*)"]

    def wait_until_idle(self) -> None:
        """No run but the live one is at work."""

        def idle() -> bool:
            return all(run.is_finished or run.job_name == LIVE for run in self.instance.get_runs(limit=10))

        wait("the runs to end", idle)

    def live_run(self) -> psutil.Process | None:
        """None until it is warm."""
        for run_id in serving_runs(self._services.ledger, self.home.settings.lease_seconds)[-1:]:
            for entry in self.instance.all_logs(run_id, of_type=DagsterEventType.ENGINE_EVENT):
                if found := re.search(r"process for run \(pid: (\d+)\)", entry.message):
                    return psutil.Process(int(found[1]))
        return None

    def code_server(self) -> psutil.Process:
        return psutil.Process(recorded(self.home.settings, "code").pid)


@contextmanager
def serving(home: Home) -> Iterator[psutil.Process]:
    """`rag-ingest serve`, once it has recorded its address."""
    environment = os.environ | home.variables
    with subprocess.Popen([*RAG_INGEST, "serve"], stdout=subprocess.DEVNULL, env=environment) as process:
        try:
            wait("the API", lambda: process.poll() is not None or recorded(home.settings, "api"))
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def started_dev(home: Home, variables: dict[str, str]) -> Iterator[dict[str, str]]:
    """Gives the addresses that it prints once everything is up."""
    log = home.settings.home / "dev.log"
    with log.open("w") as errors:
        environment = os.environ | home.variables | variables
        process = subprocess.Popen(
            [*RAG_INGEST, "dev", "--json"], stdout=subprocess.PIPE, stderr=errors, env=environment
        )
    with process:
        try:
            if not (endpoints := json.loads(process.stdout.readline() or "{}").get("endpoints")):
                raise RuntimeError(f"`dev` did not start:\n{log.read_text()}")
            yield endpoints
        finally:
            process.terminate()


@contextmanager
def running_dev(home: Home, messages: Iterator[Event], variables: dict[str, str]) -> Iterator[Dev]:
    """It is handed over warm and idle, with its live run started and one more message stored."""
    with (
        started_dev(home, variables),
        closing(Services(home.settings)) as services,
        open_instance(home.settings) as instance,
    ):
        dev = Dev(home, services, instance)
        with closing(dev.milvus):
            if home.settings.live:
                wait("the live run", dev.live_run)
            dev.store(list(islice(messages, 1)))
            dev.wait_until_idle()
            yield dev
