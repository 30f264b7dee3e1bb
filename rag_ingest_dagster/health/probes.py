"""Which parts answer."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress

from rag_ingest_dagster.capture.positions import Unread
from rag_ingest_dagster.capture.unread import ask_unread
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.health.signs import ASK_DOCTOR, last_unread, reads_streams
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.servers import running_url
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings

_PATIENCE_SECONDS = 10


def probed_parts(settings: Settings) -> list[str]:
    """The embedded graph is a file, and the embedded NATS counts only once somebody has needed and started it."""
    servers = {"neo4j": settings.neo4j_uri, "nats": settings.nats_url or running_url(settings, "nats")}
    return ["ledger", "lake", "bucket", "milvus", *(name for name, url in servers.items() if url)]


def part_finding(part: str, failure: str | None) -> Finding:
    return Finding(part, State.FAILED, failure, ASK_DOCTOR) if failure else Finding(part, State.OK, "it answers")


class Probes:
    """Callers at one time share each probe, so however many ask, a store that hangs holds one thread."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._latest: dict[str, tuple[float, Future[str | None]]] = {}
        self._lock = threading.Lock()
        self.asked: Unread | None = None
        """What waited in NATS when it last answered."""
        self._questions: dict[str, Callable[[], object]] = {
            "ledger": lambda: services.ledger.generations.live(),
            "lake": lambda: services.lake.installation_id(),
            "bucket": lambda: services.buckets.default.head("health"),
            "milvus": lambda: services.vectors.ping(),
            "neo4j": lambda: services.graph.ping(),
            "nats": self._ask_nats,
        }

    def findings(self, but: Collection[str] = ()) -> list[Finding]:
        with self._lock:
            probes = {part: self._probe(part) for part in probed_parts(self._services.settings) if part not in but}
        for deadline, probe in probes.values():
            wait([probe], max(0, deadline - time.monotonic()))
        return [
            part_finding(part, probe.result() if probe.done() else f"{part} has not answered for {_PATIENCE_SECONDS} s")
            for part, (_, probe) in probes.items()
        ]

    def unread(self, findings: Iterable[Finding]) -> Unread | None:
        """What waits in NATS, as of these findings of ours. None if that is not known."""
        nats = next((each for each in findings if each.name == "nats"), None)
        if nats and nats.alarming:
            return None
        return self.asked if nats and self.asked else last_unread(self._services.ledger, self._services.settings)

    def _probe(self, part: str) -> tuple[float, Future[str | None]]:
        if part not in self._latest or self._latest[part][1].done():
            answer: Future[str | None] = Future()
            self._latest[part] = time.monotonic() + _PATIENCE_SECONDS, answer
            threading.Thread(target=lambda: answer.set_result(self._failure(part)), daemon=True).start()
        return self._latest[part]

    def _failure(self, part: str) -> str | None:
        try:
            self._questions[part]()
        except Exception as error:
            reason = str(without_text(error))
            log("part_down", logging.WARNING, part=part, reason=reason)
            return reason
        return None

    def _ask_nats(self) -> None:
        """A server whose JetStream has stopped still takes connections, so it is asked for the streams."""
        reading = False
        # A ledger that is away is no fault of NATS.
        with suppress(IngestError):
            reading = reads_streams(self._services.ledger)
        if reading:
            self.asked = ask_unread(self._services.ledger, self._services.nats)
        else:
            # A connection to the embedded server also looks its streams up.
            self._services.nats.ask(lambda client: client.flush())
