"""Asks for a run wherever the ledger has work that no run is doing, and gives up on runs that have died."""

import time
from collections.abc import Collection, Sequence

import dagster as dg

from rag_ingest_dagster.domain.work import BACK_OFF_SECONDS, HINT, Queue, back_off
from rag_ingest_dagster.engine import tracking
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.hosts import LIVE
from rag_ingest_dagster.engine.migration import request_migration
from rag_ingest_dagster.engine.plans import next_shares
from rag_ingest_dagster.orchestration.history import is_ours
from rag_ingest_dagster.orchestration.instance import sync_partitions
from rag_ingest_dagster.orchestration.jobs import job_for, run_config_of
from rag_ingest_dagster.orchestration.names import OPERATION_TAG, PRODUCT_TAG, QUEUE_TAG, Names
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
# The sensor asks again for what a run leaves. Dagster's own retry would do the whole partition again.
_NO_RUN_RETRIES = {"dagster/max_retries": "0"}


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
        if run.status != dg.DagsterRunStatus.QUEUED or QUEUE_TAG in run.tags:
            instance.report_run_canceled(run, "`rag-ingest dev` was stopped.")
            if request := run.tags.get(OPERATION_TAG):
                # Or a run that had not begun would look as if somebody had terminated it.
                tracking.update(ledger, request, run_id=run.run_id)
            for lease in ledger.leases.all():
                if lease.run_id == run.run_id:
                    ledger.leases.release(lease.id)


def release_ended_live_runs(instance: dg.DagsterInstance, ledger: Ledger) -> None:
    """Dagster learns of a killed run before its lease lapses."""
    for lease in ledger.leases.of_purpose(LIVE):
        if not (run := instance.get_run_by_id(lease.run_id)) or run.is_finished:
            ledger.leases.release(lease.id)


def sensor_tags(queue: str, priority: int) -> dict[str, str]:
    """Backfills have priority 0."""
    return _NO_RUN_RETRIES | {QUEUE_TAG: queue, "dagster/priority": str(priority)}


class Dispatcher:
    def __init__(self, instance: dg.DagsterInstance, ledger: Ledger, queues: Collection[str]) -> None:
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
        starts_at_once = run.tags.keys() & {QUEUE_TAG, OPERATION_TAG} and not self.instance.run_monitoring_enabled
        started = run.status == dg.DagsterRunStatus.STARTED
        expected = started or (starts_at_once and run.status != dg.DagsterRunStatus.QUEUED)
        return bool(overdue and expected) and _holds_a_lease_throughout(self.instance, run)

    def due(self) -> list[Queue]:
        if not (queues := self._ledger.queues.due(live_targets(self._ledger), self.queues)):
            return []
        busy = {record.dagster_run.tags.get(QUEUE_TAG) for record in self.unfinished()}
        return [queue for queue in queues if queue not in busy and not self.pausing(queue)]

    def requests(self) -> list[dg.RunRequest]:
        shares = next_shares(self._ledger, self.due())
        sync_partitions(self.instance, self._ledger)
        return [self._request(share.queue, share.partitions[0]) for share in shares if share.queue]

    def _request(self, queue: Queue, partition: str) -> dg.RunRequest:
        tags, options = sensor_tags(queue.value, len(Queue) - list(Queue).index(queue)), {"queue": queue.name}
        if queue == Queue.REMOVALS or self._ledger.queues.due([HINT], [queue]):
            job, given = ("withdraw", {}) if queue == Queue.REMOVALS else ("follow_hints", options)
            config = QUIET_CONSOLE | run_config_of(job, given)
            return dg.RunRequest(job_name=self.names.of(job), tags=tags, run_config=config)
        config = QUIET_CONSOLE | {"resources": {self.names.batch_resource: {"config": options}}}
        return dg.RunRequest(job_name=self.names.of("ingest"), partition_key=partition, tags=tags, run_config=config)

    def operation_requests(self) -> list[dg.RunRequest]:
        """For each requested operation whose turn it is. Its run takes it, as another run takes its marks."""
        requests = []
        request_migration(self._ledger)
        for asked in tracking.next_requests(self._ledger):
            run = next(iter(self.instance.get_runs(dg.RunsFilter(tags={OPERATION_TAG: asked.id}), limit=1)), None)
            if not run or (run.is_finished and run.run_id == asked.run_id):
                # Somebody waits for it, so it goes ahead of backfills.
                job, tags = job_for(asked.name), _NO_RUN_RETRIES | {OPERATION_TAG: asked.id, "dagster/priority": "9"}
                config = QUIET_CONSOLE | run_config_of(job, asked.options)
                requests.append(dg.RunRequest(job_name=self.names.of(job), tags=tags, run_config=config))
            elif run.status == dg.DagsterRunStatus.CANCELED:
                tracking.end(self._ledger, asked.id, "terminated", tracking.TERMINATED)
            elif run.is_finished:
                tracking.end(self._ledger, asked.id, "failed", "its run failed before it began; see it in Dagster")
        return requests

    def unfinished(self) -> Sequence[dg.RunRecord]:
        return self.instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED))

    def has_run(self, job: str) -> bool:
        return bool(self.instance.get_run_ids(dg.RunsFilter(job_name=self.names.of(job)), limit=1))

    def pausing(self, queue: str) -> bool:
        """The ledger backs off from work that failed, but knows nothing of a run that failed before it took any."""
        own = self.instance.get_run_records(dg.RunsFilter(tags={QUEUE_TAG: queue}), limit=len(BACK_OFF_SECONDS))
        failures = next((place for place, each in enumerate(own) if not each.dagster_run.is_failure), len(own))
        return bool(failures) and time.time() - own[0].update_timestamp.timestamp() < back_off(failures)
