"""Outcomes that wait to be published."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, select

from rag_ingest_dagster.domain.clock import now, to_iso
from rag_ingest_dagster.stores.ledger.database import LedgerPart
from rag_ingest_dagster.stores.ledger.schema import outbox

_ADD = outbox.insert()


class Outcome(NamedTuple):
    subject: str
    body: dict[str, Any]
    document: str | None = None


def message_of(row: Row[Any]) -> dict[str, Any]:
    """The body, with what the row's other columns say."""
    return {"event_type": row.subject, "occurred_at": to_iso(row.created_at), **row.body}


class Outbox(LedgerPart):
    def add(self, outcomes: Sequence[Outcome]) -> None:
        self._db.change_each(_ADD, [{**outcome._asdict(), "created_at": now()} for outcome in outcomes])

    def oldest(self, limit: int) -> Sequence[Row[Any]]:
        return self._db.rows(select(outbox).order_by(outbox.c.id).limit(limit))

    def sent(self, ids: Sequence[int]) -> None:
        with self._db.write((), "outbox"):
            self._db.change(delete(outbox).where(outbox.c.id.in_(ids)))

    def prune(self, before: int) -> int:
        return self._db.change(delete(outbox).where(outbox.c.created_at < before))
