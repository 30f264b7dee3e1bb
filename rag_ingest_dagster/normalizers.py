"""One event's chunks, as the pipeline would make them if it knew of no other event. No store is touched."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.fold import History, as_stated
from rag_ingest_dagster.domain.generations import text_tokens
from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.embedding.custom import as_embedder
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.indexing.steps.normalize.cut import cut_text
from rag_ingest_dagster.indexing.steps.normalize.describe import Describer
from rag_ingest_dagster.installation.parts import load_plugin
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.text.embedded import without_base64
from rag_ingest_dagster.text.markdown import parse_markdown

EventLike = Mapping[str, Any] | str | bytes


async def normalize_message_created(event: EventLike) -> list[IngestChunk]:
    """Raises `TerminalError` for an event that would be a dead letter."""
    return await asyncio.to_thread(_normalize, event, "message", "message.created")


async def normalize_doc_upsert(event: EventLike) -> list[IngestChunk]:
    """Raises `TerminalError` for an event that would be a dead letter."""
    return await asyncio.to_thread(_normalize, event, "doc", "doc.upsert")


def _normalize(given: EventLike, kind: Kind, subject: str) -> list[IngestChunk]:
    settings = load_settings()
    if isinstance(given, Mapping):
        given = json.dumps(dict(given), default=str)
    body = given.encode(errors="surrogatepass") if isinstance(given, str) else given
    event = parse_event(RawEvent(body, "call", 0, now(), subject), Limits.of(settings))
    if not event.content or event.versions[0].key.kind != kind:
        refusal = None if event.versions else event.reason
        raise TerminalError(refusal or f"a {event.event_type} event has no {kind} text")
    version, blocks = event.versions[0], parse_markdown(without_base64(event.content.text)).blocks
    labels = as_stated(History([version])).labels
    if not blocks or not labels.indexed:
        return []
    parts = load_plugin(settings.plugin)
    embedder = load_embedder(settings) if parts.embedder is None else as_embedder(parts.embedder)
    size = parts.chunk if isinstance(parts.chunk, int) else settings.chunk_tokens
    passages = cut_text(blocks, parts, embedder.tokenizer, text_tokens(embedder.info, size))
    document = Describer(version, labels, settings).of_text(event.content)
    return [document.chunk(index, passage) for index, passage in enumerate(passages)]
