"""A recording that is all that its message says stands in that message's place in the conversation."""

from collections.abc import Callable

from rag_ingest_dagster.domain.events import Content
from rag_ingest_dagster.domain.fold import History, as_stated
from rag_ingest_dagster.domain.labels import VOICE_NOTE_OF, Labels
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.versions import Version


def in_its_conversation(labels: Labels, file_id: str, history: History, said: Callable[[Version], Content]) -> Labels:
    """It stays a file of its own, so whatever takes the file away takes the words too."""
    messages = [as_stated(each) for each in (*history.parents.values(), *history.naming)]
    here = [
        (each.serving, each.labels) for each in messages if each.serving and each.labels.channel_id == labels.channel_id
    ]
    for version, place in sorted(here, key=lambda each: each[0].order):
        content, name = said(version), version.key.source_id
        if not content.text.strip() and content.attachments == (file_id,):
            thread_id = None if place.thread_id == name else place.thread_id
            metadata = (labels.metadata or {}) | {VOICE_NOTE_OF: name}
            return changed(labels, thread_id=thread_id, reply_to=place.reply_to, metadata=metadata)
    return labels
