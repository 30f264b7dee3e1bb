"""Refused events and Failed documents as one list, and which of them have been dismissed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Text, bindparam, cast, delete, exists, func, literal, null, select, union_all

from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.stores.ledger.database import LedgerPart, batched
from rag_ingest_dagster.stores.ledger.hashes import Hash
from rag_ingest_dagster.stores.ledger.journal import EVENT_DISMISSED
from rag_ingest_dagster.stores.ledger.schema import dismissals, documents, events

EVENT = "event"


class Letter(NamedTuple):
    receipt: int
    """Of the event, or of a Failed document's newest one. So a document that fails anew is a new letter."""
    document: str
    """Empty for an event."""
    id: str
    """The receipt of an event, or the source id of a document."""
    kind: str
    reason: str
    team_id: str | None
    event_id: str | None
    event_type: str | None
    dismissed: bool


def _labelled(*columns: Any) -> Any:
    return select(*(column.label(name) for column, name in zip(columns, Letter._fields, strict=True)))


_LETTERS = union_all(
    _labelled(
        events.c.receipt,
        literal("", Hash),
        cast(events.c.receipt, Text),
        literal(EVENT, Text),
        func.coalesce(events.c.reason, ""),
        events.c.team_id,
        events.c.event_id,
        events.c.event_type,
        EVENT_DISMISSED,
    ).where(events.c.disposition == Disposition.DEAD_LETTER),
    _labelled(
        documents.c.position,
        documents.c.id,
        documents.c.source_id,
        documents.c.kind,
        func.coalesce(documents.c.reason, ""),
        documents.c.team_id,
        null(),
        null(),
        exists().where(dismissals.c.receipt == documents.c.position, dismissals.c.document == documents.c.id),
    ).where(documents.c.outcome == Status.FAILED),
).subquery()


def _state(dismissed: bool) -> Any:
    return _LETTERS.c.dismissed if dismissed else ~_LETTERS.c.dismissed


class DeadLetters(LedgerPart):
    def _newest(self, *conditions: Any, limit: int | None = None) -> list[Letter]:
        query = select(_LETTERS).where(*conditions).order_by(_LETTERS.c.receipt.desc(), _LETTERS.c.document.desc())
        return [Letter(*row) for row in self._db.rows(query.limit(limit))]

    def newest(
        self,
        *,
        reasons: Sequence[str] | None = None,
        dismissed: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Letter]:
        end = None if limit is None else offset + limit
        if reasons is None:
            return self._newest(_state(dismissed), limit=end)[offset:]
        parts = (self._newest(_state(dismissed), _LETTERS.c.reason.in_(some), limit=end) for some in batched(reasons))
        return sorted((letter for part in parts for letter in part), reverse=True)[offset:end]

    def named(self, name: str) -> list[Letter]:
        """By its id or else, since that is what a producer knows, by its event id."""
        return self._newest(_LETTERS.c.id == name) or self._newest(_LETTERS.c.event_id == name)

    def reasons(self, *, dismissed: bool = False) -> Counter[str]:
        query = select(_LETTERS.c.reason, func.count()).where(_state(dismissed)).group_by(_LETTERS.c.reason)
        return Counter(dict(map(tuple, self._db.rows(query))))

    def count_failed_documents(self) -> int:
        """Without those that were dismissed."""
        return self._db.value(select(func.count()).where(_state(False), _LETTERS.c.kind != EVENT))

    def set_dismissed(self, letters: Iterable[Sequence[Any]], dismissed: bool) -> None:
        """Each is given by its receipt and document."""
        rows = [{"receipt": receipt, "document": document} for receipt, document, *_ in letters]
        if dismissed:
            self._db.upsert(dismissals, rows, update=[])
        else:
            same = dismissals.c.receipt == bindparam("receipt"), dismissals.c.document == bindparam("document")
            self._db.change(delete(dismissals).where(*same), rows)
