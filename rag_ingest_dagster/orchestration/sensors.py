"""The sensors: one tails NATS, one scans the bucket, and two raise alarms."""

import json
import logging
from collections import Counter
from collections.abc import Callable
from functools import partial

import dagster as dg

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.events import Lane
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.orchestration.assets import raw_events
from rag_ingest_dagster.orchestration.checks import health_fields
from rag_ingest_dagster.orchestration.dispatch import Dispatcher, is_ours
from rag_ingest_dagster.orchestration.ingest_job import ingest_job
from rag_ingest_dagster.pipeline.batch import live_targets
from rag_ingest_dagster.pipeline.health import alert, health_checks, last_ticks, record_tick
from rag_ingest_dagster.pipeline.scan import scan_bucket
from rag_ingest_dagster.pipeline.services import Services

_CAPTURE_SECONDS = 8
# Dagster starts a tick every five seconds at best. One that stays for most of that sees an event as it arrives.
_LINGER_SECONDS = 4

_Capture = Callable[[Services, Dispatcher], tuple[Counter[str], str | None]]


def _tail_nats(services: Services, dispatcher: Dispatcher) -> tuple[Counter[str], str | None]:
    from rag_ingest_dagster.pipeline.streams import tail_streams

    return tail_streams(services, _CAPTURE_SECONDS, _LINGER_SECONDS, lambda: bool(dispatcher.due())), None


def _scan_bucket(services: Services, _: Dispatcher) -> tuple[Counter[str], str | None]:
    scan = scan_bucket(services, _CAPTURE_SECONDS, when_due=True)
    return Counter(changed=scan.counts["changed"], vanished=scan.counts["vanished"]), scan.notice


def _tick(
    services: Services, instance: dg.DagsterInstance, name: str, lane: Lane, capture: _Capture
) -> dg.SensorResult:
    dispatcher = Dispatcher(instance, services, lane)
    if lane == "events":
        dispatcher.fail_dead_runs()
    # A source that is away must not hold up work that has been captured, or that came by another way.
    try:
        counts, notice = capture(services, dispatcher)
    except IngestError as error:
        counts, notice = Counter(), str(error)
    if notice and notice != getattr(last_ticks(services).get(name), "notice", None):
        log("sensor_notice", logging.WARNING, sensor=name, notice=notice)
    record_tick(services, name, notice)
    if requests := dispatcher.requests():
        return dg.SensorResult(requests)
    backlog = services.ledger.work.backlog(live_targets(services))
    captured = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    waiting = f"{backlog.documents} documents are being worked on or wait" if backlog.documents else None
    parts = [notice, captured and f"captured {captured}", waiting, backlog.reason]
    return dg.SensorResult(skip_reason="; ".join(filter(None, parts)) or "nothing new")


def _report_health(services: Services, instance: dg.DagsterInstance, cursor: str | None) -> dg.SensorResult:
    if waiting := services.ledger.work.backlog(live_targets(services)).documents:
        services.ledger.activity.add(backlog=waiting)
    known: dict[str, object] = json.loads(cursor or "{}")
    checks = health_checks(services)
    changed = [check for check in checks if known.get(check.name) != check.passed]
    for check in changed:
        text = f"{check.name} failed: {check.description}"
        if check.passed or alert(services.settings, "check_failed", text, check=check.name):
            known[check.name] = check.passed
    # The UI shows a check as not evaluated, even a failed one, once its asset has been materialized again.
    latest = instance.get_latest_materialization_event(raw_events.key)
    run_id = latest.run_id if latest else None
    reported = changed if known.get("run_id") == run_id else checks
    events = [dg.AssetCheckEvaluation(**health_fields(check)) for check in reported]
    return dg.SensorResult(asset_events=events, cursor=json.dumps(known | {"run_id": run_id}))


def _report_failure(services: Services, context: dg.RunFailureSensorContext) -> None:
    run, steps = context.dagster_run, context.get_step_failure_events()
    causes = [each.description for event in steps if (each := event.step_failure_data.user_failure_data)]
    cause = next(iter(causes), None) or context.failure_event.message
    alert(services.settings, "run_failed", f"{run.job_name} failed: {cause}", job=run.job_name, run_id=run.run_id)


def build_sensors(provide: Callable[[], Services]) -> list[dg.SensorDefinition]:
    """They take no Dagster resource: for one, Dagster opens its storage anew, which is most of an idle tick."""
    opened: list[dg.DagsterInstance] = []

    def instance(context: dg.SensorEvaluationContext) -> dg.DagsterInstance:
        if context.instance_ref is None:
            return context.instance
        if not opened or opened[0].get_ref() != context.instance_ref:
            opened[:] = [dg.DagsterInstance.from_ref(context.instance_ref)]
        return opened[0]

    running = dg.DefaultSensorStatus.RUNNING
    capturing = partial(dg.sensor, job=ingest_job, minimum_interval_seconds=1, default_status=running)

    @capturing(description="Captures events from JetStream, publishes outcomes, and asks for runs in the events lane.")
    def nats_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _tick(provide(), instance(context), "nats", "events", _tail_nats)

    @capturing(description="Captures new, changed and vanished objects, and asks for runs in the media lane.")
    def bucket_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _tick(provide(), instance(context), "bucket", "media", _scan_bucket)

    @dg.sensor(
        minimum_interval_seconds=30,
        default_status=running,
        description="Reports the health checks of raw_events, with no run, and calls RAG_ALERT_WEBHOOK when one fails.",
    )
    def health_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _report_health(provide(), instance(context), context.cursor)

    # Runs that a command started belong to no code location.
    @dg.run_failure_sensor(
        minimum_interval_seconds=30,
        default_status=running,
        monitor_all_code_locations=True,
        description="Calls RAG_ALERT_WEBHOOK for each run of ours that fails.",
    )
    def failed_run_sensor(context: dg.RunFailureSensorContext) -> None:
        if is_ours(context.dagster_run):
            _report_failure(provide(), context)

    return [nats_sensor, bucket_sensor, health_sensor, failed_run_sensor]
