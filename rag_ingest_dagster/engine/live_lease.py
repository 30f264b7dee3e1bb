"""How other processes know of a live run."""

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.stores.ledger import Ledger

LIVE = "live"
"""The purpose of the lease that a live run holds while it serves."""
LIVE_QUEUES = (Queue.REMOVALS, Queue.CHAT)
LIVE_NOTICE = "live_notice"


def serving_runs(ledger: Ledger, lease_seconds: float) -> list[str]:
    """Oldest first. One that has missed two heartbeats is not counted on, though its lease has yet to lapse."""
    beating = [each for each in ledger.leases.of_purpose(LIVE) if each.expires_at - now() > lease_seconds * SECOND / 2]
    return [lease.run_id for lease in sorted(beating, key=lambda lease: lease.started_at)]
