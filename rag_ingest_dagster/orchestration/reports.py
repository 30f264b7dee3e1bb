"""Shows a worker's reports as materializations of the assets, whoever hosted it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import dagster as dg

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.engine.reports import Report, take_reports
from rag_ingest_dagster.indexing.steps.sequence import ASSETS
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration.instance import sync_partitions
from rag_ingest_dagster.orchestration.names import Names
from rag_ingest_dagster.orchestration.shown_checks import show_checks
from rag_ingest_dagster.stores.ledger import Ledger

_FAILURE_ROWS = 100
_PARTITIONS_PER_TICK = 20


def _named(key: DocumentKey) -> dict[str, str]:
    return {"team_id": key.team_id, "kind": key.kind, "source_id": key.discreet_id}


def _table(rows: Sequence[dict[str, Any]], *more: str) -> dg.MetadataValue[Any]:
    columns = [dg.TableColumn(name) for name in ("team_id", "kind", "source_id", *more)]
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], dg.TableSchema(columns))


def describe(ledger: Ledger, partitions: Sequence[str], report: Report) -> dict[str, Any]:
    """What a materialization shows beside its counts. Ids only: Dagster's log is beyond the reach of an erasure."""
    first, last = ledger.journal.span(partitions)
    span = {"event_times": f"{to_iso(first)} to {to_iso(last)}"} if first is not None and last is not None else {}
    return span | {"preview": _table([_named(record.key) for record in ledger.documents.get(report.sample).values()])}


def describe_failures(ledger: Ledger, report: Report, log: logging.Logger | None) -> dict[str, Any]:
    """Names the Failed documents in the run's log, and gives the same as metadata. A reason holds no text."""
    records = ledger.documents.get(islice(report.failed, _FAILURE_ROWS))
    if not (rows := [_named(record.key) | {"reason": report.failed[name]} for name, record in records.items()]):
        return {}
    lines = ["{kind} {source_id!r} of team {team_id!r}: {reason}".format_map(row) for row in rows]
    if more := len(report.failed) - len(rows):
        lines.append(f"and {more:,} more, which `rag-ingest dead-letters` lists")
    if log:
        log.warning("Failed documents:\n%s", "\n".join(lines))
    return {"failed": _table(rows, "reason")}


def _materializations(
    instance: dg.DagsterInstance, ledger: Ledger, reports: Mapping[str, Report], log: logging.Logger | None = None
) -> Iterator[dg.AssetMaterialization]:
    sync_partitions(instance, ledger)
    for partition, report in reports.items():
        names, about = Names.in_force(ledger), describe(ledger, [partition], report)
        failures = {"normalized_chunks": describe_failures(ledger, report, log)}
        # In the order of the lineage, or an asset would look older than what it was made from.
        for asset in (each for each in ASSETS if each in report.counts):
            metadata = {**report.counts[asset], **about, **failures.get(asset, {})}
            yield dg.AssetMaterialization(names.key(asset), partition=partition, metadata=metadata)


def show_in_run(context: dg.OpExecutionContext, services: Services, reports: Mapping[str, Report]) -> None:
    for materialization in _materializations(context.instance, services.ledger, reports, context.log):
        context.log_event(materialization)
    show_checks(context.instance, services)


def show_left_reports(instance: dg.DagsterInstance, services: Services) -> None:
    """Shows what commands, the API and Python programs did. They belong to no run."""
    if reports := take_reports(services.ledger, _PARTITIONS_PER_TICK):
        for materialization in _materializations(instance, services.ledger, reports):
            instance.report_runless_asset_event(materialization)
        show_checks(instance, services)
