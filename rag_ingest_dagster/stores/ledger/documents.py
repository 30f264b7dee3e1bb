"""Each document's folded state."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Row, Text, bindparam, case, cast, exists, func, select, update

from rag_ingest_dagster.domain.conversations import SYSTEM, conversation_name, message_name, turn
from rag_ingest_dagster.domain.documents import Document, Status
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.work import FOLD, Queue
from rag_ingest_dagster.stores.ledger.database import LedgerPart, batched
from rag_ingest_dagster.stores.ledger.finding import Sort, in_order
from rag_ingest_dagster.stores.ledger.schema import documents, work
from rag_ingest_dagster.stores.ledger.tallies import counting

AWAITED = work.c.upkeep.is_not(True)
_SAVE = update(documents).where(documents.c.id == bindparam("document"))


class Placement(NamedTuple):
    """Where a capture puts a document's work."""

    key: DocumentKey
    partition: str
    queue: Queue
    weight: int
    position: int
    listed: bool = True
    visibility: str | None = None
    """Only for a document that is new; the fold decides from then on."""
    arrived_at: int | None = None
    channel_id: str | None = None


@dataclass(frozen=True)
class Record:
    key: DocumentKey
    state: Document | None
    outcome: Status | None
    """What its status will be once no work is left; None before its first fold."""
    reason: str | None = None
    visibility: str | None = None
    listed: bool = True
    unannounced: str | None = None
    run_id: str | None = None
    partition: str = ""
    position: int = 0
    detail: str | None = None
    """Says more about a skip, whose reason is one fixed word."""
    arrived_at: int | None = None
    channel_id: str | None = None
    """With `visibility` it says who may know that the document exists."""


_PLACED = ("id", "team_id", "kind", "source_id", *Placement._fields[1:])
_RECORD_FIELDS = [each.name for each in fields(Record)]
RECORDS = select(
    *documents.c["id", "team_id", "kind", "source_id"],
    cast(documents.c.state, Text),
    *(documents.c[name] for name in _RECORD_FIELDS[2:]),
)
_TO_ANNOUNCE = RECORDS.where(
    # As one condition, or SQLite might walk the index of outcomes.
    documents.c.unannounced.concat(documents.c.outcome).is_not(None),
    ~exists().where(work.c.document == documents.c.id, work.c.target.in_(bindparam("targets", expanding=True))),
)
_TOLD = update(documents).values(unannounced=None, arrived_at=None, run_id=bindparam("run"))
_STATUSES = {each.value: each for each in Status}
_KEPT_CHARACTERS = 2048


@lru_cache(maxsize=4096)
def _decoded(state: str) -> Document:
    """Each step reads its batch's states anew. Kept by their whole text, they are never stale."""
    return Document.from_json(json.loads(state))


def as_record(row: Row[Any]) -> Record:
    """Of a row of `RECORDS`."""
    name, team_id, kind, source_id, state, outcome, *rest = tuple(row)
    document = state and (_decoded if len(state) <= _KEPT_CHARACTERS else _decoded.__wrapped__)(state)
    key = document.key if document else DocumentKey(team_id, kind, source_id)
    # Known here, and otherwise hashed anew for each record.
    vars(key)["id"] = name
    record = object.__new__(Record)
    vars(record).update(zip(_RECORD_FIELDS, (key, document, _STATUSES.get(outcome), *rest), strict=True))
    return record


def _place_in_conversation(state: Document | None) -> dict[str, str | None]:
    if not (state and state.content and state.message_id) or state.author_kind == SYSTEM:
        return dict.fromkeys(["conversation", "turn", "answers"])
    return {
        "conversation": conversation_name(state.key, state),
        "turn": turn(state.sent_at, state.key.source_id),
        "answers": state.reply_to and message_name(state.key.team_id, state.reply_to),
    }


