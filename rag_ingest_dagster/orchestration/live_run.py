"""The live run: one long Dagster run that does the urgent work, and reports it as materializations of the assets."""

import gc
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import dagster as dg
from pydantic import SecretStr

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.live_lease import LIVE, serving_runs
from rag_ingest_dagster.engine.ticks import sensors_running
from rag_ingest_dagster.health.watch import Watch
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.orchestration.assets import describe, describe_failures
from rag_ingest_dagster.orchestration.dispatch import QUIET_CONSOLE, UNFINISHED, Dispatcher, is_ours, sensor_tags
from rag_ingest_dagster.orchestration.instance import stopped_sensors, sync_partitions
from rag_ingest_dagster.orchestration.live_threads import LiveWork
from rag_ingest_dagster.orchestration.names import PRODUCT_TAG, QUEUE_TAG, Names
from rag_ingest_dagster.orchestration.shown_checks import show_checks
from rag_ingest_dagster.settings import revealed

_EDITION_TAG = "rag/edition"
_WANTED = "live_wanted"
_HAND_OVER_SECONDS = 3600
_CROWDED_SECONDS = 45
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_LOOK_SECONDS = 3
_REPORT_SECONDS = 10
# Nobody else would end it once Dagster has stopped. Were the sensors only slow, they would start another.
_ORPHANED_SECONDS = 30


@cache
def _edition(services: Services) -> str:
    """Changes with the settings, our code and the plugin's."""
    plugin = sys.modules.get((services.settings.plugin or "").partition(":")[0])
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    files += [Path(file)] if (file := getattr(plugin, "__file__", None)) else []
    settings = {name: revealed(value) if isinstance(value, SecretStr) else value for name, value in services.settings}
    # Salted and short, since a tag is no place from which to guess a password.
    return fingerprint(services.installation_id, settings, [file.read_text() for file in files])[:6]


def live_requests(services: Services, dispatcher: Dispatcher) -> list[dg.RunRequest]:
    """For a live run where there is none, or only one that is due to hand over."""
    services.ledger.facts.set(_WANTED, services.settings.live)
    # Even when it is off one is started, and ends at once, so that readers have the alias before the first event.
    if not services.settings.live and (services.ledger.generations.live() or dispatcher.has_run(LIVE)):
        return []
    if _crowds_out(dispatcher.instance, unfinished := dispatcher.unfinished()):
        return []
    for record in unfinished:
        tags, age = record.dagster_run.tags, time.time() - (record.start_time or time.time())
        if tags.get(QUEUE_TAG) == LIVE and tags.get(_EDITION_TAG) == _edition(services) and age < _HAND_OVER_SECONDS:
            return []
    tags = sensor_tags(LIVE, priority=10) | {_EDITION_TAG: _edition(services)}
    request = dg.RunRequest(job_name=dispatcher.names.of(LIVE), tags=tags, run_config=QUIET_CONSOLE)
    return [] if dispatcher.pausing(LIVE, LIVE) else [request]


def _crowds_out(instance: dg.DagsterInstance, unfinished: Sequence[dg.RunRecord]) -> bool:
    """Whether a run has long waited while only a live run works, as it does where there is one worker."""
    if any(each.start_time and each.dagster_run.tags.get(PRODUCT_TAG) != LIVE for each in unfinished):
        return False
    long_ago = time.time() - _CROWDED_SECONDS
    waiting = [
        each.dagster_run for each in unfinished if not each.start_time and each.create_timestamp.timestamp() < long_ago
    ]
    # Another project's run may be queued for reasons of its own, and for good.
    return any(run.status == dg.DagsterRunStatus.STARTING or is_ours(instance, run) for run in waiting)


def _reason_to_end(context: dg.OpExecutionContext, services: Services) -> str | None:
    ledger, run_id = services.ledger, context.run.run_id
    unfinished = context.instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED))
    if not (run := next((each.dagster_run for each in unfinished if each.dagster_run.run_id == run_id), None)):
        raise dg.Failure("This run was taken for dead, and another has its work.", allow_retries=False)
    if run.status == dg.DagsterRunStatus.CANCELING:
        raise dg.DagsterExecutionInterruptedError
    if serving_runs(ledger, services.settings.lease_seconds)[-1:] not in ([run_id], []):
        return "A successor has taken over."
    if _crowds_out(context.instance, unfinished):
        return "Another run needs this worker."
    if not ledger.facts.get(_WANTED, True):
        return "RAG_LIVE is off."
    return None if sensors_running(ledger.facts, within=_ORPHANED_SECONDS) else "The sensors have stopped."


def _materializations(
    context: dg.OpExecutionContext, services: Services, work: LiveWork
) -> Iterator[dg.AssetMaterialization]:
    if done := work.report():
        sync_partitions(context.instance, services.ledger)
    for partition, each in done.items():
        names, about = Names.in_force(services.ledger), describe(services.ledger, [partition], each.sample)
        failures = {"normalized_chunks": describe_failures(each.failed, context.log)}
        for asset, counts in each.counts.items():
            metadata = {**counts, **about, **failures.get(asset, {})}
            yield dg.AssetMaterialization(names.key(asset), partition=partition, metadata=metadata)
    if done:
        show_checks(context.instance, services)


def _serve(context: dg.OpExecutionContext, services: Services, work: LiveWork) -> Iterator[dg.AssetMaterialization]:
    next_report = 0.0
    while True:
        # An outage of the ledger is waited out: the batches say so, and nothing else could work meanwhile.
        with suppress(TransientError):
            if reason := _reason_to_end(context, services):
                context.log.info(reason)
                return
            stopped = stopped_sensors(context.instance, services.ledger)
            work.capturing.clear() if "nats_sensor" in stopped else work.capturing.set()
            if time.monotonic() >= next_report:
                for materialization in _materializations(context, services, work):
                    next_report = time.monotonic() + _REPORT_SECONDS
                    yield materialization
        time.sleep(_LOOK_SECONDS)


@dg.op(out={})
def keep_fresh(
    context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services]
) -> Iterator[dg.AssetMaterialization]:
    services, run_id = rag_services, context.run.run_id
    work = LiveWork(services, run_id)
    with ExitStack() as stack:
        # Until it is warm it only shows that it lives, and its predecessor or the sensors do the work.
        with leased(services, "warming", run_id):
            work.warm()
            stack.enter_context(leased(services, LIVE, run_id))
        # What was loaded stays for good, and searching it for cycles would stall a batch now and then.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        stack.callback(work.stop)
        work.start()
        stack.enter_context(Watch(services, LIVE, stands_in=False).kept())
        log("live_run_started", run_id=run_id, pid=os.getpid())
        # Ctrl-C and a container's stop are ordinary ends. Terminate is seen in the run's status.
        with suppress(KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
            yield from _serve(context, services, work)
    yield from _materializations(context, services, work)
    run = context.instance.get_run_by_id(run_id)
    if run and run.status == dg.DagsterRunStatus.CANCELING:
        raise dg.DagsterExecutionInterruptedError


def live_job(names: Names) -> dg.JobDefinition:
    @dg.job(
        name=names.of(LIVE),
        description="Captures and indexes messages and removals as they come. The sensors keep one running.",
        executor_def=dg.in_process_executor,
        tags={PRODUCT_TAG: LIVE},
    )
    def live() -> None:
        keep_fresh()

    return live
