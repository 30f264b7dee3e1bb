"""What is still to do: a row for each document and target that differ. Everything that runs is triggered by these."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Row, Text, bindparam, case, delete, func, literal, select, tuple_, update

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.documents import Stage
from rag_ingest_dagster.domain.work import HINT, Queue
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.documents import with_id
from rag_ingest_dagster.stores.ledger.schema import documents, work

_PAGE_BYTES = 4 * 1024 * 1024
# After a crash a run takes this many times fewer documents, until the one that kills it is alone.
_SHRINK_PER_CRASH = 8


class Task(NamedTuple):
    document: str
    token: int
    position: int
    weight: int
    forced: bool


@dataclass(frozen=True)
class Backlog:
    documents: int
    since: int | None
    reason: str | None


_TASK = select(work.c.document, work.c.token, work.c.position, work.c.weight, work.c.forced)


def _unstarted(lease: str | None, forced: bool = False) -> dict[str, Any]:
    counters = dict.fromkeys(["not_before", "failures", "crashes"], 0)
    return {"token": secrets.randbits(62), "forced": forced, "since": now(), "lease": lease, **counters}


def _within(rows: Sequence[Any], max_bytes: float) -> Sequence[Any]:
    """The longest run of rows that weighs no more than that, but at least one."""
    total = 0
    for place, row in enumerate(rows):
        total += row.weight
        if place and total > max_bytes:
            return rows[:place]
    return rows


class Work:
    def __init__(self, database: Database) -> None:
        self._db = database

    def mark(
        self,
        target: str,
        condition: Any,
        lease: str | None = None,
        *,
        forced: bool = False,
        in_bulk: bool = False,
        only_new: bool = False,
    ) -> None:
        """Marks the documents that meet the condition, taking them from any lease that has them.

        Work marked `in_bulk` stays out of the queues that fresh events use.
        """
        fresh = documents.c.queue.in_([Queue.CHAT, Queue.DOCS])
        values: dict[str, Any] = {
            "document": documents.c.id,
            "target": literal(target, Text),
            "partition": documents.c.partition,
            "queue": case((fresh, Queue.HISTORY.value), else_=documents.c.queue) if in_bulk else documents.c.queue,
            "weight": documents.c.weight,
            "position": documents.c.position,
            **{name: literal(value, work.c[name].type) for name, value in _unstarted(lease, forced).items()},
        }
        insert = self._db.insert(work).from_select(list(values), select(*values.values()).where(condition))
        if only_new:
            self._db.change(insert.on_conflict_do_nothing())
            return
        changed = {name: insert.excluded[name] for name in values if name not in ("document", "target", "since")}
        changed |= {"forced": work.c.forced | insert.excluded.forced, "stage": None, "percent": None, "reason": None}
        self._db.change(insert.on_conflict_do_update(index_elements=["document", "target"], set_=changed))

    def mark_each(self, target: str, document_ids: Iterable[str], lease: str | None = None, **how: bool) -> None:
        for batch in batched(document_ids):
            self.mark(target, with_id(batch), lease, **how)

    def doubt(self, target: str, document_ids: Sequence[str]) -> None:
        """Marks the documents, and leaves them marked even if another worker is about to finish them."""
        self.mark_each(target, document_ids, only_new=True)
        chosen = work.c.document.in_(document_ids), _unindexed(work.c.target) == target
        self._db.change(update(work).where(*chosen).values(token=secrets.randbits(62)))

    def add_hints(self, receipts: Iterable[int], partition: str, lease: str | None) -> None:
        common = {"target": HINT, "partition": partition, "queue": Queue.FILES, "weight": 0, **_unstarted(lease)}
        self._db.upsert(work, [{"document": str(receipt), "position": receipt, **common} for receipt in receipts])

    def drop(self, target: str, document_ids: Sequence[str] | None = None) -> None:
        chosen = [] if document_ids is None else [work.c.document.in_(document_ids)]
        self._db.change(delete(work).where(_unindexed(work.c.target) == target, *chosen))

    @staticmethod
    def _free(targets: Sequence[str]) -> list[Any]:
        return [work.c.target.in_(targets), work.c.lease.is_(None)]

    def due_queues(self, targets: Sequence[str]) -> list[Queue]:
        query = select(work.c.queue).where(*self._free(targets), work.c.not_before <= now()).distinct()
        return [Queue(name) for name in self._db.values(query)]

    def next_partition(self, queue: Queue, targets: Sequence[str]) -> str | None:
        """The partition whose work in this queue has waited longest, leaving out what is backing off."""
        query = select(work.c.partition).where(*self._free(targets), work.c.queue == queue, work.c.not_before <= now())
        return self._db.value(query.order_by(work.c.crashes, work.c.position).limit(1))

    def take_next(
        self, lease: str, targets: Sequence[str], queue: Queue, partition: str, max_documents: int, max_bytes: int
    ) -> None:
        query = select(work.c.document, work.c.weight, work.c.crashes, work.c.position).distinct()
        due = [work.c.queue == queue, work.c.partition == partition, work.c.not_before <= now()]
        with self._db.write():
            ordered = query.where(*self._free(targets), *due).order_by(work.c.crashes, work.c.position)
            if rows := self._db.rows(ordered.limit(max_documents)):
                alike = [row for row in rows if row.crashes == rows[0].crashes]
                share = max(1, max_documents // _SHRINK_PER_CRASH ** rows[0].crashes)
                self.take(lease, targets, document_ids=[row.document for row in _within(alike[:share], max_bytes)])

    def take(
        self,
        lease: str,
        targets: Sequence[str],
        *,
        document_ids: Iterable[str] | None = None,
        partitions: Sequence[str] | None = None,
    ) -> None:
        """Leases the chosen work that nobody has, even if it is backing off."""
        taking = update(work).values(lease=lease, reason=None)
        if partitions is not None:
            taking = taking.where(work.c.partition.in_(partitions))
        if document_ids is None:
            self._db.change(taking.where(*self._free(targets)))
        for batch in batched(document_ids or ()):
            self._db.change(
                taking.where(work.c.document.in_(batch), _unindexed(work.c.target).in_(targets), work.c.lease.is_(None))
            )

    def hand_over(self, lease: str, to: str, partitions: Sequence[str] | None = None) -> None:
        chosen = [] if partitions is None else [work.c.partition.in_(partitions)]
        self._db.change(update(work).where(work.c.lease == lease, *chosen).values(lease=to))

    def pages(self, lease: str, target: str, size: int = 1000, max_bytes: float = _PAGE_BYTES) -> Iterator[list[Task]]:
        """In capture order, so that a page's events lie together in the lake."""
        place = (-1, "")
        query = _TASK.where(work.c.lease == lease, work.c.target == target).order_by(work.c.position, work.c.document)
        while True:
            after = tuple_(work.c.position, work.c.document) > tuple_(literal(place[0], BigInteger), literal(place[1]))
            if not (rows := _within(self._db.rows(query.where(after).limit(size)), max_bytes)):
                return
            yield [Task(*row) for row in rows]
            place = rows[-1].position, rows[-1].document

    def current(self, lease: str, target: str, tasks: Sequence[Task]) -> list[Task]:
        """Those of the tasks that are still this lease's, as they are now."""
        query = _TASK.where(work.c.document.in_([task.document for task in tasks]))
        held = _unindexed(work.c.target) == target, _unindexed(work.c.lease) == lease
        return [Task(*row) for row in self._db.rows(query.where(*held).order_by(work.c.position))]

    def unchanged(self, lease: str, target: str, tasks: Sequence[Task]) -> list[Task]:
        tokens = {task.document: task.token for task in tasks}
        return [task for task in self.current(lease, target, tasks) if task.token == tokens[task.document]]

    def finish(self, target: str, tasks: Sequence[Task]) -> None:
        """A document that was marked again meanwhile stays marked."""
        same = (work.c.document == bindparam("id")) & (work.c.target == target) & (work.c.token == bindparam("seen"))
        self._db.change(delete(work).where(same), [{"id": task.document, "seen": task.token} for task in tasks])

    def show(self, lease: str, stage: Stage, share: float = 0, document_ids: Sequence[str] | None = None) -> None:
        chosen = [work.c.lease == lease]
        if document_ids is not None:
            chosen = [work.c.document.in_(document_ids), _unindexed(work.c.lease) == lease]
        # Two assets work on a document at once, and the slower one must not move it back.
        ahead = func.coalesce(work.c.percent, -1) <= stage.percent(share)
        self._db.change(update(work).where(*chosen, ahead).values(stage=stage, percent=stage.percent(share)))

    def of_documents(self, document_ids: Iterable[str]) -> list[Row[Any]]:
        return [
            row
            for batch in batched(document_ids)
            for row in self._db.rows(select(work).where(work.c.document.in_(batch)))
        ]

    def leased_partitions(self, lease: str, targets: Sequence[str]) -> list[str]:
        query = select(work.c.partition).where(work.c.lease == lease, work.c.target.in_(targets))
        return sorted(self._db.values(query.distinct()))

    def free_in(self, targets: Sequence[str], partitions: Sequence[str] | None = None) -> bool:
        chosen = [] if partitions is None else [work.c.partition.in_(partitions)]
        return bool(self._db.rows(select(work.c.document).where(*self._free(targets), *chosen).limit(1)))

    def leased(self, lease: str, limit: int) -> Sequence[Any]:
        """Some of the lease's documents, by their keys."""
        query = select(documents.c.team_id, documents.c.kind, documents.c.source_id)
        return self._db.rows(query.where(with_id(select(work.c.document).where(work.c.lease == lease).limit(limit))))

    def partitions(self, targets: Sequence[str]) -> dict[str, int]:
        """How many documents in each partition have work."""
        query = select(work.c.partition, func.count(work.c.document.distinct())).where(work.c.target.in_(targets))
        return {row[0]: row[1] for row in self._db.rows(query.group_by(work.c.partition))}

    def mean_percent(self) -> float:
        """Of all the work that has begun."""
        return float(self._db.value(select(func.avg(work.c.percent)).where(work.c.lease.is_not(None))) or 0)

    def backlog(self, targets: Sequence[str]) -> Backlog:
        query = select(func.count(work.c.document.distinct()), func.min(work.c.since), func.max(work.c.reason))
        return Backlog(*self._db.rows(query.where(work.c.target.in_(targets)))[0])


def _unindexed(column: Any) -> Any:
    """Keeps SQLite to the primary key. By this column's index it would walk the whole backlog for each batch."""
    return column.concat("")
