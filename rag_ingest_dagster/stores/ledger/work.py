"""What is still to do: a row for each document and target that differ. Everything that runs is triggered by these."""

import secrets
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Integer,
    Row,
    Text,
    bindparam,
    case,
    delete,
    false,
    func,
    literal,
    select,
    true,
    tuple_,
    update,
)

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.documents import Stage
from rag_ingest_dagster.domain.work import FOLD, HINT, WITHDRAW, Queue
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.documents import AWAITED, with_id
from rag_ingest_dagster.stores.ledger.hashes import Hash
from rag_ingest_dagster.stores.ledger.lists import is_listed
from rag_ingest_dagster.stores.ledger.schema import documents, work

_PAGE_BYTES = 4 * 1024 * 1024


class Task(NamedTuple):
    document: str
    token: int
    position: int
    weight: int
    forced: bool
    upkeep: bool | None = None


@dataclass(frozen=True)
class Backlog:
    documents: int
    since: int | None
    reason: str | None


def _unindexed(column: Any) -> Any:
    """Keeps SQLite to the primary key. By this column's index it would walk the whole backlog for each batch."""
    return column.concat("")


# Built once: for a batch of one message, building a statement costs more than running it.
_TASK = select(work.c.document, work.c.token, work.c.position, work.c.weight, work.c.forced, work.c.upkeep)
_IDS = is_listed(work.c.document, "ids")
_PAGE = (
    _TASK.where(work.c.lease == bindparam("lease"), work.c.target == bindparam("target"))
    .where(
        tuple_(work.c.position, work.c.document)
        > tuple_(bindparam("position", type_=BigInteger), bindparam("document", type_=Hash))
    )
    .order_by(work.c.position, work.c.document)
    .limit(bindparam("size", type_=Integer))
)
_CURRENT = _TASK.where(
    _IDS, _unindexed(work.c.target) == bindparam("target"), _unindexed(work.c.lease) == bindparam("lease")
).order_by(work.c.position)
_MARKS = select(work)
_EACH = is_listed(documents.c.id, "ids")
_FINISH = delete(work).where(_IDS, _unindexed(work.c.target) == bindparam("of"), work.c.token == bindparam("seen"))
_REACHED: Any = bindparam("reached", type_=Integer)
# Two assets work on a document at once, and the slower one must not move it back.
_SHOW = (
    update(work).where(func.coalesce(work.c.percent, -1) <= _REACHED).values(stage=bindparam("at"), percent=_REACHED)
)
_SHOW_ALL = _SHOW.where(work.c.lease == bindparam("own"))
_SHOW_SOME = _SHOW.where(_unindexed(work.c.lease) == bindparam("own"))


def _unstarted(lease: str | None, forced: bool = False) -> dict[str, Any]:
    counters = dict.fromkeys(["not_before", "failures", "crashes"], 0) | dict.fromkeys(["suspected_at", "company"])
    return {"token": secrets.randbits(62), "forced": forced, "since": now(), "lease": lease, **counters}


def _given(target: str, lease: str | None, forced: bool) -> dict[str, Any]:
    return {f"new_{name}": value for name, value in {"target": target, **_unstarted(lease, forced)}.items()}


def within_bytes(rows: Sequence[Any], max_bytes: float) -> Sequence[Any]:
    """The longest run of rows that weighs no more than that, but at least one."""
    return rows[: max(bisect_right(list(accumulate(row.weight for row in rows)), max_bytes), 1)]


