"""The sensors: one tails NATS, one scans the bucket, and two raise alarms."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import dagster as dg

from rag_ingest_dagster.capture.scan import scan_bucket
from rag_ingest_dagster.capture.streams import tail_streams
from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine import hosts
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.hosts import BUCKET_SENSOR, NATS_SENSOR, REQUESTS
from rag_ingest_dagster.engine.tailing import LIVE_NOTICE
from rag_ingest_dagster.engine.ticks import last_ticks, record_tick
from rag_ingest_dagster.health.signs import TRUSTED_SECONDS
from rag_ingest_dagster.health.watch import Watch, alert
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.orchestration.automation import note_automation
from rag_ingest_dagster.orchestration.dispatch import Dispatcher, release_ended_live_runs
from rag_ingest_dagster.orchestration.history import is_ours
from rag_ingest_dagster.orchestration.instance import stopped_sensors
from rag_ingest_dagster.orchestration.live_run import live_requests
from rag_ingest_dagster.orchestration.names import Names
from rag_ingest_dagster.orchestration.reports import show_left_reports
from rag_ingest_dagster.orchestration.shown_checks import show_checks
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact

_CAPTURE_SECONDS = 8
_REMEMBERED_FAILURES = 100
_TOLD_RUNS = Fact[list[str]]("alerted_runs", [])
# Dagster starts a tick every five seconds at best. One that stays for most of that sees an event as it arrives.
_LINGER_SECONDS = 4
_CAPTURING = {
    NATS_SENSOR: "Keeps a live run going, captures from JetStream without one, and asks for runs for events.",
    BUCKET_SENSOR: "Captures new, changed and vanished objects, and asks for runs in the media lane.",
}


def _capture(services: Services, sensor: str, dispatcher: Dispatcher, live: bool) -> tuple[Counter[str], str | None]:
    if sensor == BUCKET_SENSOR:
        scan = scan_bucket(services, _CAPTURE_SECONDS, when_due=True)
        return Counter(changed=scan.counts["changed"], vanished=scan.counts["vanished"]), scan.notice
    if live:
        return Counter(), services.ledger.facts.get(LIVE_NOTICE)
    # A tick that asks for a live run does not keep it waiting.
    linger = 0 if services.settings.live else _LINGER_SECONDS
    return tail_streams(services, _CAPTURE_SECONDS, linger, lambda: bool(dispatcher.due())), None


def _tick(services: Services, instance: dg.DagsterInstance, sensor: str) -> dg.SensorResult:
    ledger, lease_seconds, name = services.ledger, services.settings.lease_seconds, sensor.removesuffix("_sensor")
    release_ended_live_runs(instance, ledger)
    queues = hosts.queues_of(ledger, sensor, lease_seconds)
    hosts.attend(ledger, sensor)
    live = bool(hosts.serving_runs(ledger, lease_seconds))
    dispatcher = Dispatcher(instance, ledger, queues)
    if REQUESTS in queues:
        dispatcher.fail_dead_runs(lease_seconds)
        show_left_reports(instance, services)
        note_automation(instance, ledger)
    if {Queue.FILES, REQUESTS} <= queues:
        # The other sensor has no lease, and the record of health should say whether it was switched off.
        stopped_sensors(instance, ledger)
    # A source that is away must not hold up work that has been captured, or that came by another way.
    try:
        counts, notice = _capture(services, sensor, dispatcher, live)
    except IngestError as error:
        counts, notice = Counter(), str(error)
    if notice and notice != getattr(last_ticks(ledger.facts).get(name), "notice", None):
        log("sensor_notice", logging.WARNING, sensor=name, notice=notice)
    record_tick(ledger.facts, name, notice)
    hosts.attend(ledger, sensor)
    requests = []
    if REQUESTS in queues:
        requests = live_requests(ledger, services.settings, dispatcher) + dispatcher.operation_requests()
    if requests := requests + dispatcher.requests():
        return dg.SensorResult(requests)
    backlog = ledger.work.backlog(live_targets(ledger))
    captured = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    waiting = f"{backlog.documents} documents are being worked on or wait" if backlog.documents else None
    parts = [notice, captured and f"captured {captured}", waiting, backlog.reason]
    idle = "the live run captures" if live and sensor == NATS_SENSOR else "nothing new"
    return dg.SensorResult(skip_reason="; ".join(filter(None, parts)) or idle)


def _report_health(
    services: Services, instance: dg.DagsterInstance, watch: Watch, cursor: str | None
) -> dg.SensorResult:
    stopped_sensors(instance, services.ledger)
    note_automation(instance, services.ledger)
    show_left_reports(instance, services)
    # Just after a start the record is old, and the live run or the API is about to renew it.
    settled = (cursor or "").isdecimal() and now() - int(str(cursor)) < TRUSTED_SECONDS * SECOND
    if settled:
        watch.round_if_due()
    show_checks(instance, services, unknown=settled)
    return dg.SensorResult(skip_reason="the checks show the record of health", cursor=str(now()))


def _is_news(open_ledger: Callable[[], Ledger], run_id: str) -> bool:
    """One run can fail twice in Dagster's log: by both sensors, or by a sensor and then by its own thawed worker."""
    # The run may have failed just because the ledger is away.
    with suppress(IngestError), (ledger := open_ledger()).write():
        if run_id in (told := ledger.facts.get(_TOLD_RUNS)):
            return False
        ledger.facts.put(_TOLD_RUNS, [*told, run_id][-_REMEMBERED_FAILURES:])
    return True


