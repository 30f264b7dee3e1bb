"""Outcomes that wait to be published, and a record of how much was finished when."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, select

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import activity, outbox

MINUTE = 60 * SECOND


class Outcome(NamedTuple):
    subject: str
    body: dict[str, Any]
    document: str | None = None


class Outbox:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, outcomes: Sequence[Outcome]) -> None:
        self._db.change(outbox.insert(), [{**outcome._asdict(), "created_at": now()} for outcome in outcomes])

    def oldest(self, limit: int) -> Sequence[Row[Any]]:
        return self._db.rows(select(outbox).order_by(outbox.c.id).limit(limit))

    def sent(self, ids: Sequence[int]) -> None:
        self._db.change(delete(outbox).where(outbox.c.id.in_(ids)))

    def prune(self, before: int) -> int:
        return self._db.change(delete(outbox).where(outbox.c.created_at < before))


class Activity:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, *, finished: int = 0, backlog: int = 0) -> None:
        """A minute keeps the sum of what was finished, and the largest backlog seen."""
        minute = now() // MINUTE * MINUTE
        with self._db.write():
            for known in self._db.rows(select(activity).where(activity.c.minute == minute)):
                finished, backlog = finished + known.finished, max(backlog, known.backlog)
            self._db.upsert(activity, [{"minute": minute, "finished": finished, "backlog": backlog}])

    def since(self, time: int) -> Sequence[Row[Any]]:
        """A minute in which nothing happened has no row."""
        return self._db.rows(select(activity).where(activity.c.minute >= time).order_by(activity.c.minute))

    def prune(self, before: int) -> int:
        return self._db.change(delete(activity).where(activity.c.minute < before))
