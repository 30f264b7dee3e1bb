"""The events of some types, for when what those types mean has changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import BigInteger, Row, Select, bindparam, cast, delete, func, or_, select

from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.stores.ledger.database import LedgerPart
from rag_ingest_dagster.stores.ledger.journal import about_channels, in_segment
from rag_ingest_dagster.stores.ledger.schema import documents, events, versions


class Retyping(LedgerPart):
    def segments(self, types: Sequence[str]) -> list[str]:
        """The paths of those that hold any, in the order of capture, so that of two equal events the first counts."""
        query = select(events.c.segment).where(events.c.event_type.in_(types)).group_by(events.c.segment)
        return self._db.values(query.order_by(func.min(events.c.receipt)))

    def receipts(self, segment: str, types: Sequence[str]) -> list[int]:
        query = select(events.c.receipt).where(in_segment(segment), events.c.event_type.in_(types))
        return self._db.values(query.order_by(events.c.receipt))

    def misread(self, built_in: Sequence[str], finding_type: str) -> dict[str, list[int]]:
        """By segment, the receipts of the events that formats 1 and 2 may have read in another way."""
        fate, arrival = events.c.disposition, cast(versions.c.body["arrived_at"].as_string(), BigInteger)
        doubtful = or_(
            about_channels(),
            events.c.event_type == finding_type,
            ~events.c.occurred_at.between(1, events.c.receipt),
            events.c.digest.in_(select(versions.c.digest).where(versions.c.occurred_at > arrival)),
        )
        chosen = or_(
            fate == Disposition.DEAD_LETTER,
            (fate == Disposition.IGNORED) & events.c.event_type.in_(built_in),
            (fate == Disposition.VERSION) & doubtful,
        )
        found = defaultdict(list)
        for receipt, segment in self._db.rows(
            select(events.c.receipt, events.c.segment).where(chosen).order_by("receipt")
        ):
            found[segment].append(receipt)
        return found

    def forget_versions(self, stated: Iterable[Row[Any]]) -> None:
        same = (versions.c.document == bindparam("of")) & (versions.c.digest == bindparam("event"))
        self._db.change(delete(versions).where(same), [{"of": row.document, "event": row.digest} for row in stated])

    def with_versions(self, document_ids: Iterable[str]) -> list[str]:
        query = select(versions.c.document).distinct()
        return [name for (name,) in self._db.among(query, versions.c.document, document_ids)]


def documents_with_events(types: Sequence[str]) -> Select[Any]:
    stated = (versions.c.document == events.c.document) & (versions.c.digest == events.c.digest)
    return select(versions.c.document).join(events, stated).where(events.c.event_type.in_(types))


def messages_with_deletes() -> Select[Any]:
    messages = documents.alias()
    deletes = select(versions.c.document).where(versions.c.body["effect"].as_string() == "delete")
    return deletes.join(messages, messages.c.id == versions.c.document).where(messages.c.kind == "message")
