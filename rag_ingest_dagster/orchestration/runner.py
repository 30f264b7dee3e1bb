"""Materializes the assets in this process, for the command line, the API and the jobs that drive other runs."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.engine.batch import Share
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.loop import FILLING, Plan, filling, own_work, work_off
from rag_ingest_dagster.engine.tracking import Origin
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration import names
from rag_ingest_dagster.orchestration.instance import open_instance, sync_partitions
from rag_ingest_dagster.stores.ledger.access_log import PYTHON

if TYPE_CHECKING:
    from dagster import DagsterInstance, ExecuteInProcessResult, JobDefinition

_FAILURE_TAG = "dagster/failure_reason"
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# Two runs on threads of one process deadlock on the locks of Python's logging. A job may still start runs itself.
_ONE_RUN_AT_A_TIME = threading.RLock()


@contextmanager
def turn_to_run() -> Iterator[bool]:
    """Says whether this thread may start runs without waiting for another's, and keeps it so."""
    taken = _ONE_RUN_AT_A_TIME.acquire(blocking=False)
    try:
        yield taken
    finally:
        if taken:
            _ONE_RUN_AT_A_TIME.release()


class Runner:
    """Dagster is imported when the first run is needed, so a command that finds nothing to do stays quick."""

    def __init__(self, services: Services, instance: "DagsterInstance | None" = None) -> None:
        self.services = services
        self.counts: Counter[str] = Counter()
        """What all its runs reported, summed, as `asset.count`."""
        self.on_progress: Callable[[str, int, int], None] = lambda *_: None
        self.origin = Origin(PYTHON)
        """For the record of an operation."""
        self._given_instance = instance
        self._jobs: dict[tuple[names.Names, str], JobDefinition] = {}

    @cached_property
    def instance(self) -> "DagsterInstance":
        return self._given_instance or open_instance(self.services.settings)

    def job(self, name: str) -> "JobDefinition":
        """Any of our jobs but `live`, under the names that the sensors' definitions have."""
        from rag_ingest_dagster.orchestration.runnable import runnable

        called = names.Names.in_force(self.services.ledger)
        if (called, name) not in self._jobs:
            self._jobs[called, name] = runnable(lambda: self.services, called).resolve_job_def(called.of(name))
        return self._jobs[called, name]

    def execute(
        self, job: "JobDefinition", run_config: dict[str, Any] | None = None, **how: Any
    ) -> "ExecuteInProcessResult":
        """Raises what a failed step gave as its cause."""
        config = _QUIET | (run_config or {})
        tags = how.pop("tags", {}) | {"dagster/max_retries": "0"}
        with _ONE_RUN_AT_A_TIME:
            result = job.execute_in_process(config, instance=self.instance, raise_on_error=False, tags=tags, **how)
        if not result.success:
            errors = [event.step_failure_data for event in result.get_step_failure_events()]
            causes = [each.user_failure_data.description for each in errors if each.user_failure_data]
            causes += [each.error.cause.message.strip() for each in errors if each.error and each.error.cause]
            run = self.instance.get_run_by_id(result.run_id)
            if names.INTERRUPTED in causes or (run and run.tags.get(_FAILURE_TAG) == "UNEXPECTED_TERMINATION"):
                raise KeyboardInterrupt
            cause = str(causes[0]).removeprefix("dagster._core.definitions.events.Failure: ") if causes else None
            raise IngestError(cause or f"the run {result.run_id} failed; see it in Dagster")
        return result

    def materialize(self, share: Share) -> None:
        """Its partitions must follow each other in Dagster's order."""
        from rag_ingest_dagster.orchestration.resources import run_config_for

        sync_partitions(self.instance, self.services.ledger)
        partitions, tags = share.partitions, {names.GENERATION_TAG: share.generation} if share.generation else {}
        if len(partitions) > 1:
            tags = tags | {names.RANGE_START_TAG: partitions[0], names.RANGE_END_TAG: partitions[-1]}
        key = partitions[0] if len(partitions) == 1 else None
        config = run_config_for(share, names.Names.in_force(self.services.ledger))
        result = self.execute(self.job("ingest"), config, partition_key=key, tags=tags)
        # A run for several partitions reports its totals with each of them.
        reports = {event.asset_key: event.materialization for event in result.get_asset_materialization_events()}
        for report in reports.values():
            numbers = {name: entry.value for name, entry in report.metadata.items() if isinstance(entry.value, int)}
            self.counts.update({f"{report.asset_key.path[-1]}.{name}": value for name, value in numbers.items()})

    @contextmanager
    def working(self, purpose: str) -> Iterator[str]:
        """Gives a lease, and on leaving does all the work that was marked under it."""
        with leased(self.services, purpose) as lease:
            yield lease.id
            self.finish(lease.id)

    def finish(self, lease: str, subjects: Collection[str] = (), *, everything: bool = False) -> None:
        """Does the lease's work, and then does or waits for whatever else these documents still need."""
        self.work_off(own_work(self.services.ledger, lease, subjects, everything, self.on_progress))

    def fill(self, generation: str, stage: str = FILLING) -> None:
        ledger = self.services.ledger
        in_order = partial(sync_partitions, self.instance, ledger)
        self.work_off(filling(ledger, generation, in_order, partial(self.on_progress, stage)))

    def work_off(self, plan: Plan) -> None:
        work_off(self.services.ledger, plan, self.materialize)

    def close(self) -> None:
        if self._given_instance is None and (instance := vars(self).pop("instance", None)):
            instance.dispose()
