"""The plans that tell a worker which marks to work off.

A plan gives the next share to work, looking at the ledger anew each time. It gives None to wait for another worker.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Share, live_targets
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import is_marked
from rag_ingest_dagster.stores.ledger.work import within_bytes

Plan = Iterator[Share | None]
Progress = Callable[[str, int, int], None]

FILLING, INDEXING = "Filling", "Indexing"

_MAX_ROUNDS = 20
_FIRST_SLICE_BYTES, _SLICE_BYTES, _SLICE_DOCUMENTS = 64 * 1024, 512 * 1024, 1000


def next_shares(ledger: Ledger, queues: Sequence[Queue]) -> list[Share]:
    """One for each of these queues that has work due."""
    targets = live_targets(ledger)
    partitions = {queue: ledger.queues.next_partition(queue, targets) for queue in ledger.queues.due(targets, queues)}
    return [Share([partition], queue) for queue, partition in partitions.items() if partition]


def own_work(ledger: Ledger, lease: str, subjects: Collection[str], everything: bool, progress: Progress) -> Plan:
    """The lease's work, and then whatever else these documents still need, whoever does it."""
    runs, waiting = Counter[str](), set(subjects)
    while True:
        targets = live_targets(ledger)
        marks = [row for row in ledger.work.of_documents(waiting) if row.target in targets]
        waiting = {row.document for row in marks}
        if everything or waiting:
            ledger.work.take(lease, targets, document_ids=None if everything else waiting)
        # Marks for a generation that has since been retired are not for these batches to do.
        partitions = ledger.work.leased_partitions(lease, targets)
        for done, partition in enumerate(partitions):
            runs[partition] += 1
            if runs[partition] > _MAX_ROUNDS:
                raise TransientError(f"work in {partition} keeps coming back; see `rag-ingest status`")
            progress(INDEXING, done, len(partitions))
            yield Share([partition], lease=lease)
        if not partitions:
            # Last, and in the small batches of their own queue, since one of them may kill this process too.
            recovering = everything or any(row.queue == Queue.RECOVERY for row in marks)
            suspects = next_shares(ledger, [Queue.RECOVERY]) if recovering else []
            if not suspects and not waiting:
                return
            yield suspects[0] if suspects else None


def slices(ledger: Ledger, share: Share) -> list[Share]:
    """A lease's share as several, if it is large. The first are small, so that the embedder soon has work."""
    marks = ledger.work.to_fold(share.lease, share.partitions) if share.lease and not share.generation else []
    cut: list[Share] = []
    while marks:
        some = within_bytes(marks[:_SLICE_DOCUMENTS], min(_FIRST_SLICE_BYTES << len(cut), _SLICE_BYTES))
        cut.append(replace(share, positions=(some[0].position, some[-1].position)))
        marks = marks[len(some) :]
    return cut if len(cut) > 1 else []


def filling(ledger: Ledger, generation: str, progress: Callable[[int, int], None]) -> Plan:
    """A generation's marks, a partition at a time."""

    def marked() -> int:
        return sum(ledger.work.partitions([generation]).values())

    total = left = marked()
    stalled = 0
    progress(0, total)
    # With traffic coming in, the marks never run out; the swap does the last of them under the lock.
    while left and stalled < 2:
        done = total - min(total, left)
        for partition, documents in sorted(ledger.work.partitions([generation]).items()):
            if ledger.work.free_in([generation], [partition]):
                progress(min(done, total), total)
                yield Share([partition], generation=generation)
                done += documents
        before, left = left, marked()
        if left and not ledger.work.free_in([generation]):
            # An interrupted run's lease has yet to lapse.
            yield None
        else:
            stalled += left * 2 > before
    progress(total, total)


def last_marks(ledger: Ledger, generation: str, lease: str) -> Plan:
    """All that a generation still lacks, taken from whoever has it."""
    for _ in range(_MAX_ROUNDS):
        if not (partitions := ledger.work.partitions([generation])):
            return
        ledger.work.mark(generation, is_marked([generation]), lease)
        yield Share(list(partitions), generation=generation, lease=lease)
    raise TransientError(f"{generation} could not catch up with the live index; try again")