def _report_failure(settings: Settings, context: dg.RunFailureSensorContext) -> None:
    run, steps = context.dagster_run, context.get_step_failure_events()
    causes = [each.description for event in steps if (each := event.step_failure_data.user_failure_data)]
    cause = next(iter(causes), None) or context.failure_event.message
    alert(settings, "run_failed", f"{run.job_name} failed: {cause}", job=run.job_name, run_id=run.run_id)


def build_sensors(provide: Callable[[], Services], names: Names, jobs: Sequence[Any]) -> list[dg.SensorDefinition]:
    """They take no Dagster resource: for one, Dagster opens its storage anew, which is most of an idle tick."""
    opened: list[dg.DagsterInstance] = []

    def instance(context: dg.SensorEvaluationContext) -> dg.DagsterInstance:
        if context.instance_ref is None:
            return context.instance
        if not opened or opened[0].get_ref() != context.instance_ref:
            opened[:] = [dg.DagsterInstance.from_ref(context.instance_ref)]
        return opened[0]

    watch = cache(lambda: Watch(provide(), "health_sensor"))
    running = dg.DefaultSensorStatus.RUNNING

    def capturing(name: str, description: str) -> dg.SensorDefinition:
        return dg.sensor(
            name=names.of(name), jobs=jobs, minimum_interval_seconds=1, default_status=running, description=description
        )(lambda context: _tick(provide(), instance(context), name))

    @dg.sensor(
        name=names.of("health_sensor"),
        minimum_interval_seconds=30,
        default_status=running,
        description="Shows the record of health as asset checks, with no run, and keeps it if nothing else does.",
    )
    def health_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _report_health(provide(), instance(context), watch(), context.cursor)

    @dg.run_failure_sensor(
        name=names.of("failed_run_sensor"),
        minimum_interval_seconds=30,
        default_status=running,
        description="Calls RAG_ALERT_WEBHOOK for each run of ours that fails.",
    )
    def failed_run_sensor(context: dg.RunFailureSensorContext) -> None:
        if is_ours(context.instance, run := context.dagster_run) and _is_news(lambda: provide().ledger, run.run_id):
            _report_failure(provide().settings, context)

    return [*(capturing(*each) for each in _CAPTURING.items()), health_sensor, failed_run_sensor]
