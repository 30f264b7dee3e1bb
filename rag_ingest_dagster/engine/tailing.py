"""Reads NATS for a serving worker, and publishes its outcomes."""

import threading
import time

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.engine.worker import POLL_SECONDS, Worker
from rag_ingest_dagster.stores.ledger.facts import Fact

LIVE_NOTICE = Fact[str | None]("live_notice")
"""The fact that holds what is wrong with the streams."""
_FLOOD_MESSAGES = 500


def tail(worker: Worker, wanted: threading.Event) -> None:
    """Goes on for as long as `wanted` is set."""
    from rag_ingest_dagster.capture.streams import Streams

    facts = worker.services.ledger.facts
    if not wanted.wait(1):
        return
    try:
        with Streams(worker.services) as streams:
            while wanted.is_set() and not worker.stopped.is_set():
                # Outcomes are published between pulls, so those are shorter while some may come.
                pulled = streams.pull(POLL_SECONDS if time.monotonic() - worker.worked_at < 1 else 1)
                flooded = streams.behind and max(streams.behind, pulled.total()) > _FLOOD_MESSAGES
                worker.caught_up.clear() if flooded else worker.caught_up.set()
                if pulled:
                    worker.look()
                streams.publish_outcomes()
                facts.set(LIVE_NOTICE, streams.notice)
    except IngestError as error:
        facts.set(LIVE_NOTICE, str(error))
        raise
    finally:
        worker.caught_up.set()
