"""Signs that events are not getting through, read from the ledger alone."""

from rag_ingest_dagster.capture.positions import Unread, consumers
from rag_ingest_dagster.capture.scan import SCAN_OFF, scan_notice
from rag_ingest_dagster.domain.clock import DAY, SECOND, now, parse_time
from rag_ingest_dagster.domain.health import Finding, State, spoken
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.ticks import AUTOMATION, last_ticks, switched_off
from rag_ingest_dagster.health.disk import disk_finding
from rag_ingest_dagster.indexing.generations.progress import reindex_state
from rag_ingest_dagster.local.servers import running_url
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact

UNREAD = Fact[Unread | None]("unread", read=lambda stored: stored and Unread(*stored))
"""The fact that holds NATS's last answer."""
TRUSTED_SECONDS = 120
"""What was measured longer ago than this is unknown."""
CAPTURE_LOCK = "capture_lock"
ASK_DOCTOR = "`rag-ingest doctor` says what to check"
SWITCH_ON = "switch it on under Automation in the Dagster UI"
SEE_TICKS = "see its ticks under Automation in the Dagster UI"

_SOURCES = {"nats": "NATS is not read", "bucket": "the bucket is not scanned"}


def _counted(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _judged(name: str, failed: object, summary: str, remedy: str, value: float, at: int | None = None) -> Finding:
    return Finding(name, State.FAILED if failed else State.OK, summary, remedy if failed else None, value, at or now())


def capture_lock(ledger: Ledger, settings: Settings, recorded: Finding | None) -> Finding:
    """Whether events can get the lock that each needs. It does not wait, so a brief look goes by what is on record."""
    try:
        with ledger.lock(LockName.CAPTURE, wait=False) as lock:
            seconds = 0 if lock else ledger.database.lock_watch.missed(LockName.CAPTURE)
    except OSError as error:
        return Finding(CAPTURE_LOCK, State.UNKNOWN, f"it cannot be tried: {error.strerror}", at=None)
    stuck = seconds >= settings.api_wait_seconds
    lately = now() - TRUSTED_SECONDS * SECOND
    if not (lock or stuck) and recorded and recorded.alarming and (recorded.at or 0) > lately:
        return recorded
    summary = f"one process has kept the capture lock for {spoken(seconds)}" if stuck else "events can be captured"
    remedy = "wait if a rebuild or an erasure is under way; else continue or kill the process that is frozen"
    return _judged(CAPTURE_LOCK, stuck, summary, remedy, seconds)


def reads_streams(ledger: Ledger) -> bool:
    """Asking what waits creates the consumer, which an installation that never reads NATS must not get."""
    return bool(consumers(ledger) or switched_off(ledger.facts))


def last_unread(ledger: Ledger, settings: Settings) -> Unread | None:
    """None if nobody has looked lately."""
    facts = ledger.facts
    stored = facts.get(UNREAD)
    if stored and now() - stored.at < TRUSTED_SECONDS * SECOND:
        return stored
    tick, lags = last_ticks(facts).get("nats"), {name: each["lag"] for name, each in consumers(ledger).items()}
    if tick and tick.recent and not tick.notice and "nats" not in switched_off(facts):
        return Unread(tick.time, lags)
    in_use = stored or lags or settings.nats_url or running_url(settings, "nats")
    return None if in_use else Unread(now(), {})


def consumer_lag(ledger: Ledger, settings: Settings, unread: Unread | None) -> Finding:
    if not unread:
        summary = "how many messages wait in NATS is not known, since it is not running or has not answered lately"
        return Finding("consumer_lag", State.UNKNOWN, summary, "start it; `rag-ingest doctor` tries it", at=None)
    waited = unread.seconds
    summary = f"{_counted(unread.messages, 'message waits', 'messages wait')} in NATS"
    summary += f", the oldest for {spoken(waited)}" if waited else ""
    off = unread.messages and "nats" in switched_off(ledger.facts)
    failed = off or unread.messages > settings.alert_consumer_lag or (waited or 0) > settings.alert_backlog_seconds
    remedy = f"nats_sensor is off; {SWITCH_ON}" if off else "see that nats_sensor ticks, or wait out the burst"
    return _judged("consumer_lag", failed, summary, remedy, unread.messages, unread.at)


def waiting_now(ledger: Ledger, unread: Unread | None) -> int:
    """Messages in NATS, and documents with work left."""
    return ledger.work.backlog(live_targets(ledger)).documents + (unread.messages if unread else 0)


def backlog_age(ledger: Ledger, settings: Settings) -> Finding:
    backlog = ledger.work.backlog(live_targets(ledger))
    age = round((now() - backlog.since) / SECOND) if backlog.since else 0
    waiting = _counted(backlog.documents, "document waits", "documents wait")
    waiting += f", the oldest for {spoken(age)}" if age else ""
    remedy = "mend that cause, and the work goes on" if backlog.reason else "see that the sensors tick and runs start"
    failed = age > settings.alert_backlog_seconds
    return _judged("backlog_age", failed, "; ".join(filter(None, [waiting, backlog.reason])), remedy, age)


def expired_messages(ledger: Ledger) -> Finding:
    """They stay on record for good, as dead letters do, so each fails its check for a day only."""
    expired = sum(each["expired"] for each in consumers(ledger).values() if each.get("expired_at", 0) > now() - DAY)
    # A consumer's count runs from its beginning.
    period = ", the latest in the last day" if expired else " in the last day"
    summary = f"{_counted(expired, 'message', 'messages')} left NATS uncaptured{period}"
    return _judged("expired_messages", expired, summary, "send them again, and give the stream more room", expired)


def dead_letters(ledger: Ledger) -> Finding:
    dead = ledger.journal.count_dead_letters(after=now() - DAY)
    remedy = "retry or dismiss them on the Dead letters page, or with `rag-ingest dead-letters`"
    summary = f"{_counted(dead, 'dead letter', 'dead letters')} in the last day"
    return _judged("dead_letters", dead, summary, remedy, dead)


def failed_documents(ledger: Ledger) -> Finding:
    """A bad file hurts only itself, so it is a warning only."""
    if not (failed := ledger.dead_letters.count_failed_documents()):
        return Finding("failed_documents", State.OK, "there is none that has not been dismissed", value=0)
    summary = f"{_counted(failed, 'document has', 'documents have')} failed"
    remedy = "see why on the Dead letters page, or with `rag-ingest dead-letters`; then replace, retry or dismiss each"
    return Finding("failed_documents", State.WARNING, summary, remedy, failed)


def sensor(ledger: Ledger, buckets: Buckets, settings: Settings, source: str) -> Finding:
    facts, name = ledger.facts, f"{source}_sensor"
    if source in switched_off(facts):
        return Finding(name, State.OFF, f"{name} is off, so {_SOURCES[source]}", SWITCH_ON)
    if not (tick := last_ticks(facts).get(source)):
        remedy = "start `rag-ingest dev` or the deployment"
        return Finding(name, State.UNKNOWN, f"it has not ticked, so {_SOURCES[source]}", remedy, at=None)
    if not tick.recent:
        # A tick that cannot be recorded looks like none.
        disk = disk_finding(settings)
        advice = disk.remedy if disk.state == State.FAILED else "start Dagster's daemon, or see its log"
        return Finding(name, State.FAILED, f"the {source} sensor has stopped ticking", advice, since=tick.time)
    # A tick is recorded before it asks for runs, which may then fail.
    if (trigger := facts.get(AUTOMATION).triggers.get(name)) and trigger.failing:
        return Finding(name, State.WARNING, f"{name} fails at its ticks, so runs may not start", SEE_TICKS)
    if not tick.notice or tick.notice == SCAN_OFF:
        return Finding(name, State.OK, tick.notice or "it ticks", at=tick.time)
    # The scan's notice has its own advice.
    advice = None if tick.notice == scan_notice(ledger, buckets) else ASK_DOCTOR
    return Finding(name, State.WARNING, tick.notice, advice, at=tick.time)


def reindex(ledger: Ledger) -> Finding:
    """The live generation answers meanwhile, so one that has stopped is a warning only."""
    if not (found := reindex_state(ledger)):
        return Finding("reindex", State.OK, "none is under way")
    if not found.needs_attention:
        return Finding("reindex", State.OK, f"it is {found.state}, at {found.percent}%", found.remedy, found.percent)
    fate = {"failed": "has failed", "held": "is held"}.get(found.state, f"was {found.state}")
    summary = ": ".join(filter(None, [f"the reindex {fate}", found.cause]))
    since = parse_time(found.at) if found.at else None
    return Finding("reindex", State.WARNING, summary, found.remedy, found.percent, since=since)
