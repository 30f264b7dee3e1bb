"""What was captured: partitions, their segments, and what became of each event."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import chain
from typing import Any

from sqlalchemy import Row, Text, bindparam, delete, exists, func, select, true, update

from rag_ingest_dagster.domain.events import CHANNEL_EFFECTS, USER_EVENT_TYPES, Disposition, Event, Lane
from rag_ingest_dagster.stores.lake import Segment
from rag_ingest_dagster.stores.ledger.database import LedgerPart, batched
from rag_ingest_dagster.stores.ledger.schema import dismissals, events, partitions, segments

_DEAD = events.c.disposition == Disposition.DEAD_LETTER
EVENT_DISMISSED = exists().where(dismissals.c.receipt == events.c.receipt, dismissals.c.document == "")
_BOUNDS = select(segments.c.first_receipt, segments.c.last_receipt)
_BOUND = update(segments).where(segments.c.path == bindparam("of"))


def in_segment(path: Any) -> Any:
    first, last = (select(end).where(segments.c.path == path).scalar_subquery() for end in _BOUNDS.selected_columns)
    return events.c.receipt.between(first, last) & (events.c.segment == path)


def unused() -> Any:
    """Events that became no version and are about no channel or user. They may hold text all the same."""
    others = [each for each in Disposition if each not in (Disposition.VERSION, Disposition.DUPLICATE)]
    return (
        events.c.disposition.in_(others)
        & ~about_channels()
        & func.coalesce(events.c.event_type, "").not_in(USER_EVENT_TYPES)
    )


def about_channels() -> Any:
    return func.coalesce(events.c.event_type, "").in_(list(CHANNEL_EFFECTS))


class Journal(LedgerPart):
    def open_partition(self, lane: Lane, day: date, bound: int) -> tuple[str, int]:
        """The partition that takes this lane's events now, and how many more it has room for."""
        prefix = f"{lane}.{day.isoformat()}."
        of_day = self._db.rows(select(partitions.c.key, partitions.c.events).where(partitions.c.key.startswith(prefix)))
        number, used = max(((int(key.removeprefix(prefix)), used) for key, used in of_day), default=(0, 0))
        if used >= bound:
            number, used = number + 1, 0
        return f"{prefix}{number:03d}", bound - used

    def extend_partition(self, key: str, added: int, times: Sequence[int]) -> None:
        with self._db.write():
            if known := self._db.rows(select(partitions).where(partitions.c.key == key)):
                added += known[0].events
                times = [*times, *(time for time in known[0][2:] if time is not None)]
            span = {"first_event_at": min(times, default=None), "last_event_at": max(times, default=None)}
            self._db.upsert(partitions, [{"key": key, "events": added, **span}])

    def partitions(self) -> list[str]:
        """Oldest day first."""
        return sorted(self._db.values(select(partitions.c.key)), key=lambda key: (key.split(".")[1], key))

    def span(self, keys: Sequence[str]) -> tuple[int | None, int | None]:
        query = select(func.min(partitions.c.first_event_at), func.max(partitions.c.last_event_at))
        first, last = self._db.rows(query.where(partitions.c.key.in_(keys)))[0]
        return first, last

    def add_segment(self, segment: Segment) -> None:
        self._db.upsert(segments, [{**vars(segment), "partition": segment.partition}])

    def segments(self, partition: str) -> list[Segment]:
        return self._segments(segments.c.partition == partition)

    def all_segments(self) -> list[Segment]:
        return self._segments(true())

    def segment(self, path: str) -> Segment | None:
        return next(iter(self._segments(segments.c.path == path)), None)

    def _segments(self, condition: Any) -> list[Segment]:
        query = select(segments.c.path, segments.c.checksum, segments.c.events, segments.c.size)
        return [Segment(*row) for row in self._db.rows(query.where(condition).order_by(segments.c.path))]

    def segments_holding(self, receipts: Iterable[int]) -> dict[Segment, set[int]]:
        """Each with those of the events that it holds."""
        query = select(events.c.receipt, segments.c.path, segments.c.checksum, segments.c.events, segments.c.size)
        joined = query.join_from(events, segments, events.c.segment == segments.c.path)
        held = defaultdict(set)
        for receipt, *segment in self._db.among(joined, events.c.receipt, receipts):
            held[Segment(*segment)].add(receipt)
        return held

    def replace_segments(self, old: Sequence[str], new: Segment | None) -> None:
        with self._db.write():
            if new:
                self.add_segment(new)
                self._bound(new.path, old)
            moved = update(events).values(segment=new.path) if new else delete(events)
            self._db.change(moved.where(in_segment(bindparam("old", type_=Text))), [{"old": path} for path in old])
            self._db.change_among(delete(segments), segments.c.path, old)

    def _bound(self, path: str, others: Sequence[str] = (), receipts: Iterable[int] = ()) -> None:
        """Widens a segment's bounds, to take in those of the others and these receipts."""
        known = chain(receipts, *self._db.among(_BOUNDS, segments.c.path, [path, *others]))
        if ends := [each for each in known if each is not None]:
            self._db.change(_BOUND, {"of": path, "first_receipt": min(ends), "last_receipt": max(ends)})

    def last_receipt(self) -> int:
        return self._db.value(select(func.max(events.c.receipt))) or 0

    def latest_documents(self, events_back: int) -> set[str]:
        """Those that the newest events are about."""
        newest = select(events.c.document).order_by(events.c.receipt.desc()).limit(events_back)
        return set(filter(None, self._db.values(newest)))

    def record(self, segment: str, captured: Sequence[Event]) -> None:
        rows = [
            {
                "receipt": event.raw.receipt,
                "segment": segment,
                "digest": event.digest,
                "disposition": event.disposition,
                "occurred_at": event.occurred_at,
                "timed": event.timed,
                "event_type": event.event_type,
                "event_id": event.event_id,
                "document": event.key.id if event.key else None,
                "team_id": event.team_id,
                "user_id": event.user_id,
                "reason": event.reason,
                "channel_id": event.channel_id,
            }
            for event in captured
        ]
        with self._db.write():
            self._db.upsert(events, rows)
            self._bound(segment, receipts=(event.raw.receipt for event in captured))

    def originals(self, digests: Iterable[str]) -> list[Row[Any]]:
        """The first capture of each of these events."""
        query = select(events.c.digest, events.c.receipt, events.c.disposition)
        return [
            row for row in self._db.among(query, events.c.digest, digests) if row.disposition != Disposition.DUPLICATE
        ]

    def dispositions(self, receipts: Iterable[int]) -> dict[int, Disposition]:
        query = select(events.c.receipt, events.c.disposition)
        return {receipt: Disposition(fate) for receipt, fate in self._db.among(query, events.c.receipt, receipts)}

    def amend(self, digest: str, **values: Any) -> None:
        """Changes the record of an event's first capture."""
        receipts = [row.receipt for row in self.originals([digest])]
        self._db.change(update(events).where(events.c.receipt.in_(receipts)).values(**values))

    def of_segment(self, path: str) -> Sequence[Row[Any]]:
        return self._events(in_segment(path))

    def channels_until(self, receipt: int) -> Sequence[Any]:
        """The team and id of each that an event had named by then."""
        named = select(events.c.team_id, events.c.channel_id).where(events.c.receipt <= receipt).distinct()
        return self._db.rows(named.where(events.c.team_id.is_not(None), events.c.channel_id.is_not(None)))

    def of_document(self, document_id: str) -> Sequence[Row[Any]]:
        return self._events(events.c.document == document_id)

    def named(self, name: str) -> Sequence[Row[Any]]:
        """By the producer's event id, or by receipt."""
        by_receipt = self._events(events.c.receipt == int(name)) if name.isdecimal() and len(name) < 19 else []
        return [*self._events(events.c.event_id == name), *by_receipt]

    def among(self, receipts: Iterable[int]) -> list[Row[Any]]:
        return self._db.among(select(events).order_by(events.c.receipt), events.c.receipt, receipts)

    def with_disposition(self, disposition: Disposition, receipts: Iterable[int]) -> list[Row[Any]]:
        return [row for row in self.among(receipts) if row.disposition == disposition]

    def documents_of(self, receipts: Iterable[int]) -> set[str]:
        return {row.document for row in self.among(receipts) if row.document}

    def count_dead_letters(self, after: int = 0) -> int:
        """Without those that were dismissed."""
        return self._db.value(select(func.count()).where(_DEAD, ~EVENT_DISMISSED, events.c.receipt > after))

    def teams_with_dead_letters(self) -> list[str]:
        return self._db.values(select(events.c.team_id).where(_DEAD, events.c.team_id.is_not(None)).distinct())

    def _events(self, condition: Any) -> Sequence[Row[Any]]:
        return self._db.rows(select(events).where(condition).order_by(events.c.receipt))

    def receipts_about(self, document_ids: Iterable[str]) -> set[int]:
        return {each for batch in batched(document_ids) for each in self._with_repeats(events.c.document.in_(batch))}

    def unused_before(self, team_id: str, time: int, channel_id: str | None, but: Iterable[str]) -> list[int]:
        """The receipts of a team's or channel's old `unused` events."""
        elsewhere = events.c.channel_id.is_(None) | events.c.channel_id.not_in(sorted(but))
        theirs = (events.c.team_id == team_id) & (events.c.channel_id == channel_id if channel_id else elsewhere)
        return self._with_repeats(unused() & theirs & (events.c.occurred_at < time))

    def _with_repeats(self, condition: Any) -> list[int]:
        digests = select(events.c.digest).where(condition).correlate(None)
        return self._db.values(select(events.c.receipt).where(events.c.digest.in_(digests)))

    def forget_users(self, receipts: Iterable[int]) -> None:
        self._db.change_among(update(events).values(user_id=None), events.c.receipt, receipts)

    def forget(self, receipts: Iterable[int]) -> None:
        self._db.change_among(delete(events), events.c.receipt, receipts)
