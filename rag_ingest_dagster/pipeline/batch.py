"""One run's share of the work, and the lease that keeps it."""

import logging
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from rag_ingest_dagster.domain.errors import IngestError, TransientError, UnexpectedError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.work import FOLD, GRAPH, HINT, Queue
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.settings import MIB
from rag_ingest_dagster.stores.ledger.documents import in_partitions, with_id
from rag_ingest_dagster.stores.ledger.versions import documents_in_partitions

# Documents and bytes that one live run takes: enough to pay for its start, and few enough to show results soon.
_RUN_SIZES = {
    Queue.CHAT: (3000, 1 * MIB),
    Queue.DOCS: (500, 1 * MIB),
    Queue.HISTORY: (10_000, 4 * MIB),
    Queue.FILES: (500, 4 * MIB),
    Queue.LARGE_FILES: (1, 0),
}
_HEARTBEATS_PER_LEASE = 5

RUN = "run"
"""The purpose of a lease under which text is read and written, as against one that only waits for such runs."""


@dataclass
class Lease:
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    failures: dict[str, Exception] = field(default_factory=dict)
    """By step. The first is shown beside the work that is left when the lease ends."""

    @property
    def failure(self) -> str | None:
        return next(map(str, self.failures.values()), None)


@contextmanager
def leased(services: Services, purpose: str, run_id: str | None = None) -> Iterator[Lease]:
    lease, leases, seconds = Lease(), services.ledger.leases, services.settings.lease_seconds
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
        with suppress(TransientError):
            crashed = any(isinstance(failure, UnexpectedError) for failure in lease.failures.values())
            leases.release(lease.id, lease.failure, crashed=crashed)


def live_targets(services: Services) -> list[str]:
    return [HINT, FOLD, GRAPH, *(generation.name for generation in services.ledger.generations.maintained())]


@dataclass
class Batch:
    services: Services
    lease: Lease
    partitions: Sequence[str] = ()
    run_id: str | None = None
    queue: Queue | None = None
    """Of a run that a sensor asked for."""
    generation: str | None = None
    """Of a run that fills one generation, in place of the maintained ones."""
    rerun: bool = False
    """Do the whole partitions again, whatever the ledger believes of them."""
    bypass_caches: bool = False

    def generations(self) -> list[Generation]:
        known = self.services.ledger.generations
        return [each for each in known.all() if each.name == self.generation] if self.generation else known.maintained()

    def take_next(self, queue: Queue) -> None:
        for partition in self.partitions:
            work = self.services.ledger.work
            work.take_next(self.lease.id, live_targets(self.services), queue, partition, *_RUN_SIZES[queue])

    def sample(self, size: int) -> list[DocumentKey]:
        ledger = self.services.ledger
        if self.rerun:
            return [
                record.key for record in next(ledger.documents.pages(in_partitions(self.partitions), size=size), [])
            ]
        return [DocumentKey(*row) for row in ledger.work.leased(self.lease.id, size)]

    def take_again(self, target: str, *, forced: bool = False) -> None:
        """Each step of a rerun marks its own target, since a user may select any of the assets."""
        if self.rerun:
            chosen = with_id(documents_in_partitions(self.partitions))
            self.services.ledger.work.mark(target, chosen, self.lease.id, forced=forced, in_bulk=True)
