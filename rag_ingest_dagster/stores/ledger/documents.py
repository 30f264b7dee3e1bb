"""Each document's folded state."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, bindparam, case, exists, func, select, update

from rag_ingest_dagster.domain.documents import Document, Status
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.schema import documents, work


@dataclass(frozen=True)
class Placement:
    """Where a capture puts a document's work."""

    key: DocumentKey
    partition: str
    queue: Queue
    weight: int
    position: int
    listed: bool = True
    visibility: str | None = None
    """Only for a document that is new; the fold decides from then on."""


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


def as_record(row: Row[Any]) -> Record:
    return Record(
        DocumentKey(row.team_id, row.kind, row.source_id),
        Document.from_json(row.state) if row.state else None,
        Status(row.outcome) if row.outcome else None,
        row.reason,
        row.visibility,
        row.listed,
        row.unannounced,
        row.run_id,
        row.partition,
        row.position,
        row.detail,
    )


class Documents:
    def __init__(self, database: Database) -> None:
        self._db = database

    def place(self, placements: Iterable[Placement]) -> None:
        rows = [
            {
                "id": each.key.id,
                "team_id": each.key.team_id,
                "kind": each.key.kind,
                "source_id": each.key.source_id,
                "partition": each.partition,
                "queue": each.queue,
                "weight": each.weight,
                "position": each.position,
                "listed": each.listed,
                "visibility": each.visibility,
            }
            for each in placements
        ]
        self._db.upsert(documents, rows, update=["partition", "queue", "weight", "position", "listed"])

    def save(self, records: Sequence[Record]) -> None:
        rows = [
            {
                "document": record.key.id,
                "state": record.state.to_json() if record.state else None,
                "outcome": record.outcome,
                "reason": record.reason,
                "detail": record.detail,
                "visibility": record.visibility,
                "listed": record.listed,
                "unannounced": record.unannounced,
                "run_id": record.run_id,
            }
            for record in records
        ]
        self._db.change(update(documents).where(documents.c.id == bindparam("document")), rows)

    def announced(self, document_ids: Sequence[str], run_id: str | None) -> None:
        self._db.change(update(documents).where(with_id(document_ids)).values(unannounced=None, run_id=run_id))

    def get(self, document_ids: Iterable[str]) -> dict[str, Record]:
        return {
            row.id: as_record(row)
            for batch in batched(document_ids)
            for row in self._db.rows(select(documents).where(documents.c.id.in_(batch)))
        }

    def named(self, source_id: str, team_id: str | None = None) -> list[Record]:
        found = map(as_record, self._db.rows(select(documents).where(documents.c.source_id == source_id)))
        return [record for record in found if team_id in (None, record.key.team_id)]

    def pages(self, *conditions: Any, size: int = 500, after: str = "") -> Iterator[list[Record]]:
        """In the order of their ids, which is a seeded shuffle of a kind."""
        query = select(documents).where(*conditions).order_by(documents.c.id).limit(size)
        while rows := self._db.rows(query.where(documents.c.id > after)):
            yield [as_record(row) for row in rows]
            after = rows[-1].id

    def newest(self, team_id: str, *conditions: Any, limit: int, offset: int = 0) -> list[Record]:
        query = select(documents).where(documents.c.team_id == team_id, documents.c.listed, *conditions)
        ordered = query.order_by(documents.c.position.desc(), documents.c.id)
        return [as_record(row) for row in self._db.rows(ordered.limit(limit).offset(offset))]

    def ids(self, *conditions: Any) -> list[str]:
        return self._db.values(select(documents.c.id).where(*conditions))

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


def has_work(targets: Sequence[str], *, begun: bool = False) -> Any:
    found = exists().where(work.c.document == documents.c.id, work.c.target.in_(targets))
    return found.where(work.c.stage.is_not(None)) if begun else found


def with_id(ids: Any) -> Any:
    """`ids` is a short list, or a query for ids."""
    return documents.c.id.in_(ids)


def of_team(team_id: str) -> Any:
    return documents.c.team_id == team_id


def in_partitions(keys: Sequence[str]) -> Any:
    return documents.c.partition.in_(keys)


def with_outcome(outcome: Status) -> Any:
    return documents.c.outcome == outcome


def with_visibility(visibilities: Sequence[str]) -> Any:
    return documents.c.visibility.in_(visibilities)


def serving() -> Any:
    return documents.c.state.is_not(None)
