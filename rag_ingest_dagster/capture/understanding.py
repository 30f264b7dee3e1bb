"""Understands events with an installation's own stores and limits."""

from collections.abc import Iterable

from rag_ingest_dagster.capture import segments
from rag_ingest_dagster.domain.events import Event, RawEvent
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.sources.fields import Limits


def understand(services: Services, raws: Iterable[RawEvent], limits: Limits | None = None) -> list[Event]:
    stores = services.ledger, services.lake, services.buckets, services.mappings
    return segments.understand(*stores, raws, limits or Limits.of(services.settings))
