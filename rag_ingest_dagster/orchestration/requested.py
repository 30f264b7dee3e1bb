"""Runs the operations that were asked for through the API, and records the ends that their own runs could not.

A sensor launches them like any other run. Where no sensor ticks, the API runs them itself.
"""

import uuid
from collections import Counter
from typing import cast

import dagster as dg

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.engine import tracking
from rag_ingest_dagster.engine.tracking import Operation, State
from rag_ingest_dagster.orchestration.dispatch import QUIET_CONSOLE
from rag_ingest_dagster.orchestration.jobs import run_config_of
from rag_ingest_dagster.orchestration.names import OPERATION_TAG, Names
from rag_ingest_dagster.orchestration.runner import Runner
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.upkeep.audit import FAULTS, Audit

# Dagster gives a tick up after a minute, and with it the run that it asked for.
_LAUNCH_SECONDS = 90
_STORES = {"milvus_matches_ledger": "Milvus", "graph_matches_ledger": "the graph"}


def operation_requests(instance: dg.DagsterInstance, ledger: Ledger) -> list[dg.RunRequest]:
    """For each tick of a sensor."""
    for operation in tracking.unfinished(ledger):
        _follow(instance, ledger, operation)
    if not (asked := tracking.take_request(ledger)):
        return []
    # Somebody waits for it, so it goes ahead of backfills. Whether to try again is theirs to say.
    tags = {OPERATION_TAG: asked.id, "dagster/priority": "9", "dagster/max_retries": "0"}
    config = QUIET_CONSOLE | run_config_of(asked.name, asked.options)
    return [dg.RunRequest(job_name=Names.in_force(ledger).of(asked.name), tags=tags, run_config=config)]


def run_here(runner: Runner, asked: Operation) -> None:
    ledger, run_id = runner.services.ledger, str(uuid.uuid4())
    tracking.update(ledger, asked.id, run_id=run_id)
    config = run_config_of(asked.name, asked.options)
    runner.execute(runner.job(asked.name), config, run_id=run_id, tags={OPERATION_TAG: asked.id})
    tracking.end(ledger, asked.id, *_verdict(runner.instance, asked, run_id))


def _follow(instance: dg.DagsterInstance, ledger: Ledger, operation: Operation) -> None:
    if not operation.taken_at or (operation.lease and not operation.run_id):
        return
    ours = (
        dg.RunsFilter(run_ids=[operation.run_id])
        if operation.run_id
        else dg.RunsFilter(tags={OPERATION_TAG: operation.id})
    )
    if not (run := next(iter(instance.get_runs(ours, limit=1)), None)):
        if not operation.lease and now() - operation.taken_at > _LAUNCH_SECONDS * SECOND:
            tracking.end(ledger, operation.id, "failed", "Dagster has no run for it; see the ticks of its sensors")
        return
    tracking.update(ledger, operation.id, run_id=run.run_id)
    if run.is_success:
        tracking.end(ledger, operation.id, *_verdict(instance, operation, run.run_id))
    elif run.status == dg.DagsterRunStatus.CANCELED:
        tracking.end(ledger, operation.id, "terminated", tracking.TERMINATED)
    elif run.is_failure:
        tracking.end(ledger, operation.id, *_failure(instance, operation, run.run_id))


def _events(instance: dg.DagsterInstance, run_id: str, kind: dg.DagsterEventType) -> list[dg.DagsterEvent]:
    return [entry.dagster_event for entry in instance.all_logs(run_id, of_type=kind) if entry.dagster_event]


def _failure(instance: dg.DagsterInstance, operation: Operation, run_id: str) -> tuple[State, str]:
    for event in _events(instance, run_id, dg.DagsterEventType.STEP_FAILURE):
        if (failure := event.step_failure_data.user_failure_data) and failure.description:
            return "failed", failure.description
    if operation.state == "running":
        return "interrupted", tracking.DIED
    return "failed", "its run failed before it began; see it in Dagster"


def _verdict(instance: dg.DagsterInstance, operation: Operation, run_id: str) -> tuple[State, str]:
    """Of a run that ended well. That of an audit does so whatever it finds."""
    if operation.name != "audit":
        return "succeeded", "there was nothing to do"
    events = _events(instance, run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    shown = {check.check_name: check.metadata for check in (event.asset_check_evaluation_data for event in events)}
    reports = {
        store: Audit(Counter({fault: cast(int, shown[name][fault].value) for fault in FAULTS}))
        for name, store in _STORES.items()
    }
    found = [f"{store}: {report.summary()}" for store, report in reports.items() if report.total]
    return ("failed", "; ".join(found)) if found else ("succeeded", "Milvus and the graph match the ledger")
