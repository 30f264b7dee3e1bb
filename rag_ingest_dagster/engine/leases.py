"""A lease keeps a worker's share of the work from others, for as long as that worker lives."""

import logging
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from rag_ingest_dagster.domain.errors import IngestError, TransientError, UnexpectedError
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger

_HEARTBEATS_PER_LEASE = 5

RUN = "run"
"""The purpose of a lease under which text is read and written, as against one that only waits for such runs."""


@dataclass
class Lease:
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    failures: dict[str, Exception] = field(default_factory=dict)
    """By step. The first is shown beside the work that is left when the lease ends."""
    teams: Collection[str] | None = None
    """Those that all its marks belong to, where that is known."""

    @property
    def failure(self) -> str | None:
        return next(map(str, self.failures.values()), None)


@contextmanager
def leased(ledger: Ledger, settings: Settings, purpose: str, run_id: str | None = None) -> Iterator[Lease]:
    lease, leases, seconds = Lease(), ledger.leases, settings.lease_seconds
    leases.start(lease.id, purpose, seconds, run_id)
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(seconds / _HEARTBEATS_PER_LEASE):
            with suppress(TransientError):
                if not leases.renew(lease.id, seconds):
                    # A laptop that slept, say. Its work went to others, but it may take on more.
                    log("lease_lost", logging.WARNING, lease=lease.id, run_id=run_id)
                    leases.start(lease.id, purpose, seconds, run_id)

    heart = threading.Thread(target=beat, name="lease", daemon=True)
    heart.start()
    try:
        yield lease
    except IngestError as error:
        lease.failures.setdefault(purpose, error)
        raise
    finally:
        ended.set()
        heart.join()
        # With the ledger away the lease lapses instead.
        with suppress(TransientError), ledger.write(lease.teams):
            crashed = any(isinstance(failure, UnexpectedError) for failure in lease.failures.values())
            leases.release(lease.id, lease.failure, crashed=crashed)
