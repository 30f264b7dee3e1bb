"""Asks for a run wherever the ledger has work that no run is doing, and gives up on runs that have died."""

import time
from collections.abc import Sequence

import dagster as dg

from rag_ingest_dagster.domain.events import Lane
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.orchestration.assets import ASSETS
from rag_ingest_dagster.orchestration.instance import sync_partitions
from rag_ingest_dagster.orchestration.names import PRODUCT_TAG, QUEUE_TAG
from rag_ingest_dagster.pipeline.batch import live_targets
from rag_ingest_dagster.pipeline.services import Services

_UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]
# Backfills have priority 0.
_PRIORITIES = {Queue.CHAT: 5, Queue.DOCS: 4, Queue.FILES: 4, Queue.LARGE_FILES: 2, Queue.HISTORY: 1}
# A run has this many lease times to start and take its lease.
_LEASES_TO_START = 3
_PAUSES_AFTER_FAILURES = [0, 0, 5, 15, 30]
# Dagster keeps each run's events anyway. Printed as well, they would grow the code server's log with every run.
_QUIET_CONSOLE = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}


def is_ours(run: dg.DagsterRun) -> bool:
    return PRODUCT_TAG in run.tags or any(asset.key in (run.asset_selection or ()) for asset in ASSETS)


def cancel_launched_runs(instance: dg.DagsterInstance, services: Services) -> None:
    """For when the code server, and so every run that it had started, is known to be gone."""
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)):
        if run.remote_job_origin and (run.status != dg.DagsterRunStatus.QUEUED or QUEUE_TAG in run.tags):
            instance.report_run_canceled(run, "`rag-ingest dev` was stopped.")
            for lease in services.ledger.leases.all():
                if lease.run_id == run.run_id:
                    services.ledger.leases.release(lease.id)


def _tags(queue: Queue) -> dict[str, str]:
    # The sensor asks again for what a run leaves. Dagster's own retry would do the whole partition again.
    return {QUEUE_TAG: queue.value, "dagster/priority": str(_PRIORITIES[queue]), "dagster/max_retries": "0"}


class Dispatcher:
    def __init__(self, instance: dg.DagsterInstance, services: Services, lane: Lane) -> None:
        self._instance = instance
        self._services = services
        self._lane = lane

    def fail_dead_runs(self) -> None:
        ledger = self._services.ledger
        lapsed = {lease.run_id for lease in ledger.leases.reap()}
        records = self._unfinished()
        alive = {lease.run_id for lease in ledger.leases.all()}
        for record in records:
            run = record.dagster_run
            overdue = (
                time.time() - record.update_timestamp.timestamp()
                > _LEASES_TO_START * self._services.settings.lease_seconds
            )
            # A run may wait long for a Celery worker, but there Dagster's own monitoring watches its start.
            starts_at_once = QUEUE_TAG in run.tags and not self._instance.run_monitoring_enabled
            expected = run.status == dg.DagsterRunStatus.STARTED or (
                starts_at_once and run.status != dg.DagsterRunStatus.QUEUED
            )
            lost = is_ours(run) and expected and overdue
            if run.run_id not in alive and (run.run_id in lapsed or lost):
                # Looked up again, since a run that has just ended has no lease either.
                current = self._instance.get_run_by_id(run.run_id)
                if current and current.status == run.status:
                    self._instance.report_run_failed(run, "Its lease lapsed, so its worker is taken for dead.")

    def due(self) -> list[Queue]:
        queues = self._services.ledger.work.due_queues(live_targets(self._services))
        if not (queues := [queue for queue in queues if queue.lane == self._lane]):
            return []
        busy = {record.dagster_run.tags.get(QUEUE_TAG) for record in self._unfinished()}
        return [queue for queue in queues if queue not in busy and not self._pausing(queue)]

    def requests(self) -> list[dg.RunRequest]:
        work, targets = self._services.ledger.work, live_targets(self._services)
        partitions = {queue: work.next_partition(queue, targets) for queue in self.due()}
        sync_partitions(self._instance, self._services)
        return [
            dg.RunRequest(partition_key=key, tags=_tags(queue), run_config=_QUIET_CONSOLE)
            for queue, key in partitions.items()
            if key
        ]

    def _unfinished(self) -> Sequence[dg.RunRecord]:
        return self._instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED))

    def _pausing(self, queue: Queue) -> bool:
        """The ledger backs off from work that failed, but knows nothing of a run that failed before it took any."""
        recent = self._instance.get_run_records(dg.RunsFilter(job_name="ingest"), limit=20)
        own = [record for record in recent if record.dagster_run.tags.get(QUEUE_TAG) == queue]
        failures = next((place for place, each in enumerate(own) if not each.dagster_run.is_failure), len(own))
        pause = _PAUSES_AFTER_FAILURES[min(failures, len(_PAUSES_AFTER_FAILURES) - 1)]
        return bool(pause) and time.time() - own[0].update_timestamp.timestamp() < pause
