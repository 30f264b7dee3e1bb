"""Who is working. Work whose lease has lapsed is free again."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import BigInteger, Row, bindparam, case, delete, func, select, update

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.generations import GenerationState
from rag_ingest_dagster.domain.work import BACK_OFF_SECONDS, WITHDRAW, Queue
from rag_ingest_dagster.stores.ledger.activity import Activity
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.queues import ANY_COMPANY
from rag_ingest_dagster.stores.ledger.schema import generations, leases, work
from rag_ingest_dagster.stores.ledger.work import Work

# After a second crash a batch has this many times fewer documents, until the one that kills its worker is alone.
_SHRINK_PER_CRASH = 8
_BUILDING = select(generations.c.name).where(generations.c.state == GenerationState.BUILDING)
# Built once, since a batch of one message runs each several times.
_CHANGE = update(leases).where(leases.c.id == bindparam("own"))
_INTENT = select(leases.c.writing).where(leases.c.id == bindparam("own"))
_END = delete(leases).where(leases.c.id == bindparam("own"))
_WAITS = {failures: seconds * SECOND for failures, seconds in enumerate(BACK_OFF_SECONDS)}
_FREE = (
    update(work)
    .where(work.c.lease == bindparam("own"))
    .values(
        lease=None,
        stage=None,
        # What a reindex has cut and embedded is kept, so it has still come that far.
        percent=case((work.c.target.in_(_BUILDING), work.c.percent)),
        reason=bindparam("why"),
        not_before=bindparam("now", type_=BigInteger) + case(_WAITS, value=work.c.failures, else_=max(_WAITS.values())),
        failures=work.c.failures + 1,
    )
)


class Leases:
    def __init__(self, database: Database, marked: Work, activity: Activity) -> None:
        self._db = database
        self._activity = activity
        self._work = marked

    def start(self, lease: str, purpose: str, seconds: float, run_id: str | None = None) -> None:
        row = {"id": lease, "purpose": purpose, "run_id": run_id, "started_at": now()}
        with self._db.write(()):
            self._db.upsert(leases, [row | {"expires_at": now() + int(seconds * SECOND)}])

    def renew(self, lease: str, seconds: float) -> bool:
        with self._db.write(()):
            return self._db.change(_CHANGE, {"own": lease, "expires_at": now() + int(seconds * SECOND)}) > 0

    def of_purpose(self, purpose: str) -> Sequence[Row[Any]]:
        return self._db.rows(select(leases).where(leases.c.purpose == purpose))

    def all(self) -> Sequence[Row[Any]]:
        return self._db.rows(select(leases))

    def begin_write(
        self, lease: str, target: str, document_ids: Sequence[str], teams: Collection[str] | None = None
    ) -> bool:
        """Says whether the lease still stands. A write that never ends leaves its documents marked again."""
        with self._db.write(teams):
            self._distrust_write(lease)
            intent = {"target": target, "documents": list(document_ids)}
            return self._db.change(_CHANGE, {"own": lease, "writing": intent}) > 0

    def end_write(self, lease: str) -> None:
        self._db.change(_CHANGE, {"own": lease, "writing": None})

    def _distrust_write(self, lease: str) -> None:
        """Such a write may have landed after a newer one, whose writer has since cleared the mark."""
        for (intent,) in self._db.rows(_INTENT, {"own": lease}):
            if intent:
                self._work.doubt(intent["target"], intent["documents"])

    def release(self, lease: str, reason: str | None = None, *, crashed: bool = False) -> None:
        with self._db.write():
            self._distrust_write(lease)
            if crashed:
                self._suspect(lease)
            self._db.change(_FREE, {"own": lease, "why": reason, "now": now()})
            self._db.change(_END, {"own": lease})

    def _suspect(self, lease: str) -> None:
        """Moves the work to a queue of its own, where it neither waits for fresh traffic nor holds that up."""
        held = work.c.lease == lease, work.c.target != WITHDRAW
        documents = self._db.value(select(func.count(work.c.document.distinct())).where(*held))
        # One crash is seldom a document's doing, so they first get another try together.
        company = case((work.c.company.is_(None), ANY_COMPANY), else_=max(1, documents // _SHRINK_PER_CRASH))
        # While nothing else is indexed either, the fault may be the machine's, and counts against nobody.
        own_fault = case((work.c.suspected_at < self._activity.totals().last_indexed, int(documents == 1)), else_=0)
        suspicion = {"company": company, "suspected_at": func.coalesce(work.c.suspected_at, now())}
        moved = update(work).where(*held).values(queue=Queue.RECOVERY, **suspicion)
        self._db.change(moved.values(crashes=work.c.crashes + own_fault))

    def reap(self) -> list[Row[Any]]:
        """Frees the work of dead workers, and gives their leases."""
        lapsed = select(leases).where(leases.c.expires_at < now())
        # A worker that was taken for dead may since have marked work under its old lease.
        unowned = select(work.c.lease).where(work.c.lease.is_not(None), work.c.lease.not_in(select(leases.c.id)))
        if not self._db.rows(lapsed) and not self._db.rows(unowned.limit(1)):
            return []
        with self._db.write():
            dead = list(self._db.rows(lapsed))
            for lease in [*(row.id for row in dead), *self._db.values(unowned.distinct())]:
                self.release(lease, "its worker stopped; it will be taken up again", crashed=True)
        return dead
