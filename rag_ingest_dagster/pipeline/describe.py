"""Builds a document's state from its serving version, its labels and its text. Touches no store."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from rag_ingest_dagster.domain.chunks import cut_citation
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.events import Content
from rag_ingest_dagster.domain.fold import Labels
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.text.markdown import parse_markdown
from rag_ingest_dagster.text.topics import topics_of


def _document(
    version: Version, labels: Labels, tags: tuple[str, ...], blocks: tuple[Block, ...], settings: Settings, **more: Any
) -> Document:
    document = Document(
        key=version.key,
        digest=version.digest,
        receipt=version.receipt,
        created_at=version.occurred_at if version.dated is None else version.dated,
        visibility=labels.visibility,
        channel_id=labels.channel_id,
        project_id=labels.project_id,
        user_id=version.user_id,
        agent_id=version.agent_id,
        tags=tags,
        topics=tuple(topics_of(tags, blocks, settings.max_tags)),
        **more,
    )
    return document if blocks else replace(document, content=None)


def describe_text(version: Version, labels: Labels, content: Content, settings: Settings) -> Document:
    document = _document(
        version,
        labels,
        content.tags,
        parse_markdown(content.text).blocks,
        settings,
        source_type=content.source_type,
        content=sha256(content.text),
        title=content.title,
        url=content.url,
        attachments=content.attachments,
    )
    return replace(document, tags=tuple(dict.fromkeys(filter(None, [*content.tags, content.kind_tag]))))


def describe_file(
    version: Version, labels: Labels, content: str | None, text: Extraction | None, settings: Settings
) -> Document:
    assert version.media
    name = PurePosixPath(version.media.key.encode(errors="backslashreplace").decode()).name
    return _document(
        version,
        labels,
        version.tags,
        text.blocks if text else (),
        settings,
        source_type="media",
        content=content,
        title=cut_citation(version.title or (text and text.title) or name),
        media=replace(version.media, size=None),
    )
