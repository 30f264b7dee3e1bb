"""Documents and dead letters as people see them."""

from collections.abc import Iterable, Sequence
from typing import Any

from rag_ingest_dagster.domain.channels import OPEN
from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.documents import Stage, Status
from rag_ingest_dagster.engine.outcomes import status_targets
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import Record, has_work, with_outcome
from rag_ingest_dagster.stores.ledger.finding import Sort, of_kinds, with_name_part
from rag_ingest_dagster.stores.ledger.reach import Reach


def describe_documents(ledger: Ledger, records: Sequence[Record]) -> list[dict[str, Any]]:
    ids = [record.key.id for record in records]
    with ledger.snapshot():
        records, live = ledger.standing.records(records), ledger.generations.live()
        targets = status_targets(live)
        rows = [row for row in ledger.work.of_documents(ids) if row.target in targets and not row.upkeep]
        cuts = ledger.passages.cuts(live.name, ids) if live else {}
        runs = {lease.id: lease.run_id for lease in ledger.leases.all()}
        channels = ledger.channels.get({(each.key.team_id, each.channel_id) for each in records if each.channel_id})
    furthest = {row.document: row for row in sorted(rows, key=lambda row: (bool(row.lease), row.percent or 0))}
    views = []
    for record in records:
        cut, status = cuts.get(record.key.id), record.outcome or Status.PENDING
        stage, percent = Stage.READY if status == Status.INDEXED else None, 100
        reason, run_id = record.reason, record.run_id
        if row := furthest.get(record.key.id):
            status = Status.PROCESSING if row.stage else Status.PENDING
            stage, percent, reason, run_id = row.stage, row.percent or 0, row.reason, runs.get(row.lease) or run_id
        # A private channel holds from its first moment, and not only once the fold has been by.
        channel = channels[record.key.team_id, record.channel_id] if record.channel_id else OPEN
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
                "doc_type": record.state.source_type if record.state else None,
                "visibility": record.visibility and channel.stores(record.visibility),
                "title": record.state.subgraph().title if record.state else None,
                "updated_at": to_iso(record.position),
                "partition": record.partition,
                "run_id": run_id,
            }
        )
    return views


def named(ledger: Ledger, team_id: str, name_part: str, kinds: Sequence[str] | None) -> list[Any]:
    """The conditions that a list and its counts share."""
    conditions = [with_name_part(name_part, ledger.standing.with_text(team_id))] if name_part else []
    return conditions + ([of_kinds(kinds)] if kinds else [])


def list_documents(
    ledger: Ledger,
    team_id: str,
    *chosen: Any,
    reach: Reach | None = None,
    status: Status | None = None,
    sort: Sort = "newest",
    limit: int = 2**31 - 1,
    offset: int = 0,
) -> list[dict[str, Any]]:
    """With a `reach`, a document whose visibility is not yet known is left out."""
    conditions = [reach.condition, *chosen] if reach else [*chosen]
    with ledger.snapshot():
        targets = status_targets(ledger.generations.live())
        if status == Status.PROCESSING:
            conditions.append(has_work(targets, begun=True))
        elif status == Status.PENDING:
            conditions += [has_work(targets), ~has_work(targets, begun=True)]
        elif status:
            conditions += [with_outcome(status), ~has_work(targets)]
        records = ledger.documents.ordered(team_id, sort, *conditions, limit=limit, offset=offset)
        return describe_documents(ledger, records)


def has_pending(ledger: Ledger, team_id: str) -> bool:
    return bool(
        ledger.documents.ordered(team_id, "newest", has_work(status_targets(ledger.generations.live())), limit=1)
    )


def problems_among(ledger: Ledger, document_ids: Iterable[str]) -> list[dict[str, Any]]:
    """Those of the documents that are Skipped or Failed."""
    unindexed = with_outcome(Status.SKIPPED) | with_outcome(Status.FAILED)
    documents = ledger.documents
    return [
        {"source_id": record.key.source_id, "status": record.outcome, "reason": record.reason, "note": record.detail}
        for record in documents.get(documents.ids_among(document_ids, unindexed)).values()
    ]


def count_by_status(ledger: Ledger) -> dict[Status, int]:
    rows = ledger.documents.tally(status_targets(ledger.generations.live()))
    return {wanted: sum(count for found, _, count in rows if found == wanted) for wanted in Status}
