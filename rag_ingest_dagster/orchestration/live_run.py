"""The live runs: long Dagster runs that do the urgent work, and report it as materializations of the assets."""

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

from rag_ingest_dagster.connections.listening import listening
from rag_ingest_dagster.domain.clock import SECOND, now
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
_WANTED = Fact[int]("live_wanted", 1, int)
_MADE_ROOM_AT = Fact[int]("live_made_room", 0)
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
    """For the live runs that are missing, and for a successor of those that are due to hand over, one at a time."""
    ledger.facts.set(_WANTED, settings.live_workers * settings.live)
    # Even when it is off one is started, and ends at once, so that readers have the alias before the first event.
    if not settings.live and (ledger.generations.live() or dispatcher.has_run(LIVE)):
        return []
    if not all(map(_is_live, _crowded_out(dispatcher.instance, unfinished := dispatcher.unfinished()))):
        return []
    wanted, edition = settings.live_workers if settings.live else 1, _edition(ledger, settings)
    runs = [each for each in unfinished if _is_live(each) and each.dagster_run.status != dg.DagsterRunStatus.CANCELING]
    missing = min(wanted - sum(not _is_due(each, edition) for each in runs), wanted + 1 - len(runs))
    if missing <= 0 or dispatcher.pausing(LIVE):
        return []
    tags = sensor_tags(LIVE, priority=10) | {_EDITION_TAG: edition}
    return [dg.RunRequest(job_name=dispatcher.names.of(LIVE), tags=tags, run_config=QUIET_CONSOLE)] * missing


def _is_live(record: dg.RunRecord) -> bool:
    return record.dagster_run.tags.get(QUEUE_TAG) == LIVE


def _is_due(record: dg.RunRecord, edition: str | None) -> bool:
    """Whether a live run should hand over to one of that edition."""
    age = time.time() - (record.start_time or time.time())
    return record.dagster_run.tags.get(_EDITION_TAG) != edition or age >= _HAND_OVER_SECONDS


def _crowded_out(instance: dg.DagsterInstance, unfinished: Sequence[dg.RunRecord]) -> list[dg.RunRecord]:
    """The runs that have long waited while only live runs work, as they do where those have every place."""
    if any(each.start_time and each.dagster_run.tags.get(PRODUCT_TAG) != LIVE for each in unfinished):
        return []
    long_ago = time.time() - _CROWDED_SECONDS
    waiting = [each for each in unfinished if not each.start_time and each.create_timestamp.timestamp() < long_ago]
    # Another project's run may be queued for reasons of its own, and for good.
    starting = dg.DagsterRunStatus.STARTING
    return [each for each in waiting if each.dagster_run.status == starting or is_ours(instance, each.dagster_run)]


def _makes_room(ledger: Ledger, own: dg.RunRecord, waiting: Sequence[dg.RunRecord]) -> bool:
    """One live run at a time gives up its place, and to another live run only if that is its successor."""
    if not any(not _is_live(each) or _is_due(own, each.dagster_run.tags.get(_EDITION_TAG)) for each in waiting):
        return False
    with ledger.write():
        if first := now() - ledger.facts.get(_MADE_ROOM_AT) > _CROWDED_SECONDS * SECOND:
            ledger.facts.put(_MADE_ROOM_AT, now())
    return first


def reason_to_end(instance: dg.DagsterInstance, ledger: Ledger, run_id: str, serving: Sequence[str]) -> str | None:
    """`serving` are the live runs at work, oldest first."""
    unfinished = instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED))
    if not (own := next((each for each in unfinished if each.dagster_run.run_id == run_id), None)):
        raise dg.Failure("This run was taken for dead, and another has its work.", allow_retries=False)
    if own.dagster_run.status == dg.DagsterRunStatus.CANCELING:
        raise dg.DagsterExecutionInterruptedError
    if not (wanted := ledger.facts.get(_WANTED)):
        return "RAG_LIVE is off."
    if len(serving) >= wanted and run_id not in serving[-wanted:]:
        return "A successor has taken over."
    return "Another run needs this worker." if _makes_room(ledger, own, _crowded_out(instance, unfinished)) else None


def _until_the_end(
    context: dg.OpExecutionContext, worker: Worker, leading: threading.Event, capturing: threading.Event
) -> str:
    """Reports what the worker does, and gives the reason why it should end.

    The newest live run is `leading`: it does what only one should, so that outcomes, for one, go out once and in order.
    """
    ledger, run_id, attended_at, next_report = worker.services.ledger, context.run.run_id, time.monotonic(), 0.0
    while True:
        # An outage of the ledger is waited out: the batches say so, and nothing else could work meanwhile.
        with suppress(TransientError):
            serving = serving_runs(ledger, worker.services.settings.lease_seconds)
            if reason := reason_to_end(context.instance, ledger, run_id, serving):
                return reason
            if ticking(ledger):
                attended_at = time.monotonic()
            elif time.monotonic() - attended_at > _ORPHANED_SECONDS:
                return "The sensors have stopped."
            leading.set() if serving[-1:] in ([run_id], []) else leading.clear()
            reads = leading.is_set() and NATS_SENSOR not in stopped_sensors(context.instance, ledger)
            capturing.set() if reads else capturing.clear()
            if time.monotonic() >= next_report and worker.report():
                next_report = time.monotonic() + _REPORT_SECONDS
        time.sleep(_LOOK_SECONDS)


@dg.op
def keep_fresh(context: dg.OpExecutionContext, rag_services: dg.ResourceParam[Services]) -> None:
    services, leading, capturing = rag_services, threading.Event(), threading.Event()
    with hosted_worker(context, services) as worker:
        # Until it is warm its predecessor or the sensors do the work. What is away now, a batch tries again.
        with suppress(Exception):
            services.graph.ping()
        with suppress(Exception):
            warm(services)
        # What was loaded stays for good, and searching it for cycles would stall a batch now and then.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        watch = Watch(services, LIVE, stands_in=False)
        chores = partial(tail, worker, capturing), lambda: watch.keep() if leading.wait(1) else None
        with (
            leased(services.ledger, services.settings, LIVE, worker.run_id),
            worker.serving(LIVE, *chores, grace=_GRACE_SECONDS),
            listening(worker, leading),
        ):
            log("live_run_started", run_id=worker.run_id, pid=os.getpid())
            # Ctrl-C and a container's stop are ordinary ends. Terminate is seen in the run's status.
            with suppress(KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
                context.log.info(_until_the_end(context, worker, leading, capturing))
        worker.report()
    if is_terminated(context):
        raise dg.DagsterExecutionInterruptedError
