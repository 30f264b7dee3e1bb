"""Documents and dead letters as people see them."""

from collections.abc import Iterable, Sequence
from typing import Any

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.documents import Stage, Status
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.pipeline.outcomes import status_targets
from rag_ingest_dagster.pipeline.raw import register_again
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.stores.ledger.documents import Record, has_work, with_outcome, with_visibility


def describe_documents(services: Services, records: Sequence[Record]) -> list[dict[str, Any]]:
    ledger, ids = services.ledger, [record.key.id for record in records]
    with ledger.snapshot():
        targets, live = status_targets(services), ledger.generations.live()
        rows = [row for row in ledger.work.of_documents(ids) if row.target in targets]
        cuts = ledger.passages.cuts(live.name, ids) if live else {}
        runs = {lease.id: lease.run_id for lease in ledger.leases.all()}
    furthest = {row.document: row for row in sorted(rows, key=lambda row: (bool(row.lease), row.percent or 0))}
    views = []
    for record in records:
        cut, status = cuts.get(record.key.id), record.outcome or Status.PENDING
        stage, percent, reason, run_id = (
            Stage.READY if status == Status.INDEXED else None,
            100,
            record.reason,
            record.run_id,
        )
        if row := furthest.get(record.key.id):
            status = Status.PROCESSING if row.stage else Status.PENDING
            stage, percent, reason, run_id = row.stage, row.percent or 0, row.reason, runs.get(row.lease) or run_id
        views.append(
            {
                "source_id": record.key.source_id,
                "status": status,
                "stage": stage,
                "percent": percent,
                "reason": reason,
                "chunks": cut.chunks if cut else 0,
                "note": cut.note if cut else record.detail,
                "team_id": record.key.team_id,
                "kind": record.key.kind,
                "visibility": record.visibility,
                "title": record.state.subgraph().title if record.state else None,
                "updated_at": to_iso(record.position),
                "partition": record.partition,
                "run_id": run_id,
            }
        )
    return views


def list_documents(
    services: Services,
    team_id: str,
    *,
    visibilities: Sequence[str] | None = None,
    status: Status | None = None,
    limit: int = 2**31 - 1,
    offset: int = 0,
) -> list[dict[str, Any]]:
    """Newest first. With `visibilities`, a document whose own is not yet known is left out."""
    conditions = [] if visibilities is None else [with_visibility(visibilities)]
    with services.ledger.snapshot():
        targets = status_targets(services)
        if status == Status.PROCESSING:
            conditions.append(has_work(targets, begun=True))
        elif status == Status.PENDING:
            conditions += [has_work(targets), ~has_work(targets, begun=True)]
        elif status:
            conditions += [with_outcome(status), ~has_work(targets)]
        records = services.ledger.documents.newest(team_id, *conditions, limit=limit, offset=offset)
        return describe_documents(services, records)


def has_pending(services: Services, team_id: str) -> bool:
    return bool(services.ledger.documents.newest(team_id, has_work(status_targets(services)), limit=1))


def problems_among(services: Services, document_ids: Iterable[str]) -> list[dict[str, Any]]:
    """Those of the documents that are Skipped or Failed."""
    unindexed = with_outcome(Status.SKIPPED) | with_outcome(Status.FAILED)
    documents = services.ledger.documents
    return [
        {"source_id": record.key.source_id, "status": record.outcome, "reason": record.reason, "note": record.detail}
        for record in documents.get(documents.ids_among(document_ids, unindexed)).values()
    ]


def count_by_status(services: Services) -> dict[Status, int]:
    rows = services.ledger.documents.tally(status_targets(services))
    return {wanted: sum(count for found, _, count in rows if found == wanted) for wanted in Status}


def list_dead_letters(services: Services, limit: int | None = None) -> list[dict[str, Any]]:
    """Events that could not be understood, then Failed documents."""
    letters = [
        {
            "id": str(row.receipt),
            "reason": row.reason,
            "kind": "event",
            "team_id": row.team_id,
            "event_id": row.event_id,
            "event_type": row.event_type,
            "captured_at": to_iso(row.receipt),
        }
        for row in services.ledger.journal.dead_letters(limit)
    ]
    for page in services.ledger.documents.pages(with_outcome(Status.FAILED)):
        if limit is not None and len(letters) >= limit:
            break
        letters += [
            {
                "id": record.key.source_id,
                "reason": record.reason,
                "kind": record.key.kind,
                "team_id": record.key.team_id,
                "event_id": None,
                "event_type": None,
                "captured_at": to_iso(record.position),
            }
            for record in page
        ]
    return letters[:limit]


def retry_dead_letters(services: Services, lease: str | None) -> None:
    """Reads them again with today's code and limits, and marks Failed documents to be tried anew."""
    ledger = services.ledger
    receipts = [row.receipt for row in ledger.journal.dead_letters()]
    holding = ledger.journal.segments_holding(receipts)
    for segment in sorted(set(holding.values()), key=lambda segment: segment.path):
        register_again(services, segment, lease, only=[receipt for receipt in holding if holding[receipt] == segment])
    ledger.work.mark(FOLD, with_outcome(Status.FAILED), lease, forced=True)
