"""Asks for a run wherever the ledger has work that no run is doing, and gives up on runs that have died."""

import time
from collections.abc import Collection, Sequence

import dagster as dg

from rag_ingest_dagster.domain.work import Queue, back_off
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.loop import next_shares
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.orchestration.instance import sync_partitions
from rag_ingest_dagster.orchestration.names import PRODUCT_TAG, QUEUE_TAG, Names
from rag_ingest_dagster.orchestration.resources import run_config_for
from rag_ingest_dagster.stores.ledger import Ledger

UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]
# A run has this many lease times to start and take its lease.
_LEASES_TO_START = 3
# Dagster keeps each run's events anyway. Printed as well, they would grow the code server's log with every run.
QUIET_CONSOLE = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}


def is_ours(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Assets launched by hand carry no tag of ours, and another project may have an asset of the same name.

    A run that also has assets of that project is that project's.
    """
    if PRODUCT_TAG in run.tags:
        return True
    selected = run.asset_selection or set()
    if not run.job_snapshot_id or not selected or not all(key.path[-1] in STEPS for key in selected):
        return False
    steps = instance.get_job_snapshot(run.job_snapshot_id).node_defs_snapshot.op_def_snaps
    return sum(PRODUCT_TAG in step.tags for step in steps) >= len(selected)


def _holds_a_lease_throughout(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Under another project's executor each step has a lease of its own, and between two steps there is none."""
    if PRODUCT_TAG in run.tags:
        return True
    if not run.execution_plan_snapshot_id or not is_ours(instance, run):
        return False
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    return plan.executor_name == dg.in_process_executor.name


def cancel_launched_runs(instance: dg.DagsterInstance, ledger: Ledger) -> None:
    """For when the code server, and so every run that it had started, is known to be gone."""
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)):
        if run.remote_job_origin and (run.status != dg.DagsterRunStatus.QUEUED or QUEUE_TAG in run.tags):
            instance.report_run_canceled(run, "`rag-ingest dev` was stopped.")
            for lease in ledger.leases.all():
                if lease.run_id == run.run_id:
                    ledger.leases.release(lease.id)


def sensor_tags(queue: str, priority: int) -> dict[str, str]:
    """Backfills have priority 0."""
    # The sensor asks again for what a run leaves. Dagster's own retry would do the whole partition again.
    return {QUEUE_TAG: queue, "dagster/priority": str(priority), "dagster/max_retries": "0"}


class Dispatcher:
    def __init__(self, instance: dg.DagsterInstance, ledger: Ledger, queues: Collection[Queue]) -> None:
        self.queues = [queue for queue in Queue if queue in queues]
        self.instance = instance
        self.names = Names.in_force(ledger)
        self._ledger = ledger

    def fail_dead_runs(self, lease_seconds: float) -> None:
        lapsed = {lease.run_id for lease in self._ledger.leases.reap()}
        records = self.unfinished()
        alive = {lease.run_id for lease in self._ledger.leases.all()}
        for record in records:
            run = record.dagster_run
            if run.run_id not in alive and (run.run_id in lapsed or self._lost(record, lease_seconds)):
                # Looked up again, since a run that has just ended has no lease either.
                current = self.instance.get_run_by_id(run.run_id)
                if current and current.status == run.status:
                    self.instance.report_run_failed(run, "Its lease lapsed, so its worker is taken for dead.")

    def _lost(self, record: dg.RunRecord, lease_seconds: float) -> bool:
        run = record.dagster_run
        overdue = time.time() - record.update_timestamp.timestamp() > _LEASES_TO_START * lease_seconds
        # A run may wait long for a Celery worker, but there Dagster's own monitoring watches its start.
        starts_at_once = QUEUE_TAG in run.tags and not self.instance.run_monitoring_enabled
        started = run.status == dg.DagsterRunStatus.STARTED
        expected = started or (starts_at_once and run.status != dg.DagsterRunStatus.QUEUED)
        return overdue and expected and _holds_a_lease_throughout(self.instance, run)

    def due(self) -> list[Queue]:
        if not (queues := self._ledger.queues.due(live_targets(self._ledger), self.queues)):
            return []
        busy = {record.dagster_run.tags.get(QUEUE_TAG) for record in self.unfinished()}
        return [queue for queue in queues if queue not in busy and not self.pausing("ingest", queue)]

    def requests(self) -> list[dg.RunRequest]:
        shares = next_shares(self._ledger, self.due())
        sync_partitions(self.instance, self._ledger)
        return [
            dg.RunRequest(
                job_name=self.names.of("ingest"),
                partition_key=share.partitions[0],
                tags=sensor_tags(share.queue.value, len(Queue) - list(Queue).index(share.queue)),
                run_config=QUIET_CONSOLE | run_config_for(share, self.names),
            )
            for share in shares
            if share.queue
        ]

    def unfinished(self) -> Sequence[dg.RunRecord]:
        return self.instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED))

    def has_run(self, job: str) -> bool:
        return bool(self.instance.get_run_ids(dg.RunsFilter(job_name=self.names.of(job)), limit=1))

    def pausing(self, job: str, queue: str) -> bool:
        """The ledger backs off from work that failed, but knows nothing of a run that failed before it took any."""
        recent = self.instance.get_run_records(dg.RunsFilter(job_name=self.names.of(job)), limit=20)
        own = [record for record in recent if record.dagster_run.tags.get(QUEUE_TAG) == queue]
        failures = next((place for place, each in enumerate(own) if not each.dagster_run.is_failure), len(own))
        return bool(failures) and time.time() - own[0].update_timestamp.timestamp() < back_off(failures)
