"""Where no sensor ticks, runs the operations that an admin asks for, on a thread that nothing else waits for."""

import logging
import threading
from contextlib import closing, suppress

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.engine import tracking
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.ticks import STAND_IN_SECONDS, sensors_running
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.orchestration.runner import Runner

# Only for a request that came through another process, or that the sensors have left behind.
_IDLE_SECONDS = 5


class StandIn:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="operations", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """An operation that goes on ends with the process, and reads as interrupted once its lease lapses."""
        self._stopped.set()
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    def _work(self) -> None:
        while not self._stopped.is_set():
            self._woken.clear()
            # A ledger that is away shows in every other way already.
            with suppress(IngestError):
                self.run_what_waits()
            self._woken.wait(_IDLE_SECONDS)

    def run_what_waits(self) -> None:
        services, ledger = self._services, self._services.ledger
        if not tracking.is_requested(ledger) or sensors_running(ledger.facts, within=STAND_IN_SECONDS):
            return
        with leased(services, "operation") as lease, closing(Runner(services)) as runner:
            if not (asked := tracking.take_request(ledger, lease.id)):
                return
            try:
                from rag_ingest_dagster.orchestration.requested import run_here

                run_here(runner, asked)
            except KeyboardInterrupt:
                # No signal reaches this thread. It is how the runner says that a run was terminated.
                tracking.end(ledger, asked.id, "terminated", tracking.TERMINATED)
            except Exception as error:
                log("operation_failed", logging.ERROR, error=error, operation=asked.name)
                tracking.end(ledger, asked.id, "failed", tracking.failure_of(error))
        if ledger.outbox.oldest(1):
            from rag_ingest_dagster.capture.streams import publish_outcomes

            publish_outcomes(services)
