"""Who works which queue: the first of its hosts whose lease is alive."""

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.work import RECORDING_QUEUES, Queue
from rag_ingest_dagster.stores.ledger import Ledger

# Each is the purpose of that host's lease. The API comes last everywhere, so nobody asks whether it lives.
LIVE, NATS_SENSOR, BUCKET_SENSOR, API = "live", "nats_sensor", "bucket_sensor", "serve"
SENSORS = (NATS_SENSOR, BUCKET_SENSOR)

REQUESTS = "requests"
"""The queue of requested operations and replays, which holds no marks."""
LIVE_QUEUES = (Queue.REMOVALS, Queue.CHAT)

_HOSTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(LIVE_QUEUES, (LIVE, NATS_SENSOR, BUCKET_SENSOR, API)),
    **dict.fromkeys((Queue.DOCS, Queue.RECOVERY, Queue.HISTORY, REQUESTS), (NATS_SENSOR, BUCKET_SENSOR, API)),
    **dict.fromkeys((Queue.FILES, Queue.LARGE_FILES, *RECORDING_QUEUES), (BUCKET_SENSOR, NATS_SENSOR, API)),
}
# Should a sensor only be slow, two hosts work its queues for a while, which is safe.
_SENSOR_LEASE_SECONDS = 20


def queues_of(ledger: Ledger, host: str, lease_seconds: float) -> set[str]:
    """The queues that fall to this host now."""
    alive = ticking(ledger)
    if host in SENSORS and host not in alive:
        # It takes nothing over while it has no lease itself, since the other is most likely starting too.
        alive = set(SENSORS)
    alive |= {host, LIVE} if serving_runs(ledger, lease_seconds) else {host}
    return {queue for queue, hosts in _HOSTS.items() if next((each for each in hosts if each in alive), None) == host}


def attend(ledger: Ledger, sensor: str) -> None:
    """Renews a sensor's lease. It has no thread to do so between its ticks."""
    ledger.leases.start(sensor, sensor, _SENSOR_LEASE_SECONDS)


def ticking(ledger: Ledger) -> set[str]:
    """The sensors whose leases are alive. Either is enough, since it takes the other's queues too."""
    return {lease.purpose for lease in ledger.leases.all() if lease.purpose in SENSORS and lease.expires_at >= now()}


def serving_runs(ledger: Ledger, lease_seconds: float) -> list[str]:
    """The live runs, oldest first. One that has missed two heartbeats is left out before its lease lapses."""
    beating = [each for each in ledger.leases.of_purpose(LIVE) if each.expires_at - now() > lease_seconds * SECOND / 2]
    return [lease.run_id for lease in sorted(beating, key=lambda lease: lease.started_at)]
