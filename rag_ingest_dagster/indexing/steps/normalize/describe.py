"""Builds a document's state from its serving version, its labels and its text. Touches no store."""

from collections.abc import Mapping, Sequence
from typing import Any

from rag_ingest_dagster.domain.chunks import cut_citation
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import Content
from rag_ingest_dagster.domain.expiry import is_removed
from rag_ingest_dagster.domain.ids import DocumentKey, sha256
from rag_ingest_dagster.domain.labels import Labels
from rag_ingest_dagster.domain.links import web_address
from rag_ingest_dagster.domain.partial import merged_content, sources
from rag_ingest_dagster.domain.records import changed, made
from rag_ingest_dagster.domain.text import Extraction
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.text.embedded import without_base64
from rag_ingest_dagster.text.entities import Finder, names_in, subjects_of, untitled
from rag_ingest_dagster.text.links import links_in
from rag_ingest_dagster.text.markdown import parse_markdown
from rag_ingest_dagster.text.topics import topics_of


def _for_the_graph(
    key: DocumentKey, text: Extraction, title: str | None, url: str | None, finder: Finder | None
) -> dict[str, Any]:
    names = names_in(text.blocks, finder)
    subjects = subjects_of(title, names, finder) if title or key.kind == "message" else untitled(text, names, finder)
    links = links_in(text, None if key.kind == "message" else key.source_id, url)
    return {"names": names, "subjects": subjects, "links": links, "address": url and web_address(url)}


def _document(
    version: Version,
    labels: Labels,
    tags: tuple[str, ...],
    text: Extraction,
    settings: Settings,
    finder: Finder | None,
    **more: Any,
) -> Document:
    blocks = text.blocks
    if labels.visibility != CONFIDENTIAL:
        more |= _for_the_graph(version.key, text, more["title"], more.get("url"), finder)
    if labels.first_at is not None and labels.first_at >= version.shown_at:
        # It would change no row, and yet have a file that was only touched written again.
        labels = changed(labels, first_at=None)
    document = made(
        Document,
        key=version.key,
        digest=version.digest,
        receipt=version.receipt,
        created_at=version.shown_at,
        **vars(labels),
        tags=tags,
        topics=tuple(topics_of(tags, blocks, settings.max_tags)),
        **more,
    )
    return document if blocks else changed(document, content=None)


def describe_text(
    version: Version, labels: Labels, content: Content, settings: Settings, finder: Finder | None = None
) -> Document:
    if is_removed(content):
        raise TerminalError("its text was removed after RAG_KEEP_DELETED_DAYS; send it again as a new event")
    document = _document(
        version,
        labels,
        content.tags,
        # Base64 is full of what looks like names. A text that is nothing else is still a document.
        parse_markdown(without_base64(content.text).strip() or content.text.strip()[:1]),
        settings,
        finder,
        source_type=content.source_type,
        content=sha256(content.text),
        title=content.title,
        url=content.url,
        attachments=content.attachments,
    )
    return changed(document, tags=tuple(dict.fromkeys(filter(None, [*content.tags, content.kind_tag]))))


def describe_mapped(
    stack: Sequence[Version],
    labels: Labels,
    said: Mapping[str, Content],
    settings: Settings,
    finder: Finder | None = None,
) -> Document:
    """`stack` is the serving version and those that show through it; `said` is their content, by digest."""
    content = merged_content(stack, said)
    document = describe_text(stack[0], labels, content, settings, finder)
    if not document.content and content.title:
        document = describe_text(stack[0], labels, changed(content, text=content.title), settings, finder)
        return changed(document, title_only=True)
    origin = sources(stack).get("text")
    return changed(document, text_at=(origin.receipt, origin.mapping or 0) if origin else None)


def describe_file(
    version: Version,
    labels: Labels,
    content: str | None,
    text: Extraction | None,
    settings: Settings,
    finder: Finder | None = None,
) -> Document:
    assert version.media
    return _document(
        version,
        labels,
        version.tags,
        text or Extraction(()),
        settings,
        finder,
        source_type="media",
        content=content,
        title=cut_citation(version.title or (text and text.title) or version.media.name),
        media=changed(version.media, size=None),
    )
