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


def _tick(context: dg.SensorEvaluationContext, name: str, lane: Lane, capture: _Capture) -> dg.SensorResult:
    services: Services = context.resources.services
    dispatcher = Dispatcher(context.instance, services, lane)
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


_RUNNING = dg.DefaultSensorStatus.RUNNING
_sensor = partial(dg.sensor, default_status=_RUNNING, required_resource_keys={"services"})
_capturing = partial(_sensor, job=ingest_job, minimum_interval_seconds=1)


@_capturing(description="Captures events from JetStream, publishes outcomes, and asks for runs in the events lane.")
def nats_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    return _tick(context, "nats", "events", _tail_nats)


@_capturing(
    description="Captures new, changed and vanished objects of the media bucket, and asks for runs in the media lane."
)
def bucket_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    return _tick(context, "bucket", "media", _scan_bucket)


@_sensor(
    minimum_interval_seconds=30,
    description="Reports the health checks of raw_events, with no run, and calls RAG_ALERT_WEBHOOK when one fails.",
)
def health_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    services: Services = context.resources.services
    if waiting := services.ledger.work.backlog(live_targets(services)).documents:
        services.ledger.activity.add(backlog=waiting)
    known: dict[str, object] = json.loads(context.cursor or "{}")
    checks = health_checks(services)
    changed = [check for check in checks if known.get(check.name) != check.passed]
    for check in changed:
        text = f"{check.name} failed: {check.description}"
        if check.passed or alert(services.settings, "check_failed", text, check=check.name):
            known[check.name] = check.passed
    # The UI shows a check as not evaluated, even a failed one, once its asset has been materialized again.
    latest = context.instance.get_latest_materialization_event(raw_events.key)
    run_id = latest.run_id if latest else None
    reported = changed if known.get("run_id") == run_id else checks
    events = [dg.AssetCheckEvaluation(**health_fields(check)) for check in reported]
    return dg.SensorResult(asset_events=events, cursor=json.dumps(known | {"run_id": run_id}))


def failure_sensor(provide: Callable[[], Services]) -> dg.SensorDefinition:
    # Runs that a command started belong to no code location.
    @dg.run_failure_sensor(
        minimum_interval_seconds=30,
        default_status=_RUNNING,
        monitor_all_code_locations=True,
        description="Calls RAG_ALERT_WEBHOOK for each run of ours that fails.",
    )
    def failed_run_sensor(context: dg.RunFailureSensorContext) -> None:
        run = context.dagster_run
        steps = context.get_step_failure_events()
        if is_ours(run):
            causes = [each.description for event in steps if (each := event.step_failure_data.user_failure_data)]
            cause = next(iter(causes), None) or context.failure_event.message
            alert(
                provide().settings, "run_failed", f"{run.job_name} failed: {cause}", job=run.job_name, run_id=run.run_id
            )

    return failed_run_sensor
