"""Keeps what Dagster shows of our checks equal to the record of health.

Dagster shows a check as not evaluated, even a failed one, once its asset has been materialized again, unless the last
evaluation is of the same run. So evaluations are put into the live run where there is one, and then outlast its
materializations with no further event. They also go with it when the history is pruned.
"""

import logging
from typing import Any

import dagster as dg

from rag_ingest_dagster.domain.clock import SECOND, to_iso
from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.engine.hosts import LIVE, serving_runs
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.orchestration.internals import CHECK_TARGET, internal
from rag_ingest_dagster.orchestration.names import Names
from rag_ingest_dagster.stores.ledger import Ledger

CHECKED_ASSETS = {
    **dict.fromkeys(["backlog_age", "consumer_lag", "expired_messages", "dead_letters"], "raw_events"),
    "lake_is_whole": "raw_events",
    "milvus_matches_ledger": "milvus_index",
    "graph_matches_ledger": "neo4j_graph",
}


def check_fields(finding: Finding, names: Names) -> dict[str, Any]:
    """Dagster knows only passed and failed, so what is unknown fails, as a warning. That leaves its asset green."""
    asset = CHECKED_ASSETS[finding.name]
    metadata = {"state": finding.state.value, "value": finding.value, "looked_at": finding.at and to_iso(finding.at)}
    return {
        "asset_key": dg.AssetKey(names.key(asset)),
        "check_name": finding.name,
        "passed": finding.state == State.OK,
        "description": f"Unknown: {finding.sentence}" if finding.state == State.UNKNOWN else finding.sentence,
        "severity": dg.AssetCheckSeverity.ERROR if finding.state == State.FAILED else dg.AssetCheckSeverity.WARN,
        "metadata": metadata,
    }


def show_checks(
    instance: dg.DagsterInstance, services: Services, after: str | None = None, *, unknown: bool = False
) -> None:
    """All, or those of the asset that it comes `after`. With `unknown`, a pass that has grown old is taken back."""
    only = [name for name, asset in CHECKED_ASSETS.items() if after in (None, asset)]
    try:
        if only:
            _show(instance, services.ledger, services.settings.lease_seconds, health(services, only=only), unknown)
    except Exception as error:
        log("checks_not_shown", logging.WARNING, reason=str(without_text(error)))


def _show(
    instance: dg.DagsterInstance, ledger: Ledger, lease_seconds: float, findings: list[Finding], unknown: bool
) -> None:
    names, serving = Names.in_force(ledger), serving_runs(ledger, lease_seconds)[-1:]
    live = next((lease for lease in ledger.leases.of_purpose(LIVE) if lease.run_id in serving), None)
    keys = {
        each.name: dg.AssetCheckKey(dg.AssetKey(names.key(CHECKED_ASSETS[each.name])), each.name) for each in findings
    }
    executions = instance.event_log_storage.get_latest_asset_check_execution_by_key(list(keys.values()))
    assets = instance.get_asset_records(list({key.asset_key for key in keys.values()}))
    newest = {each.asset_entry.asset_key: each.asset_entry.last_materialization_record for each in assets}
    for finding in findings:
        key = keys[finding.name]
        last, target = executions.get(key), _as_target(newest.get(key.asset_key))
        shown = last.evaluation if last and isinstance(last.evaluation, dg.AssetCheckEvaluation) else None
        if last and not shown and (run := instance.get_run_by_id(last.run_id)) and not run.is_finished:
            continue
        if finding.state == State.UNKNOWN and not (unknown and shown):
            continue
        # A run has one evaluation of a check, which keeps its place behind any that has been added since.
        overtaken = live and last and last.run_id != live.run_id and _timestamp(last) * SECOND > live.started_at
        run_id = live.run_id if live and not overtaken else None
        if last and shown and run_id in (None, last.run_id) and _says(shown, finding):
            aimed = shown.target_materialization_data
            if not target or target.run_id == last.run_id != "" or (aimed and aimed.storage_id == target.storage_id):
                continue
        evaluation = dg.AssetCheckEvaluation(**check_fields(finding, names), target_materialization_data=target)
        if run_id:
            kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION.value
            instance.report_dagster_event(dg.DagsterEvent(kind, names.of(LIVE), event_specific_data=evaluation), run_id)
        else:
            instance.report_runless_asset_event(evaluation)


def _timestamp(execution: Any) -> float:
    return float(execution.event.timestamp if execution.event else execution.create_timestamp)


def _says(shown: dg.AssetCheckEvaluation, finding: Finding) -> bool:
    state, value = (getattr(shown.metadata.get(name), "value", None) for name in ("state", "value"))
    # A wait grows while the count stays. What passes may keep an audit's own words.
    reworded = finding.alarming and shown.description != finding.sentence
    return (state, value) == (finding.state, finding.value) and not reworded


def _as_target(record: dg.EventLogRecord | None) -> Any:
    target = internal(CHECK_TARGET)
    return record and target(storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp)
