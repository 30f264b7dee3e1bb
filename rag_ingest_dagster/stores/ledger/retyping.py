"""The events of some types, for when what those types mean has changed."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Row, Select, bindparam, delete, func, select

from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.schema import events, versions


class Retyping:
    def __init__(self, database: Database) -> None:
        self._db = database

    def segments(self, types: Sequence[str]) -> list[str]:
        """The paths of those that hold any, in the order of capture, so that of two equal events the first counts."""
        query = select(events.c.segment).where(events.c.event_type.in_(types)).group_by(events.c.segment)
        return self._db.values(query.order_by(func.min(events.c.receipt)))

    def receipts(self, segment: str, types: Sequence[str]) -> list[int]:
        query = select(events.c.receipt).where(events.c.segment == segment, events.c.event_type.in_(types))
        return self._db.values(query.order_by(events.c.receipt))

    def stating(self, receipts: Sequence[int]) -> list[Row[Any]]:
        """Those of the events that are versions."""
        rows = self._db.rows(select(events).where(events.c.receipt.in_(receipts)))
        return [row for row in rows if row.disposition == Disposition.VERSION]

    def forget_versions(self, stated: Iterable[Row[Any]]) -> None:
        same = (versions.c.document == bindparam("of")) & (versions.c.digest == bindparam("event"))
        self._db.change(delete(versions).where(same), [{"of": row.document, "event": row.digest} for row in stated])

    def with_versions(self, document_ids: Iterable[str]) -> list[str]:
        query = select(versions.c.document).distinct()
        return [
            name
            for batch in batched(document_ids)
            for name in self._db.values(query.where(versions.c.document.in_(batch)))
        ]


def documents_with_events(types: Sequence[str]) -> Select[Any]:
    stated = (versions.c.document == events.c.document) & (versions.c.digest == events.c.digest)
    return select(versions.c.document).join(events, stated).where(events.c.event_type.in_(types))
