"""Health and backlog at a glance. Looking starts no server."""

from dataclasses import asdict
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from rag_ingest_dagster.capture.positions import Unread, consumers
from rag_ingest_dagster.capture.scan import scan_notice
from rag_ingest_dagster.capture.unread import ask_unread
from rag_ingest_dagster.domain.clock import SECOND, now, to_iso
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.hosts import serving_runs
from rag_ingest_dagster.engine.ticks import last_ticks
from rag_ingest_dagster.health import signs
from rag_ingest_dagster.health.connections import list_connections
from rag_ingest_dagster.health.generations import list_generations
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.health.indexes import proof_report
from rag_ingest_dagster.health.listing import count_by_status
from rag_ingest_dagster.health.probes import Probes, part_finding
from rag_ingest_dagster.indexing.generations.build import reindex_notice
from rag_ingest_dagster.indexing.generations.progress import reindex_state
from rag_ingest_dagster.indexing.steps.normalize.admission import Admission, readable_notice
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.local.servers import running_url
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.nats_link import NatsLink
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE

# These have figures of their own, and need no notice as well.
_FIGURES = ("consumer_lag", "backlog_age", "expired_messages", "dead_letters", "failed_documents")


def without_secrets(url: SecretStr) -> str:
    """Scheme, host and port alone, of each URL in a list."""
    parts = (
        urlsplit(each.strip() if "//" in each else f"//{each.strip()}") for each in url.get_secret_value().split(",")
    )
    return ",".join(f"{part.scheme or 'tcp'}://{part.netloc.rpartition('@')[2]}" for part in parts)


def dagster_url(settings: Settings) -> str | None:
    record = recorded(settings, "dagster")
    return record.url if record else settings.dagster_url


def ask_nats(ledger: Ledger, nats: NatsLink, settings: Settings) -> tuple[Finding | None, Unread | None]:
    if not (settings.nats_url or running_url(settings, "nats")):
        return None, signs.last_unread(ledger, settings)
    try:
        return part_finding("nats", None), ask_unread(ledger, nats)
    except IngestError as error:
        return part_finding("nats", str(error)), None


def status(services: Services, probes: Probes | None = None) -> dict[str, Any]:
    """A caller's own `probes` ask the embedded Milvus too, which starts it."""
    ledger, settings = services.ledger, services.settings
    # NATS before the ledger: a message that moves from the one to the other meanwhile is then not missed.
    nats, asked = ask_nats(ledger, services.nats, settings)
    unasked = ["nats"] if probes or settings.milvus_uri else ["nats", "milvus"]
    measured = [*filter(None, [nats]), *(probes or Probes(services)).findings(but=unasked)]
    if "milvus" in unasked and not running_url(settings, "milvus"):
        measured.append(Finding("milvus", State.UNKNOWN, "it is not running, and starts when it is needed", at=None))
    findings = health(services, [*measured, signs.consumer_lag(ledger, settings, asked)])
    unread = asked.messages if asked else sum(position["lag"] for position in consumers(ledger).values())

    def address(part: str, url: SecretStr | None, embedded: str | None = None) -> str | None:
        down = any(each.name == part and each.alarming for each in measured)
        return None if down else without_secrets(url) if url else embedded

    backlog, ticks, api = ledger.work.backlog(live_targets(ledger)), last_ticks(ledger.facts), recorded(settings, "api")
    generations = list_generations(ledger)
    live = next((generation for generation in generations if generation["state"] == "live"), None)
    troubles = [each for each in (*measured, *findings) if each.alarming or each.state == State.OFF]
    notices: list[str | None] = [each.sentence for each in troubles if each.name not in _FIGURES]
    notices += [backlog.reason, reindex_notice(services), scan_notice(ledger, services.buckets)]
    if ledger.facts.get(UNFINISHED_ERASURE):
        notices.append("an erasure has not finished; run it again, or `rag-ingest housekeeping`")
    if services.mappings.unsettled():
        notices.append("a change of the mappings has not finished; run it again, or `rag-ingest housekeeping`")
    readable_now = Admission(services).count_readable_now(ledger)
    notices.append(readable_notice(readable_now))
    if relabelling := ledger.channels.documents_to_relabel():
        notices.append(
            f"{relabelling:,} documents of private or deleted channels are hidden from our search, but not yet from "
            "your own readers of Milvus and the graph"
        )
    ticking = any(tick.recent for tick in ticks.values())
    waited, reindex = round((now() - backlog.since) / SECOND) if backlog.since else 0, reindex_state(ledger)
    return {
        "endpoints": {
            "nats": address("nats", settings.nats_url, running_url(settings, "nats")),
            "dagster": dagster_url(settings) if ticking or not settings.dagster_url else None,
            "api": api.url if api else None,
            "milvus": address("milvus", settings.milvus_uri, running_url(settings, "milvus")),
            "neo4j": address("neo4j", settings.neo4j_uri),
        },
        "bucket": services.buckets.default.location,
        "pending": backlog.documents + unread,
        "chunks": live["chunks"] if live else 0,
        "dead_letters": ledger.journal.count_dead_letters(),
        "generation": {"name": live and live["name"], "model": live["model"] if live else services.wanted_model},
        "uncaptured": unread,
        "relabelling": relabelling,
        "readable_now": readable_now,
        "backlog_seconds": max(waited, (asked and asked.seconds) or 0),
        "expired": sum(position["expired"] for position in consumers(ledger).values()),
        "documents": count_by_status(ledger),
        "generations": generations,
        "live_run": next(reversed(serving_runs(ledger, settings.lease_seconds)), None),
        "sensors": {name: to_iso(tick.time) for name, tick in ticks.items()},
        "reindex": asdict(reindex) if reindex else None,
        "connections": list_connections(ledger),
        "health": [each.to_json() for each in findings],
        "proof": proof_report(ledger, settings),
        "notices": list(dict.fromkeys(filter(None, notices))),
    }