class Work:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._kept_marking = cache(self._marking)

    def mark(self, target: str, condition: Any, lease: str | None = None, *, forced: bool = False, **how: bool) -> None:
        """Marks the documents that meet the condition, taking them from any lease that has them.

        Work marked `in_bulk` stays out of the queues that fresh events use. With `only_new`, a mark stays as it is.
        A mark for `upkeep` shows in no status and no backlog, until something else marks the document too.
        One made `after_fold` goes on with the wait of the fold's mark, which must still stand.
        """
        self._db.change(self._marking(target == WITHDRAW, condition, **how), _given(target, lease, forced))

    def _marking(
        self,
        removal: bool,
        condition: Any,
        *,
        in_bulk: bool = False,
        only_new: bool = False,
        upkeep: bool = False,
        after_fold: bool = False,
    ) -> Any:
        queue: Any = literal(Queue.REMOVALS.value, Text) if removal else documents.c.queue
        if in_bulk:
            queue = case((queue.in_([Queue.CHAT, Queue.DOCS]), Queue.HISTORY.value), else_=queue)
        values: dict[str, Any] = {
            "document": documents.c.id,
            "queue": queue,
            "upkeep": true() if upkeep else false(),
            **{name: documents.c[name] for name in ("team_id", "partition", "weight", "position")},
            **{name: bindparam(f"new_{name}", type_=work.c[name].type) for name in ("target", *_unstarted(None))},
        }
        if after_fold:
            fold = work.alias("fold")
            began = select(fold.c.since).where(fold.c.document == documents.c.id, _unindexed(fold.c.target) == FOLD)
            values["since"] = func.coalesce(began.scalar_subquery(), values["since"])
        insert = self._db.insert(work).from_select(list(values), select(*values.values()).where(condition))
        if only_new:
            return insert.on_conflict_do_nothing()
        changed = {name: insert.excluded[name] for name in values if name not in ("document", "target", "since")}
        changed |= {"forced": work.c.forced | insert.excluded.forced, "stage": None, "percent": None, "reason": None}
        changed["upkeep"] = work.c.upkeep & insert.excluded.upkeep
        return insert.on_conflict_do_update(index_elements=["document", "target"], set_=changed)

    def mark_each(
        self, target: str, document_ids: Iterable[str], lease: str | None = None, *, forced: bool = False, **how: bool
    ) -> None:
        for batch in batched(document_ids):
            marking = self._kept_marking(target == WITHDRAW, _EACH, **how)
            self._db.change(marking, _given(target, lease, forced) | {"ids": batch})

    def backdate(self, document_ids: Iterable[str], since: int) -> None:
        """For documents whose events had waited since then before they were captured."""
        for batch in batched(document_ids):
            self._db.change(update(work).where(work.c.document.in_(batch), work.c.since > since).values(since=since))

    def doubt(self, target: str, document_ids: Sequence[str]) -> None:
        """Marks the documents, and leaves them marked even if another worker is about to finish them."""
        self.mark_each(target, document_ids, only_new=True)
        chosen = work.c.document.in_(document_ids), _unindexed(work.c.target) == target
        self._db.change(update(work).where(*chosen).values(token=secrets.randbits(62)))

    def doubt_all(self, target: str, condition: Any, lease: str | None) -> None:
        """As `doubt`. There may be very many, so new marks stay out of the queues of fresh events."""
        theirs = work.c.document.in_(select(documents.c.id).where(condition)), _unindexed(work.c.target) == target
        self._db.change(update(work).where(*theirs).values(token=secrets.randbits(62)))
        self.mark(target, condition, lease, in_bulk=True, only_new=True)

    def add_hints(self, receipts: Iterable[int], partition: str, lease: str | None) -> None:
        common = {"target": HINT, "partition": partition, "queue": Queue.FILES, "weight": 0, **_unstarted(lease)}
        self._db.upsert(work, [{"document": str(receipt), "position": receipt, **common} for receipt in receipts])

    def drop(self, target: str, document_ids: Sequence[str] | None = None) -> None:
        chosen = [] if document_ids is None else [work.c.document.in_(document_ids)]
        self._db.change(delete(work).where(_unindexed(work.c.target) == target, *chosen))

    @staticmethod
    def _free(targets: Sequence[str]) -> list[Any]:
        return [work.c.target.in_(targets), work.c.lease.is_(None)]

    def take(
        self,
        lease: str,
        targets: Sequence[str],
        *,
        document_ids: Iterable[str] | None = None,
        partitions: Sequence[str] | None = None,
        suspects_too: bool = False,
    ) -> None:
        """Leases the chosen work that nobody has, even if it is backing off, but for that in recovery."""
        taking = update(work).values(lease=lease, reason=None)
        if not suspects_too:
            taking = taking.where(_unindexed(work.c.queue) != Queue.RECOVERY.value)
        if partitions is not None:
            taking = taking.where(work.c.partition.in_(partitions))
        if document_ids is None:
            self._db.change(taking.where(*self._free(targets)))
        free = taking.where(_unindexed(work.c.target).in_(targets), work.c.lease.is_(None))
        self._db.change_among(free, work.c.document, document_ids or ())

    def hand_over(
        self, lease: str, to: str, partitions: Sequence[str] | None = None, positions: tuple[int, int] | None = None
    ) -> None:
        """Removals go with the first partitions that are asked for, since that run may be the last to succeed."""
        handing = update(work).where(work.c.lease == lease).values(lease=to)
        chosen: list[Any] = [] if partitions is None else [work.c.partition.in_(partitions)]
        chosen += [] if positions is None else [work.c.target == FOLD, work.c.position.between(*positions)]
        with self._db.write():
            self._db.change(handing.where(*chosen))
            self._db.change(handing.where(work.c.target == WITHDRAW))

    def to_fold(self, lease: str, partitions: Sequence[str]) -> Sequence[Row[Any]]:
        """The position and weight of each of the lease's marks for the fold, in order."""
        chosen = work.c.lease == lease, work.c.target == FOLD, work.c.partition.in_(partitions)
        return self._db.rows(select(work.c.position, work.c.weight).where(*chosen).order_by(work.c.position))

    def leave(self, lease: str, targets: Sequence[str]) -> None:
        """Gives these targets' marks back to their queues."""
        self._db.change(update(work).where(work.c.lease == lease, work.c.target.in_(targets)).values(lease=None))

    def pages(self, lease: str, target: str, size: int = 1000, max_bytes: float = _PAGE_BYTES) -> Iterator[list[Task]]:
        """In capture order, so that a page's events lie together in the lake."""
        place = {"lease": lease, "target": target, "size": size, "position": -1, "document": ""}
        while found := self._db.rows(_PAGE, place):
            tasks = list(within_bytes([Task(*row) for row in found], max_bytes))
            yield tasks
            if len(tasks) == len(found) < size:
                return
            place |= {"position": tasks[-1].position, "document": tasks[-1].document}

    def current(self, lease: str, target: str, tasks: Sequence[Task]) -> list[Task]:
        """Those of the tasks that are still this lease's, as they are now."""
        chosen = {"ids": [task.document for task in tasks], "target": target, "lease": lease}
        return [Task(*row) for row in self._db.rows(_CURRENT, chosen)]

    def unchanged(self, lease: str, target: str, tasks: Sequence[Task]) -> list[Task]:
        tokens = {task.document: task.token for task in tasks}
        return [task for task in self.current(lease, target, tasks) if task.token == tokens[task.document]]

    def finish(self, target: str, tasks: Sequence[Task]) -> None:
        """A document that was marked again meanwhile stays marked."""
        by_token: dict[int, list[str]] = defaultdict(list)
        for task in tasks:
            by_token[task.token].append(task.document)
        # Documents that were marked together share a token.
        for token, ids in by_token.items():
            self._db.change(_FINISH, {"ids": ids, "of": target, "seen": token})

    def show(self, lease: str, stage: Stage, share: float = 0, document_ids: Sequence[str] | None = None) -> None:
        shown = {"own": lease, "at": stage, "reached": stage.percent(share)}
        if document_ids is None:
            self._db.change(_SHOW_ALL, shown)
        self._db.change_among(_SHOW_SOME, work.c.document, document_ids or (), **shown)

    def marked(self, document_ids: Iterable[str], *targets: str) -> set[str]:
        """Those of the documents that have work for any of these."""
        return {row.document for row in self.of_documents(document_ids) if row.target in targets}

    def of_documents(self, document_ids: Iterable[str]) -> list[Row[Any]]:
        return self._db.among(_MARKS, work.c.document, document_ids)

    def leased_partitions(self, lease: str, targets: Sequence[str]) -> list[str]:
        query = select(work.c.partition).where(work.c.lease == lease, _unindexed(work.c.target).in_(targets))
        return sorted(self._db.values(query.distinct()))

    def repeat_offenders(self, lease: str, crashes: int) -> Sequence[Row[Any]]:
        return self._db.rows(select(work).where(work.c.lease == lease, work.c.crashes >= crashes))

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

    def stages(self, target: str) -> dict[int, int]:
        """How many of the target's marks stand at each percent. Those not yet begun stand at 0."""
        query = select(work.c.percent, func.count()).where(work.c.target == target).group_by(work.c.percent)
        counts = Counter[int]()
        for percent, count in self._db.rows(query):
            counts[percent or 0] += count
        return counts

    def backlog(self, targets: Sequence[str]) -> Backlog:
        query = select(func.count(work.c.document.distinct()), func.min(work.c.since), func.max(work.c.reason))
        return Backlog(*self._db.rows(query.where(work.c.target.in_(targets), AWAITED))[0])
