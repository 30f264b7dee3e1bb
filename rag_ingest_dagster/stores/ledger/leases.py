"""Who is working. Work whose lease has lapsed is free again."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, case, delete, select, update

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import leases, work
from rag_ingest_dagster.stores.ledger.work import Work

# Work is often left once for a good reason, such as a newer event, and then goes on at once.
_BACK_OFF_SECONDS = [0, 2, 5, 10, 20, 30]


class Leases:
    def __init__(self, database: Database, marked: Work) -> None:
        self._db = database
        self._work = marked

    def start(self, lease: str, purpose: str, seconds: float, run_id: str | None = None) -> None:
        row = {"id": lease, "purpose": purpose, "run_id": run_id, "started_at": now()}
        self._db.upsert(leases, [row | {"expires_at": now() + int(seconds * SECOND)}])

    def renew(self, lease: str, seconds: float) -> bool:
        renewal = update(leases).where(leases.c.id == lease).values(expires_at=now() + int(seconds * SECOND))
        return self._db.change(renewal) > 0

    def all(self) -> Sequence[Row[Any]]:
        return self._db.rows(select(leases))

    def begin_write(self, lease: str, target: str, document_ids: Sequence[str]) -> bool:
        """Says whether the lease still stands. A write that never ends leaves its documents marked again."""
        with self._db.write():
            self._distrust_write(lease)
            intent = {"target": target, "documents": list(document_ids)}
            return self._db.change(update(leases).where(leases.c.id == lease).values(writing=intent)) > 0

    def end_write(self, lease: str) -> None:
        self._db.change(update(leases).where(leases.c.id == lease).values(writing=None))

    def _distrust_write(self, lease: str) -> None:
        """Such a write may have landed after a newer one, whose writer has since cleared the mark."""
        if intent := self._db.value(select(leases.c.writing).where(leases.c.id == lease)):
            self._work.doubt(intent["target"], intent["documents"])

    def release(self, lease: str, reason: str | None = None, *, crashed: bool = False) -> None:
        waits = {failures: now() + seconds * SECOND for failures, seconds in enumerate(_BACK_OFF_SECONDS)}
        with self._db.write():
            self._distrust_write(lease)
            self._db.change(
                update(work)
                .where(work.c.lease == lease)
                .values(
                    lease=None,
                    stage=None,
                    percent=None,
                    reason=reason,
                    not_before=case(waits, value=work.c.failures, else_=max(waits.values())),
                    failures=work.c.failures + 1,
                    crashes=work.c.crashes + int(crashed),
                )
            )
            self._db.change(delete(leases).where(leases.c.id == lease))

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
