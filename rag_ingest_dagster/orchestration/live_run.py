"""The live run: one long Dagster run that does the urgent work, and reports it as materializations of the assets."""

import gc
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import dagster as dg
from pydantic import SecretStr

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.engine.hosts import LIVE, NATS_SENSOR, serving_runs, ticking
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.tailing import tail
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.health.watch import Watch
from rag_ingest_dagster.indexing.steps.sequence import warm
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.orchestration.dispatch import QUIET_CONSOLE, UNFINISHED, Dispatcher, sensor_tags
from rag_ingest_dagster.orchestration.history import is_ours
from rag_ingest_dagster.orchestration.instance import stopped_sensors
from rag_ingest_dagster.orchestration.jobs import hosted_worker, is_terminated
from rag_ingest_dagster.orchestration.names import PRODUCT_TAG, QUEUE_TAG
from rag_ingest_dagster.settings import Settings, revealed
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact

_EDITION_TAG = "rag/edition"
_WANTED = Fact[bool]("live_wanted", True)
_HAND_OVER_SECONDS = 3600
_CROWDED_SECONDS = 45
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_LOOK_SECONDS = 3
_REPORT_SECONDS = 10
# Nobody else would end it once the sensors' leases have lapsed. Were they only slow, they would start another.
_ORPHANED_SECONDS = 10
_GRACE_SECONDS = 10


@cache
def _code_edition(plugin_name: str) -> str:
    plugin = sys.modules.get(plugin_name.partition(":")[0])
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    files += [Path(file)] if (file := getattr(plugin, "__file__", None)) else []
    return fingerprint([file.read_text() for file in files])


def _edition(ledger: Ledger, settings: Settings) -> str:
    """Changes with the settings, our code and the plugin's."""
    values = {name: revealed(value) if isinstance(value, SecretStr) else value for name, value in settings}
    # Salted and short, since a tag is no place from which to guess a password.
    return fingerprint(ledger.installation_id, values, _code_edition(settings.plugin or ""))[:6]


def live_requests(ledger: Ledger, settings: Settings, dispatcher: Dispatcher) -> list[dg.RunRequest]:
    """For a live run where there is none, or only one that is due to hand over."""
    ledger.facts.set(_WANTED, settings.live)
    # Even when it is off one is started, and ends at once, so that readers have the alias before the first event.
    if not settings.live and (ledger.generations.live() or dispatcher.has_run(LIVE)):
        return []
    if _crowds_out(dispatcher.instance, unfinished := dispatcher.unfinished()):
        return []
    for record in unfinished:
        tags, age = record.dagster_run.tags, time.time() - (record.start_time or time.time())
        if (
            tags.get(QUEUE_TAG) == LIVE
            and tags.get(_EDITION_TAG) == _edition(ledger, settings)
            and age < _HAND_OVER_SECONDS
        ):
            return []
    tags = sensor_tags(LIVE, priority=10) | {_EDITION_TAG: _edition(ledger, settings)}
    request = dg.RunRequest(job_name=dispatcher.names.of(LIVE), tags=tags, run_config=QUIET_CONSOLE)
    return [] if dispatcher.pausing(LIVE) else [request]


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


def _reason_to_end(context: dg.OpExecutionContext, ledger: Ledger, lease_seconds: float) -> str | None:
    run_id = context.run.run_id
    unfinished = context.instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED))
    if not (run := next((each.dagster_run for each in unfinished if each.dagster_run.run_id == run_id), None)):
        raise dg.Failure("This run was taken for dead, and another has its work.", allow_retries=False)
    if run.status == dg.DagsterRunStatus.CANCELING:
        raise dg.DagsterExecutionInterruptedError
    if serving_runs(ledger, lease_seconds)[-1:] not in ([run_id], []):
        return "A successor has taken over."
    if _crowds_out(context.instance, unfinished):
        return "Another run needs this worker."
    return None if ledger.facts.get(_WANTED) else "RAG_LIVE is off."


def _until_the_end(context: dg.OpExecutionContext, worker: Worker, capturing: threading.Event) -> str:
    """Reports what the worker does, and gives the reason why it should end."""
    ledger, attended_at, next_report = worker.services.ledger, time.monotonic(), 0.0
    while True:
        # An outage of the ledger is waited out: the batches say so, and nothing else could work meanwhile.
        with suppress(TransientError):
            if reason := _reason_to_end(context, ledger, worker.services.settings.lease_seconds):
                return reason
            if ticking(ledger):
                attended_at = time.monotonic()
            elif time.monotonic() - attended_at > _ORPHANED_SECONDS:
                return "The sensors have stopped."
            capturing.clear() if NATS_SENSOR in stopped_sensors(context.instance, ledger) else capturing.set()
            if time.monotonic() >= next_report and worker.report():
                next_report = time.monotonic() + _REPORT_SECONDS
        time.sleep(_LOOK_SECONDS)


@dg.op
def keep_fresh(context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services]) -> None:
    services, capturing = rag_services, threading.Event()
    with hosted_worker(context, services) as worker:
        # Until it is warm its predecessor or the sensors do the work. What is away now, a batch tries again.
        with suppress(Exception):
            services.graph.ping()
        with suppress(Exception):
            warm(services)
        # What was loaded stays for good, and searching it for cycles would stall a batch now and then.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        chores = partial(tail, worker, capturing), Watch(services, LIVE, stands_in=False).keep
        with (
            leased(services.ledger, services.settings, LIVE, worker.run_id),
            worker.serving(LIVE, *chores, grace=_GRACE_SECONDS),
        ):
            log("live_run_started", run_id=worker.run_id, pid=os.getpid())
            # Ctrl-C and a container's stop are ordinary ends. Terminate is seen in the run's status.
            with suppress(KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
                context.log.info(_until_the_end(context, worker, capturing))
        worker.report()
    if is_terminated(context):
        raise dg.DagsterExecutionInterruptedError
