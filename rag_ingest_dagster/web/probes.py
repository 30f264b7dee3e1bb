"""Which parts answer."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.pipeline.health import last_ticks
from rag_ingest_dagster.pipeline.services import Services

_PATIENCE_SECONDS = 10


class Probes:
    """Callers at one time share each probe, so however many ask, a store that hangs holds one thread."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._latest: dict[str, tuple[float, Future[bool]]] = {}
        self._lock = threading.Lock()
        settings = services.settings
        self._questions: dict[str, Callable[[], object]] = {
            "ledger": lambda: services.ledger.generations.live(),
            "lake": lambda: services.lake.installation_id(),
            "bucket": lambda: services.buckets.default.head("health"),
            "milvus": lambda: services.vectors.ping(),
        }
        # The embedded graph is a file, and the embedded NATS is started by whoever needs it.
        if settings.neo4j_uri:
            self._questions["neo4j"] = lambda: services.graph.ping()
        if settings.nats_url:
            self._questions["nats"] = lambda: asyncio.run(self._connect_to_nats())

    def parts(self) -> dict[str, bool]:
        with self._lock:
            probes = {part: self._probe(part) for part in self._questions}
        for deadline, probe in probes.values():
            wait([probe], max(0, deadline - time.monotonic()))
        up = {part: probe.done() and probe.result() for part, (_, probe) in probes.items()}
        if up["ledger"]:
            with suppress(IngestError):
                up |= {f"{name}_sensor": tick.recent for name, tick in last_ticks(self._services).items()}
        return up

    def _probe(self, part: str) -> tuple[float, Future[bool]]:
        if part not in self._latest or self._latest[part][1].done():
            answer: Future[bool] = Future()
            self._latest[part] = time.monotonic() + _PATIENCE_SECONDS, answer
            threading.Thread(target=lambda: answer.set_result(self._answers(part)), daemon=True).start()
        return self._latest[part]

    def _answers(self, part: str) -> bool:
        try:
            self._questions[part]()
        except IngestError as error:
            log("part_down", logging.WARNING, part=part, reason=str(error))
        except Exception as error:
            log("part_down", logging.ERROR, part=part, error=error)
        else:
            return True
        return False

    async def _connect_to_nats(self) -> None:
        async with self._services.nats.connect() as client:
            await client.flush()
