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
from rag_ingest_dagster.health.channels import undescribed_channels
from rag_ingest_dagster.health.disk import DISK, disk_finding
from rag_ingest_dagster.health.indexes import STORES, embedded_graph_finding, index_finding
from rag_ingest_dagster.health.probes import Probes, part_finding, probed_parts
from rag_ingest_dagster.health.safekeeping import backup_finding, lake_finding
from rag_ingest_dagster.installation.services import Services

_Look = Callable[[], Finding]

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
    unread = partial(probes.unread, measured) if probes else partial(signs.last_unread, services)
    fresh = {each.name: each for each in measured}
    # Asking NATS needs these two, and their failure is not its own.
    needed = [fresh[name].summary for name in ("ledger", "lake") if name in fresh and fresh[name].alarming]
    if "nats" in fresh and (cause := fresh["nats"].summary) in needed:
        fresh["nats"] = Finding("nats", State.UNKNOWN, f"it cannot be asked: {cause}", at=None)
    recorded: dict[str, Finding] = {}
    looks = {name: look for name, look in _looks(services, recorded, unread).items() if only is None or name in only}
    if DISK in looks:
        fresh.setdefault(DISK, disk_finding(services.settings))
    if "ledger" not in fresh or fresh["ledger"].state == State.OK:
        try:
            recorded |= services.ledger.health.findings()
            return [_dated(fresh.get(name) or look(), recorded.get(name)) for name, look in looks.items()]
        except IngestError as error:
            fresh["ledger"] = part_finding("ledger", str(error))
    return [fresh.get(name) or Finding(name, State.UNKNOWN, "the ledger cannot be read", at=None) for name in looks]


def _looks(services: Services, recorded: dict[str, Finding], unread: Callable[[], Unread | None]) -> dict[str, _Look]:
    parts = {name: partial(_as_recorded, name, recorded) for name in probed_parts(services.settings)}
    return {
        **parts,
        **({} if services.settings.neo4j_uri else {"graph": partial(embedded_graph_finding, services)}),
        DISK: partial(disk_finding, services.settings),
        signs.CAPTURE_LOCK: lambda: signs.capture_lock(services, recorded.get(signs.CAPTURE_LOCK)),
        **{f"{source}_sensor": partial(signs.sensor, services, source) for source in ("nats", "bucket")},
        "consumer_lag": lambda: signs.consumer_lag(services, unread()),
        "backlog_age": partial(signs.backlog_age, services),
        "expired_messages": partial(signs.expired_messages, services),
        "dead_letters": partial(signs.dead_letters, services),
        "failed_documents": partial(signs.failed_documents, services),
        "undescribed_channels": lambda: undescribed_channels(services.ledger),
        **{f"{store}_matches_ledger": partial(index_finding, services, store) for store in STORES},
        "lake_is_whole": lambda: lake_finding(services.ledger),
        "backup": lambda: backup_finding(services.ledger, services.settings),
        "reindex": partial(signs.reindex, services),
    }


def _as_recorded(name: str, recorded: dict[str, Finding]) -> Finding:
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