class Documents(LedgerPart):
    def place(self, placements: Iterable[Placement]) -> None:
        placed = [(key.id, key.team_id, key.kind, key.source_id, *rest) for key, *rest in placements]
        rows = [dict(zip(_PLACED, each, strict=True)) for each in placed]
        with counting(self._db, (str(row["id"]) for row in rows)):
            self._db.upsert(documents, rows, ["partition", "queue", "weight", "position", "listed", "arrived_at"])

    def save(self, records: Sequence[Record]) -> None:
        rows = [
            {
                "document": record.key.id,
                "state": record.state.to_json() if record.state else None,
                "outcome": record.outcome,
                "reason": record.reason,
                "detail": record.detail,
                "visibility": record.visibility,
                "channel_id": record.channel_id,
                "listed": record.listed,
                "unannounced": record.unannounced,
                "run_id": record.run_id,
                "arrived_at": record.arrived_at if record.unannounced else None,
                **_place_in_conversation(record.state),
            }
            for record in records
        ]
        with counting(self._db, (record.key.id for record in records)):
            self._db.change_each(_SAVE, rows)

    def announced(self, document_ids: Sequence[str], run_id: str | None) -> None:
        self._db.change_among(_TOLD, documents.c.id, document_ids, run=run_id)

    def run_ids(self) -> list[str]:
        return self._db.values(select(documents.c.run_id).where(documents.c.run_id.is_not(None)).distinct())

    def forget_runs(self, run_ids: Iterable[str]) -> None:
        for some in batched(run_ids):
            theirs = documents.c.run_id.in_(some)
            # No index has the runs, so they are looked for outside the writes, which others wait for.
            for batch in batched(self.ids(theirs)):
                self._db.change(update(documents).where(with_id(batch), theirs).values(run_id=None))

    def get(self, document_ids: Iterable[str]) -> dict[str, Record]:
        return {row[0]: as_record(row) for row in self._db.among(RECORDS, documents.c.id, document_ids)}

    def to_announce(self, document_ids: Iterable[str], targets: Sequence[str]) -> dict[str, Record]:
        """Those with an outcome that is yet to be told, and no work left for these targets."""
        rows = self._db.among(_TO_ANNOUNCE, documents.c.id, document_ids, targets=targets)
        return {row[0]: as_record(row) for row in rows}

    def named(self, source_id: str, team_id: str | None = None) -> list[Record]:
        found = map(as_record, self._db.rows(RECORDS.where(documents.c.source_id == source_id)))
        return [record for record in found if team_id in (None, record.key.team_id)]

    def pages(self, *conditions: Any, size: int = 500, after: str = "") -> Iterator[list[Record]]:
        """In the order of their ids, which is a seeded shuffle of a kind."""
        query = RECORDS.where(*conditions).order_by(documents.c.id).limit(size)
        while rows := self._db.rows(query.where(documents.c.id > after)):
            yield [as_record(row) for row in rows]
            after = rows[-1].id

    def ordered(self, team_id: str, sort: Sort, *conditions: Any, limit: int, offset: int = 0) -> list[Record]:
        query = RECORDS.where(documents.c.team_id == team_id, documents.c.listed, *conditions)
        ordered = query.order_by(in_order(sort, is_sqlite=self._db.is_sqlite), documents.c.id)
        return [as_record(row) for row in self._db.rows(ordered.limit(limit).offset(offset))]

    def ids(self, *conditions: Any) -> list[str]:
        return self._db.values(select(documents.c.id).where(*conditions))

    def count(self, *conditions: Any) -> int:
        return self._db.value(select(func.count()).select_from(documents).where(*conditions))

    def ids_after(self, after: str, limit: int) -> list[str]:
        return self._db.values(
            select(documents.c.id).where(documents.c.id > after).order_by(documents.c.id).limit(limit)
        )

    def some_ids(self, *conditions: Any) -> list[str]:
        return self._db.values(select(documents.c.id).where(*conditions).limit(3))

    def ids_among(self, document_ids: Iterable[str], *conditions: Any) -> list[str]:
        return [name for batch in batched(document_ids) for name in self.ids(with_id(batch), *conditions)]

    def has_team(self, team_id: str) -> bool:
        return self._db.value(select(exists().where(documents.c.team_id == team_id, documents.c.listed)))

    def teams(self) -> list[str]:
        return sorted(self._db.values(select(documents.c.team_id).where(documents.c.listed).distinct()))

    def tally(self, targets: Sequence[str], *conditions: Any) -> Sequence[tuple[str, str | None, int]]:
        """How many there are of each status and visibility."""
        status = case(
            (has_work(targets, begun=True), Status.PROCESSING.value),
            (has_work(targets), Status.PENDING.value),
            else_=documents.c.outcome,
        )
        each = select(status.label("status"), documents.c.visibility).where(documents.c.listed, *conditions).subquery()
        return self._db.rows(select(*each.c, func.count()).group_by(*each.c))


def is_marked(targets: Sequence[str]) -> Any:
    return exists().where(work.c.document == documents.c.id, work.c.target.in_(targets))


def has_work(targets: Sequence[str], *, begun: bool = False) -> Any:
    """Of the kind that its status shows."""
    found = is_marked(targets).where(AWAITED)
    return found.where(work.c.stage.is_not(None)) if begun else found


def with_id(ids: Any) -> Any:
    """`ids` is a short list, or a query for ids."""
    return documents.c.id.in_(ids)


def with_source_id(source_ids: Sequence[str]) -> Any:
    return documents.c.source_id.in_(source_ids)


def of_team(team_id: str) -> Any:
    return documents.c.team_id == team_id


def in_channels(channel_ids: Sequence[str]) -> Any:
    return documents.c.channel_id.in_(channel_ids)


def outside_channels(channel_ids: Iterable[str]) -> Any:
    return documents.c.channel_id.is_(None) | documents.c.channel_id.not_in(sorted(channel_ids))


def file_dated_before(time: int) -> Any:
    """A file may be dated by its object, which no event tells of."""
    return case((documents.c.kind == "media", documents.c.state["created_at"].as_float() < time), else_=False)


def in_partitions(keys: Sequence[str]) -> Any:
    return documents.c.partition.in_(keys)


def with_outcome(outcome: Status) -> Any:
    return documents.c.outcome == outcome


def serving() -> Any:
    return documents.c.state.is_not(None)


def standing_files(team_id: str, prefix: str) -> Any:
    """A team's files under one folder name. A deleted one that waits to be folded counts, since it may come back."""
    # Not by LIKE, which ignores letter case in SQLite.
    under = (documents.c.kind == "media") & (func.substr(documents.c.source_id, 1, len(prefix)) == prefix)
    standing = documents.c.outcome.is_distinct_from(Status.DELETED.value) | has_work([FOLD])
    return of_team(team_id) & under & documents.c.listed & standing
