"""Reads NATS for a serving worker, and publishes its outcomes."""

import threading
import time
from collections.abc import Collection

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.hosts import LIVE_QUEUES
from rag_ingest_dagster.engine.worker import POLL_SECONDS, Worker
from rag_ingest_dagster.stores.ledger.facts import Fact

LIVE_NOTICE = Fact[str | None]("live_notice")
"""The fact that holds what is wrong with the streams."""
_FLOOD_MESSAGES = 500
# As many as can be captured well before the server hands them out again.
_AHEAD_MESSAGES = 40_000
_OVERTAKING_SECONDS = 1.5


def tail(worker: Worker, wanted: threading.Event) -> None:
    """Goes on for as long as `wanted` is set."""
    from rag_ingest_dagster.capture.streams import Streams

    facts = worker.services.ledger.facts
    if not wanted.wait(1):
        return
    # The teams that have overtaken a flood, and whose work is not done yet.
    ahead: set[str] = set()
    try:
        with Streams(worker.services, _AHEAD_MESSAGES) as streams:
            while wanted.is_set() and not worker.stopped.is_set():
                # Outcomes are published between pulls, so those are shorter while some may come.
                pulled = streams.pull(POLL_SECONDS if time.monotonic() - worker.worked_at < 1 else 1)
                flooded = streams.behind and max(streams.behind, pulled.total()) > _FLOOD_MESSAGES
                if (ahead := streams.overtook | (ahead if flooded else set())) and _step_aside(worker, ahead):
                    ahead = set()
                worker.caught_up.clear() if flooded and not ahead else worker.caught_up.set()
                if pulled:
                    worker.look()
                streams.publish_outcomes()
                facts.set(LIVE_NOTICE, streams.notice)
    except IngestError as error:
        facts.set(LIVE_NOTICE, str(error))
        raise
    finally:
        worker.caught_up.set()


def _step_aside(worker: Worker, teams: Collection[str]) -> bool:
    """Leaves the interpreter to the worker for a moment. Says whether it has done these teams' urgent work."""
    ledger, deadline = worker.services.ledger, time.monotonic() + _OVERTAKING_SECONDS
    targets = live_targets(ledger)
    worker.caught_up.set()
    worker.look()
    while ledger.queues.hold_any(teams, targets, LIVE_QUEUES):
        if time.monotonic() > deadline or worker.stopped.wait(0.02):
            return False
    return True
