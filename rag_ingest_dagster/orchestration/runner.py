"""Materializes the assets in this process, for the command line, the API and the jobs that drive other runs."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.orchestration import names
from rag_ingest_dagster.orchestration.instance import open_instance, sync_partitions
from rag_ingest_dagster.pipeline.batch import leased, live_targets
from rag_ingest_dagster.pipeline.services import Services

if TYPE_CHECKING:
    from dagster import DagsterInstance, ExecuteInProcessResult, JobDefinition

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_POLL_SECONDS = 0.2
# Two runs on threads of one process deadlock on the locks of Python's logging. A job may still start runs itself.
_ONE_RUN_AT_A_TIME = threading.RLock()
_MAX_RUNS_OF_A_PARTITION = 20
# A run that fills a generation takes this many documents, or this many partitions.
_RANGE_DOCUMENTS = 20_000
_RANGE_PARTITIONS = 200


class Runner:
    """Dagster is imported when the first run is needed, so a command that finds nothing to do stays quick."""

    def __init__(self, services: Services, instance: "DagsterInstance | None" = None) -> None:
        self.services = services
        self.counts: Counter[str] = Counter()
        """What all its runs reported, summed, as `asset.count`."""
        self.on_progress: Callable[[str, int, int], None] = lambda *_: None
        self._given_instance = instance

    @cached_property
    def instance(self) -> "DagsterInstance":
        return self._given_instance or open_instance(self.services.settings)

    @cached_property
    def _ingest(self) -> "JobDefinition":
        import dagster as dg

        from rag_ingest_dagster.orchestration.assets import ASSETS
        from rag_ingest_dagster.orchestration.ingest_job import ingest_job
        from rag_ingest_dagster.orchestration.resources import batch_resource, services_resource

        resources = {"services": services_resource(lambda: self.services), "batch": batch_resource}
        return dg.Definitions(ASSETS, jobs=[ingest_job], resources=resources).resolve_job_def(ingest_job.name)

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
            if any("Interrupt" in str(each.error and each.error.cls_name) for each in errors):
                raise KeyboardInterrupt
            cause = str(causes[0]).removeprefix("dagster._core.definitions.events.Failure: ") if causes else None
            raise IngestError(cause or f"the run {result.run_id} failed; see it in Dagster")
        return result

    def materialize(self, partitions: Sequence[str], tags: dict[str, str]) -> None:
        """The partitions must follow each other in Dagster's order. With no tags it is a rerun."""
        sync_partitions(self.instance, self.services)
        if len(partitions) > 1:
            tags = tags | {names.RANGE_START_TAG: partitions[0], names.RANGE_END_TAG: partitions[-1]}
        key = partitions[0] if len(partitions) == 1 else None
        result = self.execute(self._ingest, partition_key=key, tags=tags)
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
        ledger, runs, waiting = self.services.ledger, Counter[str](), set(subjects)
        while True:
            ledger.leases.reap()
            targets = live_targets(self.services)
            waiting = {row.document for row in ledger.work.of_documents(waiting) if row.target in targets}
            if everything or waiting:
                ledger.work.take(lease, targets, document_ids=None if everything else waiting)
            # Marks for a generation that has since been retired are not for these runs to do.
            partitions = ledger.work.leased_partitions(lease, targets)
            if not partitions and not waiting:
                return
            for done, partition in enumerate(partitions):
                runs[partition] += 1
                if runs[partition] > _MAX_RUNS_OF_A_PARTITION:
                    raise TransientError(f"work in {partition} keeps coming back; see `rag-ingest status`")
                self.on_progress("Indexing", done, len(partitions))
                self.materialize([partition], {names.LEASE_TAG: lease})
            if not partitions:
                time.sleep(_POLL_SECONDS)

    def fill(self, generation: str) -> None:
        """Works off a generation's marks, a range of partitions to a run."""
        ledger, stalled = self.services.ledger, 0
        total = left = sum(ledger.work.partitions([generation]).values())
        # With traffic coming in, the marks never run out; the swap does the last of them under the lock.
        while left and stalled < 2:
            ledger.leases.reap()
            for partitions in self._ranges(ledger.work.partitions([generation])):
                if not ledger.work.free_in([generation], partitions):
                    continue
                self.on_progress(
                    "Filling", total - min(total, sum(ledger.work.partitions([generation]).values())), total
                )
                self.materialize(partitions, {names.GENERATION_TAG: generation})
            before, left = left, sum(ledger.work.partitions([generation]).values())
            if left and not ledger.work.free_in([generation]):
                # An interrupted run's lease has yet to lapse.
                time.sleep(1)
            else:
                stalled += left * 2 > before
        self.on_progress("Filling", total, total)

    def _ranges(self, marked: dict[str, int]) -> Iterator[list[str]]:
        run: list[str] = []
        for key in sync_partitions(self.instance, self.services):
            if run or key in marked:
                run.append(key)
            if len(run) >= _RANGE_PARTITIONS or sum(marked.get(each, 0) for each in run) >= _RANGE_DOCUMENTS:
                yield run
                run = []
        if run:
            yield run

    def close(self) -> None:
        if self._given_instance is None and (instance := vars(self).pop("instance", None)):
            instance.dispose()
