"""Health and backlog at a glance. Looking starts no server."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from rag_ingest_dagster.domain.clock import SECOND, now, to_iso
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.local.servers import running_url
from rag_ingest_dagster.pipeline.batch import live_targets
from rag_ingest_dagster.pipeline.erase import UNFINISHED_ERASURE
from rag_ingest_dagster.pipeline.generations import reindex_notice
from rag_ingest_dagster.pipeline.health import consumers, last_ticks
from rag_ingest_dagster.pipeline.listing import count_by_status
from rag_ingest_dagster.pipeline.scan import scan_notice
from rag_ingest_dagster.pipeline.services import Services


def without_secrets(url: SecretStr) -> str:
    """Scheme, host and port alone, of each URL in a list."""
    parts = (
        urlsplit(each.strip() if "//" in each else f"//{each.strip()}") for each in url.get_secret_value().split(",")
    )
    return ",".join(f"{part.scheme or 'tcp'}://{part.netloc.rpartition('@')[2]}" for part in parts)


def dagster_url(services: Services) -> str | None:
    record = recorded(services.settings, "dagster")
    return record.url if record else services.settings.dagster_url


def list_generations(services: Services) -> list[dict[str, Any]]:
    ledger = services.ledger
    return [
        {
            "name": generation.name,
            "state": generation.state,
            "model": generation.model.name,
            "dimension": generation.model.dimension,
            "chunk_tokens": generation.chunk_tokens,
            "chunks": ledger.passages.total(generation.name),
            "behind": ledger.work.backlog([generation.name]).documents,
            "note": generation.note,
        }
        for generation in ledger.generations.all()
    ]


def status(services: Services) -> dict[str, Any]:
    from rag_ingest_dagster.pipeline.streams import uncaptured

    ledger, settings = services.ledger, services.settings
    notices: list[str | None] = []
    unread = sum(position["lag"] for position in consumers(services).values())

    def count_unread() -> None:
        nonlocal unread
        unread = uncaptured(services)

    def reached(url: str | None, ask: Callable[[], None]) -> str | None:
        try:
            if url:
                ask()
        except IngestError as error:
            notices.append(str(error))
            return None
        return url

    # NATS before the ledger: a message that moves from the one to the other meanwhile is then not missed.
    nats = reached(
        without_secrets(settings.nats_url) if settings.nats_url else running_url(settings, "nats"), count_unread
    )
    if settings.milvus_uri:
        milvus = reached(without_secrets(settings.milvus_uri), lambda: services.vectors.ping())
    else:
        milvus = running_url(settings, "milvus")
    neo4j = reached(without_secrets(settings.neo4j_uri) if settings.neo4j_uri else None, lambda: services.graph.ping())
    backlog, ticks, api = ledger.work.backlog(live_targets(services)), last_ticks(services), recorded(settings, "api")
    generations = list_generations(services)
    live = next((generation for generation in generations if generation["state"] == "live"), None)
    notices += [backlog.reason, reindex_notice(services), scan_notice(services)]
    notices += [
        tick.notice if tick.recent else f"the {name} sensor has stopped ticking" for name, tick in ticks.items()
    ]
    if ledger.facts.get(UNFINISHED_ERASURE):
        notices.append("an erasure has not finished; run it again, or `rag-ingest housekeeping`")
    ticking = any(tick.recent for tick in ticks.values())
    return {
        "endpoints": {
            "nats": nats,
            "dagster": dagster_url(services) if ticking or not settings.dagster_url else None,
            "api": api.url if api else None,
            "milvus": milvus,
            "neo4j": neo4j,
        },
        "bucket": services.buckets.default.location,
        "pending": backlog.documents + unread,
        "chunks": live["chunks"] if live else 0,
        "dead_letters": ledger.journal.count_dead_letters(),
        "generation": {"name": live and live["name"], "model": live["model"] if live else services.wanted_model},
        "uncaptured": unread,
        "backlog_seconds": round((now() - backlog.since) / SECOND) if backlog.since else 0,
        "expired": sum(position["expired"] for position in consumers(services).values()),
        "documents": count_by_status(services),
        "generations": generations,
        "sensors": {name: to_iso(tick.time) for name, tick in ticks.items()},
        "notices": list(dict.fromkeys(filter(None, notices))),
    }
