"""Finds text that no document answers with: in events that were never filed, and in deleted or replaced versions."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sqlalchemy import Row, bindparam, exists, select, update

from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.events import CHANNEL_EFFECTS, Disposition
from rag_ingest_dagster.stores.ledger.database import LedgerPart
from rag_ingest_dagster.stores.ledger.schema import documents, events

_CHANNEL_DELETES = [name for name, effect in CHANNEL_EFFECTS.items() if effect == "delete"]


class Leftovers(LedgerPart):
    def unfiled(self, team_id: str, types: Collection[str]) -> dict[int, Row[Any]]:
        """By receipt: the dead letters, and the ignored events of those types, that are this team's or nobody's."""
        ignored = (events.c.disposition == Disposition.IGNORED) & events.c.event_type.in_(sorted(types))
        query = select(events).where((events.c.disposition == Disposition.DEAD_LETTER) | ignored)
        rows = self._db.rows(query.where(events.c.team_id.is_(None) | (events.c.team_id == team_id)))
        return {row.receipt: row for row in rows}

    def changed(self, after: int, through: int, repeated_after: int) -> list[str]:
        """The documents that may have lost a text through an event captured in that span, in the order of capture.

        Also those of which an event has come again since `repeated_after`, perhaps with a text that was removed.
        """
        other = events.alias()
        several = exists().where(other.c.document == events.c.document, other.c.receipt != events.c.receipt)
        doubtful = several | (documents.c.kind == "media") | (documents.c.outcome == Status.DELETED)
        query = select(events.c.document).join(documents, documents.c.id == events.c.document)
        spans = [
            (events.c.receipt > after) & (events.c.receipt <= through) & doubtful,
            (events.c.receipt > repeated_after) & (events.c.disposition == Disposition.DUPLICATE),
        ]
        return [name for span in spans for name in self._db.values(query.where(span).order_by(events.c.receipt))]

    def channels_deleted(self, after: int, through: int) -> set[tuple[str, str]]:
        """By an event captured in that span."""
        query = select(events.c.team_id, events.c.channel_id).where(
            events.c.receipt > after, events.c.receipt <= through
        )
        stated = events.c.event_type.in_(_CHANNEL_DELETES), events.c.disposition.concat("") == Disposition.VERSION.value
        return {(team_id, channel_id) for team_id, channel_id in self._db.rows(query.where(*stated))}

    def events_of(self, document_ids: Iterable[str]) -> list[Row[Any]]:
        """Duplicates and dead letters too."""
        return self._db.among(select(events), events.c.document, document_ids)

    def note(self, reasons: Mapping[int, str | None]) -> None:
        rows = [{"event": receipt, "reason": reason} for receipt, reason in reasons.items()]
        self._db.change(update(events).where(events.c.receipt == bindparam("event")), rows)
