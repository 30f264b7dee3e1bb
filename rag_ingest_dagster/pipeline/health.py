"""Signs that events are not getting through, read from the ledger alone."""

import logging
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.clock import DAY, SECOND, now
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.pipeline.batch import live_targets
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.settings import Settings

CONSUMER_FACTS = "consumer:"
_SENSOR_FACTS = "sensor:"
# A tick may take a minute before Dagster gives it up.
_SILENT_SECONDS = 90


class Check(NamedTuple):
    name: str
    passed: bool
    value: float
    description: str


class Tick(NamedTuple):
    time: int
    notice: str | None

    @property
    def recent(self) -> bool:
        return now() - self.time < _SILENT_SECONDS * SECOND


def record_tick(services: Services, sensor: str, notice: str | None) -> None:
    services.ledger.facts.set(_SENSOR_FACTS + sensor, [now(), notice])


def last_ticks(services: Services) -> dict[str, Tick]:
    return {name: Tick(*tick) for name, tick in services.ledger.facts.under(_SENSOR_FACTS).items()}


def forget_ticks(services: Services) -> None:
    """For sensors that were stopped on purpose."""
    for sensor in last_ticks(services):
        services.ledger.facts.set(_SENSOR_FACTS + sensor, None)


def sensors_running(services: Services) -> bool:
    return any(tick.recent for tick in last_ticks(services).values())


def consumers(services: Services) -> dict[str, dict[str, Any]]:
    """By `stream/consumer`, as of the last tick: `lag`, and `expired` since the beginning."""
    return services.ledger.facts.under(CONSUMER_FACTS)


def health_checks(services: Services) -> list[Check]:
    """Expired messages and dead letters stay on record for good, so each fails its check for a day only."""
    ledger, settings, yesterday = services.ledger, services.settings, now() - DAY
    backlog, positions = ledger.work.backlog(live_targets(services)), consumers(services).values()
    age = round((now() - backlog.since) / SECOND) if backlog.since else 0
    lag = sum(position["lag"] for position in positions)
    expired = sum(position["expired"] for position in positions if position.get("expired_at", 0) > yesterday)
    dead = ledger.journal.count_dead_letters(after=yesterday)
    waiting = f"{backlog.documents} documents wait, the oldest for {age} s"
    return [
        Check(
            "backlog_age",
            age <= settings.alert_backlog_seconds,
            age,
            "; ".join(filter(None, [waiting, backlog.reason])),
        ),
        Check("consumer_lag", lag <= settings.alert_consumer_lag, lag, f"{lag} messages wait in NATS"),
        Check("expired_messages", not expired, expired, f"{expired} messages left NATS before they were captured"),
        Check("dead_letters", not dead, dead, f"{dead} dead letters in the last day"),
    ]


def alert(settings: Settings, kind: str, text: str, **details: Any) -> bool:
    """Says whether there is no need to try again. `text` is the field that chat services show."""
    if not settings.alert_webhook:
        return True
    import httpx

    try:
        body = {"text": f"rag-ingest: {text}", "kind": kind, **details}
        httpx.post(settings.alert_webhook.get_secret_value(), json=body, timeout=10).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # The error's own message holds the URL, which is the webhook's secret.
        log("alert_failed", logging.ERROR, kind=kind, cause=type(error).__name__)
        return False
    return True
