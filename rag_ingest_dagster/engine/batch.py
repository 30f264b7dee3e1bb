"""One worker's share of the work."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from rag_ingest_dagster.domain.documents import Stage
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.work import FOLD, GRAPH, HINT, WITHDRAW, Queue
from rag_ingest_dagster.engine.leases import RUN, Lease, leased
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.settings import MIB
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import in_partitions, is_marked, with_id
from rag_ingest_dagster.stores.ledger.versions import documents_in_partitions

# Documents and bytes that a run of its own takes: enough to pay for its start, and few enough to show results soon.
_RUN_SIZES = {
    Queue.REMOVALS: (10_000, 1024 * MIB),
    Queue.CHAT: (3000, 1 * MIB),
    Queue.DOCS: (500, 1 * MIB),
    Queue.HISTORY: (10_000, 4 * MIB),
    Queue.FILES: (500, 4 * MIB),
    Queue.LARGE_FILES: (1, 0),
    Queue.RECOVERY: (3000, 4 * MIB),
    Queue.VOICE_NOTES: (10, 4 * MIB),
    Queue.RECORDINGS: (1, 0),
}
_SECONDS_BETWEEN_WRITES = 0.5


def live_targets(ledger: Ledger) -> list[str]:
    return [HINT, WITHDRAW, FOLD, GRAPH, *(generation.name for generation in ledger.generations.maintained())]


@dataclass(frozen=True)
class Share:
    """Which marks a batch takes. With no queue, generation or lease, it does its whole partitions again."""

    partitions: Sequence[str] = ()
    queue: Queue | None = None
    """That queue's next marks: of its partition if it has one, else of any."""
    size: tuple[int, int] | None = None
    """The most documents and bytes to take from the queue."""
    generation: str | None = None
    """That generation's marks, in place of those of the maintained ones."""
    lease: str | None = None
    """The marks of that lease, whose holder waits for them."""
    positions: tuple[int, int] | None = None
    """Of the lease's marks, only those for the fold from the first position to the last, and the removals."""
    workers: int = 1
    """How many serve the queue, and divide its teams."""


@dataclass
class Batch:
    services: Services
    lease: Lease
    partitions: Sequence[str] = ()
    run_id: str | None = None
    queue: Queue | None = None
    generation: str | None = None
    rerun: bool = False
    """Do the whole partitions again, whatever the ledger believes of them."""
    awaited: bool = False
    """A command waits for it, and comes back for the marks that it leaves."""
    is_slice: bool = False
    """Other batches of the same command follow, whose documents should not wait for a slow one of its own."""
    bypass_caches: bool = False
    interrupted: bool = False
    begun: dict[Any, Any] = field(default_factory=dict)
    """What a step has set going before its turn."""
    failed: dict[DocumentKey, str] = field(default_factory=dict)
    """The documents that have failed in it and are yet to be reported, each with its reason."""
    _shown_at: dict[Stage, float] = field(default_factory=dict)

    def write(self) -> AbstractContextManager[Any]:
        """A transaction about its own documents, which other teams' need not wait for."""
        return self.services.ledger.write(self.lease.teams)

    def show(self, stage: Stage, share: float = 0, document_ids: Sequence[str] | None = None) -> None:
        """Records how far these documents are; by default, all of its own."""
        with self.write():
            self.services.ledger.work.show(self.lease.id, stage, share, document_ids)

    def show_progress(self, stage: Stage, document_id: str, share: float) -> None:
        """Of a long step. Each report is a commit, so those that come close together are dropped."""
        if stage not in self._shown_at or time.monotonic() - self._shown_at[stage] >= _SECONDS_BETWEEN_WRITES:
            self.show(stage, share, [document_id])
            self._shown_at[stage] = time.monotonic()

    def generations(self) -> list[Generation]:
        known = self.services.ledger.generations
        return [each for each in known.all() if each.name == self.generation] if self.generation else known.maintained()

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


@contextmanager
def taken(services: Services, share: Share, run_id: str | None = None) -> Iterator[Batch]:
    """Holds the share's marks under a lease of their own."""
    ledger = services.ledger
    with leased(ledger, services.settings, RUN, run_id) as lease:
        batch = Batch(services, lease, share.partitions, run_id, share.queue, share.generation)
        if share.queue:
            targets, size = live_targets(ledger), share.size or _RUN_SIZES[share.queue]
            partition = next(iter(share.partitions), None)
            teams = ledger.queues.take_next(lease.id, targets, share.queue, partition, *size, share.workers)
            # A hint has no team, and following it marks any team's documents.
            lease.teams = teams if all(teams) else None
            batch.partitions = share.partitions or ledger.work.leased_partitions(lease.id, targets)
        elif share.lease:
            batch.awaited, batch.is_slice = True, bool(share.positions)
            ledger.work.hand_over(share.lease, lease.id, share.partitions, share.positions)
        elif share.generation:
            _take_generation(ledger, batch, share.generation)
        else:
            batch.rerun = True
        yield batch
        if share.queue == Queue.RECOVERY and not lease.failure:
            ledger.queues.clear_some_suspicion(live_targets(ledger))
        if share.lease and not lease.failure:
            ledger.work.hand_over(lease.id, share.lease)


def _take_generation(ledger: Ledger, batch: Batch, name: str) -> None:
    with ledger.write():
        ledger.work.take(batch.lease.id, [name], partitions=batch.partitions, suspects_too=True)
        if any(generation.state == GenerationState.BUILDING for generation in batch.generations()):
            chosen = in_partitions(batch.partitions) & is_marked([name])
            ledger.work.mark(GRAPH, chosen, batch.lease.id, in_bulk=True, only_new=True, upkeep=True)
