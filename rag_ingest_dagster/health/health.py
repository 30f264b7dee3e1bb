"""The one view of health, which `status`, the API, Dagster's checks and the webhook all give.

What the ledger itself can tell is worked out anew. What somebody had to go and ask comes from the record that
`watch.py` keeps, unless the caller has just asked, and is unknown once it is old. Reading writes nothing.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from rag_ingest_dagster.capture.positions import Unread
from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.health import Finding, State, spoken
from rag_ingest_dagster.health import signs
from rag_ingest_dagster.health.automation import WATCHED, housekeeping_finding, trigger_finding
from rag_ingest_dagster.health.channels import undescribed_channels
from rag_ingest_dagster.health.connections import connections_finding
from rag_ingest_dagster.health.disk import DISK, disk_finding
from rag_ingest_dagster.health.indexes import STORES, embedded_graph_finding, index_finding
from rag_ingest_dagster.health.probes import Probes, part_finding, probed_parts
from rag_ingest_dagster.health.safekeeping import backup_finding, lake_finding
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.ledger import Ledger

_Look = Callable[[Ledger], Finding]

_PARTS = {"ledger", "lake", "bucket", "milvus", "neo4j", "graph", "nats", DISK, "nats_sensor", "bucket_sensor"}
_PARTS.add(signs.CAPTURE_LOCK)


def health(
    services: Services,
    measured: Sequence[Finding] = (),
    only: Collection[str] | None = None,
    probes: Probes | None = None,
) -> list[Finding]:
    """Every finding, or those named. With the ledger away, all but the disk and what was `measured` are unknown.

    The `probes` that measured them also know what waits in NATS.
    """
    unread = (
        partial(probes.unread, measured) if probes else lambda: signs.last_unread(services.ledger, services.settings)
    )
    fresh = {each.name: each for each in measured}
    # Asking NATS needs these two, and their failure is not its own.
    needed = [fresh[name].summary for name in ("ledger", "lake") if name in fresh and fresh[name].alarming]
    if "nats" in fresh and (cause := fresh["nats"].summary) in needed:
        fresh["nats"] = Finding("nats", State.UNKNOWN, f"it cannot be asked: {cause}", at=None)
    recorded: dict[str, Finding] = {}
    every = _looks(services.buckets, services.settings, recorded, unread)
    looks = {name: look for name, look in every.items() if only is None or name in only}
    if DISK in looks:
        fresh.setdefault(DISK, disk_finding(services.settings))
    if "ledger" not in fresh or fresh["ledger"].state == State.OK:
        try:
            recorded |= services.ledger.health.findings()
            return [
                _dated(fresh.get(name) or look(services.ledger), recorded.get(name)) for name, look in looks.items()
            ]
        except IngestError as error:
            fresh["ledger"] = part_finding("ledger", str(error))
    return [fresh.get(name) or Finding(name, State.UNKNOWN, "the ledger cannot be read", at=None) for name in looks]


def _looks(
    buckets: Buckets, settings: Settings, recorded: dict[str, Finding], unread: Callable[[], Unread | None]
) -> dict[str, _Look]:
    """Each is given the ledger only when it is asked, since the ledger may be away."""
    sensor = partial(signs.sensor, buckets=buckets, settings=settings)
    return {
        **{name: partial(_as_recorded, name, recorded) for name in probed_parts(settings)},
        **({} if settings.neo4j_uri else {"graph": partial(embedded_graph_finding, settings=settings)}),
        DISK: lambda _: disk_finding(settings),
        signs.CAPTURE_LOCK: lambda ledger: signs.capture_lock(ledger, settings, recorded.get(signs.CAPTURE_LOCK)),
        **{f"{source}_sensor": partial(sensor, source=source) for source in ("nats", "bucket")},
        "consumer_lag": lambda ledger: signs.consumer_lag(ledger, settings, unread()),
        "backlog_age": partial(signs.backlog_age, settings=settings),
        "expired_messages": signs.expired_messages,
        "dead_letters": signs.dead_letters,
        "failed_documents": signs.failed_documents,
        "undescribed_channels": undescribed_channels,
        "connections": partial(connections_finding, settings=settings),
        **{f"{store}_matches_ledger": partial(index_finding, settings=settings, store=store) for store in STORES},
        "lake_is_whole": lake_finding,
        "backup": partial(backup_finding, settings=settings),
        "reindex": signs.reindex,
        "housekeeping": partial(housekeeping_finding, settings=settings),
        **{name: partial(trigger_finding, settings=settings, name=name) for name in WATCHED},
    }


def _as_recorded(name: str, recorded: dict[str, Finding], _: Ledger) -> Finding:
    if not (known := recorded.get(name)) or not known.at:
        return Finding(name, State.UNKNOWN, "it has not been asked yet", at=None)
    if (age := (now() - known.at) / SECOND) > signs.TRUSTED_SECONDS:
        return Finding(name, State.UNKNOWN, f"it was last asked {spoken(age)} ago", at=known.at)
    return known


def _dated(finding: Finding, known: Finding | None) -> Finding:
    return replace(finding, since=known.since) if known and known.state == finding.state else finding


def parts_of(findings: Sequence[Finding]) -> dict[str, Literal["ok", "down", "off"]]:
    """What must work for events to get through and for search to answer. One of which nothing is known is left out."""
    return {
        each.name: "down" if each.state == State.FAILED else "off" if each.state == State.OFF else "ok"
        for each in findings
        if each.name in _PARTS and each.state != State.UNKNOWN
    }
