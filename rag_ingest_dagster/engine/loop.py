"""The one loop that works marks off, and the plans that tell it which.

A plan gives the next share to work, looking at the ledger anew each time. It gives None to wait for another worker.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Share, live_targets
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import is_marked

Plan = Iterator[Share | None]
Progress = Callable[[str, int, int], None]

FILLING, INDEXING = "Filling", "Indexing"

_POLL_SECONDS = 0.2
_MAX_ROUNDS = 20
# A run that fills a generation takes this many documents, or this many partitions.
_RANGE_DOCUMENTS = 20_000
_RANGE_PARTITIONS = 200


def work_off(ledger: Ledger, plan: Plan, run: Callable[[Share], object]) -> None:
    """`run` does one share: as a Dagster run, or with `steps.sequence.run_share` in this process."""
    ledger.leases.reap()
    for share in plan:
        if share:
            run(share)
        else:
            time.sleep(_POLL_SECONDS)
            ledger.leases.reap()


def next_shares(ledger: Ledger, queues: Sequence[Queue]) -> list[Share]:
    """One for each of these queues that has work due."""
    targets = live_targets(ledger)
    partitions = {queue: ledger.queues.next_partition(queue, targets) for queue in ledger.queues.due(targets, queues)}
    return [Share([partition], queue) for queue, partition in partitions.items() if partition]


def due_work(ledger: Ledger, queues: Sequence[Queue] = tuple(Queue)) -> Plan:
    """The queues in turn until nothing is due, with removals before each."""
    while due := ledger.queues.due(live_targets(ledger), queues):
        for queue in due:
            yield from next_shares(ledger, [Queue.REMOVALS] if Queue.REMOVALS in queues else [])
            yield from next_shares(ledger, [queue])


def own_work(ledger: Ledger, lease: str, subjects: Collection[str], everything: bool, progress: Progress) -> Plan:
    """The lease's work, and then whatever else these documents still need, whoever does it."""
    runs, waiting = Counter[str](), set(subjects)
    while True:
        targets = live_targets(ledger)
        marks = [row for row in ledger.work.of_documents(waiting) if row.target in targets]
        waiting = {row.document for row in marks}
        if everything or waiting:
            ledger.work.take(lease, targets, document_ids=None if everything else waiting)
        # Marks for a generation that has since been retired are not for these runs to do.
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


def filling(
    ledger: Ledger, generation: str, in_order: Callable[[], Sequence[str]], progress: Callable[[int, int], None]
) -> Plan:
    """A generation's marks, a range of the partitions that `in_order` lists at a time."""

    def marked() -> int:
        return sum(ledger.work.partitions([generation]).values())

    total = left = marked()
    stalled = 0
    progress(0, total)
    # With traffic coming in, the marks never run out; the swap does the last of them under the lock.
    while left and stalled < 2:
        for partitions in _ranges(in_order(), ledger.work.partitions([generation])):
            if ledger.work.free_in([generation], partitions):
                progress(total - min(total, marked()), total)
                yield Share(partitions, generation=generation)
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
        if not ledger.work.partitions([generation]):
            return
        ledger.work.mark(generation, is_marked([generation]), lease)
        yield Share(generation=generation, lease=lease)
    raise TransientError(f"{generation} could not catch up with the live index; try again")


def _ranges(partitions: Iterable[str], marked: dict[str, int]) -> Iterator[list[str]]:
    run: list[str] = []
    for key in partitions:
        if run or key in marked:
            run.append(key)
        if len(run) >= _RANGE_PARTITIONS or sum(marked.get(each, 0) for each in run) >= _RANGE_DOCUMENTS:
            yield run
            run = []
    if run:
        yield run
