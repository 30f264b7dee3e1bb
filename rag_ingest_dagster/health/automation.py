"""Whether each schedule and sensor does its job, and whether housekeeping gets done."""

from collections.abc import Callable

from rag_ingest_dagster.domain.clock import DAY, SECOND, now
from rag_ingest_dagster.domain.health import Finding, State, spoken
from rag_ingest_dagster.engine.hosts import SENSORS
from rag_ingest_dagster.engine.ticks import AUTOMATION
from rag_ingest_dagster.engine.tracking import operations
from rag_ingest_dagster.health.indexes import last_whole_audit
from rag_ingest_dagster.health.signs import SEE_TICKS, SWITCH_ON, TRUSTED_SECONDS
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.upkeep.backup import PLACES
from rag_ingest_dagster.upkeep.housekeeping import HOUSEKEEPING

_WITHOUT = {
    "health_sensor": "Dagster's checks do not follow the findings",
    "failed_run_sensor": "no failed run reaches the webhook",
    "housekeeping_schedule": "retention is not applied and deleted text is kept",
    "audit_schedule": "the indexes get no whole audit",
    "reindex_schedule": "the index is not built anew",
    "backup_schedule": "no backup is taken",
    "pull_schedule": "the connections are not caught up or compared",
}
WATCHED = tuple(_WITHOUT)
"""The two sensors that capture have findings of their own."""
TRIGGERS = (*SENSORS, *WATCHED)

# A run that failed is past once its work has been done since, or a finding of that work's own has been told of it.
_TAKEN_UP_AT: dict[str, Callable[[Ledger], int]] = {
    "housekeeping": lambda ledger: ledger.facts.get(HOUSEKEEPING).tried_at,
    "audit": last_whole_audit,
    "reindex": lambda ledger: max(
        (each.started_at for each in operations(ledger) if each.name in ("reindex", "discard")), default=0
    ),
    "backup": lambda ledger: max((each["taken_at"] or 0 for each in ledger.facts.under(PLACES).values()), default=0),
    "pull": lambda _: now(),
}


def trigger_finding(ledger: Ledger, settings: Settings, name: str) -> Finding:
    job, lost = name.removesuffix("_schedule"), _WITHOUT[name]
    if job == "backup" and not settings.backup_url:
        return Finding(name, State.OK, "there is none without RAG_BACKUP_URL")
    if getattr(settings, f"{job}_cron", None) == "off":
        setting, kept = f"RAG_{job.upper()}_CRON", ledger.facts.get(HOUSEKEEPING)
        # The others may be done without, but housekeeping keeps a promise, unless something else runs the command.
        if job == "housekeeping" and now() - kept.done_at > _allowed_pause("off"):
            remedy = "set it, or run `rag-ingest housekeeping` daily"
            return Finding(name, State.OFF, f"{setting} is off, so {lost}", remedy)
        return Finding(name, State.OK, f"there is none, since {setting} is off")
    at, _, triggers = ledger.facts.get(AUTOMATION)
    if (trigger := triggers.get(name)) and not trigger.on:
        return Finding(name, State.OFF, f"{name} is off, so {lost}", SWITCH_ON, at=at)
    if not trigger or now() - at > TRUSTED_SECONDS * SECOND:
        summary = f"Dagster has not been seen to run it, and without it {lost}"
        return Finding(name, State.UNKNOWN, summary, "start `rag-ingest dev` or the deployment", at=None)
    if trigger.failing or trigger.silent:
        trouble = "fails at its ticks" if trigger.failing else "has stopped ticking"
        return Finding(name, State.WARNING, f"{name} {trouble}, so {lost}", SEE_TICKS, at=at)
    if trigger.failed_run_at and _TAKEN_UP_AT[job](ledger) < trigger.failed_run_at:
        summary, remedy = f"the last run of the job `{job}` did not succeed", "see its log in Dagster, and run it again"
        return Finding(name, State.WARNING, summary, remedy, at=at)
    return Finding(name, State.OK, "it is on", at=at)


def housekeeping_finding(ledger: Ledger, settings: Settings) -> Finding:
    """Whoever ran it: the job, or the command."""
    name, kept = "housekeeping", ledger.facts.get(HOUSEKEEPING)
    age = round((now() - kept.done_at) / SECOND) if kept.done_at else None
    if kept.failure:
        summary = f"housekeeping, which applies retention, has failed: {kept.failure}"
        return Finding(name, State.FAILED, summary, "mend that, and run `rag-ingest housekeeping`", age)
    since = kept.done_at or kept.awaited_since or now()
    if now() - since > _allowed_pause(settings.housekeeping_cron):
        summary = f"housekeeping, which applies retention, has not been done for {spoken((now() - since) / SECOND)}"
        return Finding(name, State.WARNING, summary, "run `rag-ingest housekeeping`, and see why its job does not", age)
    summary = "it has not been due yet" if age is None else f"it was last done {spoken(age)} ago"
    return Finding(name, State.OK, summary, value=age)


def _allowed_pause(cron: str) -> int:
    """A day more than the longest that such a schedule leaves between two runs."""
    day, month, weekday = cron.split()[2:] or "***"
    return DAY * (1 + (366 if month != "*" else 31 if day != "*" else 7 if weekday != "*" else 1))
