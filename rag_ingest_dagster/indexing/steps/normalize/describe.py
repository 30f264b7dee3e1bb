"""Builds a document's state from its serving version, its labels and its text. Touches no store."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.chunks import cut_citation
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import Content
from rag_ingest_dagster.domain.expiry import is_removed
from rag_ingest_dagster.domain.ids import sha256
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


class Describer(NamedTuple):
    version: Version
    labels: Labels
    settings: Settings
    finder: Finder | None = None

    def _for_the_graph(self, text: Extraction, title: str | None, url: str | None) -> dict[str, Any]:
        key, finder = self.version.key, self.finder
        names, is_message = names_in(text.blocks, finder), key.kind == "message"
        subjects = subjects_of(title, names, finder) if title or is_message else untitled(text, names, finder)
        links = links_in(text, None if is_message else key.source_id, url)
        return {"names": names, "subjects": subjects, "links": links, "address": url and web_address(url)}

    def _document(self, tags: tuple[str, ...], text: Extraction, **more: Any) -> Document:
        version, labels, blocks = self.version, self.labels, text.blocks
        if labels.visibility != CONFIDENTIAL:
            more |= self._for_the_graph(text, more["title"], more.get("url"))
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
            topics=tuple(topics_of(tags, blocks, self.settings.max_tags)),
            **more,
        )
        return document if blocks else changed(document, content=None)

    def of_text(self, content: Content) -> Document:
        if is_removed(content):
            raise TerminalError("its text was removed after RAG_KEEP_DELETED_DAYS; send it again as a new event")
        document = self._document(
            content.tags,
            # Base64 is full of what looks like names. A text that is nothing else is still a document.
            parse_markdown(without_base64(content.text).strip() or content.text.strip()[:1]),
            source_type=content.source_type,
            content=sha256(content.text),
            title=content.title,
            url=content.url,
            attachments=content.attachments,
        )
        return changed(document, tags=tuple(dict.fromkeys(filter(None, [*content.tags, content.kind_tag]))))

    def of_layers(self, stack: Sequence[Version], said: Mapping[str, Content]) -> Document:
        """`stack` is the serving version and those that show through it; `said` is their content, by digest."""
        content = merged_content(stack, said)
        document = self.of_text(content)
        if not document.content and content.title:
            document = self.of_text(changed(content, text=content.title))
            return changed(document, title_only=True)
        origin = sources(stack).get("text")
        return changed(document, text_at=(origin.receipt, origin.mapping or 0) if origin else None)

    def of_file(self, content: str | None, text: Extraction | None) -> Document:
        version = self.version
        assert version.media
        return self._document(
            version.tags,
            text or Extraction(()),
            source_type="media",
            content=content,
            title=cut_citation(version.title or (text and text.title) or version.media.name),
            media=changed(version.media, size=None),
        )
