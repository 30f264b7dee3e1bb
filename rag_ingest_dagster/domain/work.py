"""The words for what is still to do."""

from enum import StrEnum

from rag_ingest_dagster.domain.clock import HOUR
from rag_ingest_dagster.domain.events import Lane

# Work has a target: one of these, or a generation's name.
HINT = "hint"
FOLD = "fold"
GRAPH = "graph"

_LONG_TEXT_BYTES = 16 * 1024
LARGE_FILE_BYTES = 512 * 1024


class Queue(StrEnum):
    """Each has one live run at a time, so that slow work never stands in front of quick work."""

    CHAT = "chat"
    DOCS = "docs"
    HISTORY = "history"
    FILES = "files"
    LARGE_FILES = "large-files"

    @property
    def lane(self) -> Lane:
        return "media" if self in (Queue.FILES, Queue.LARGE_FILES) else "events"


def queue_for(lane: Lane, size: int, age: int) -> Queue:
    if lane == "media":
        return Queue.LARGE_FILES if size >= LARGE_FILE_BYTES else Queue.FILES
    if age > HOUR:
        return Queue.HISTORY
    return Queue.DOCS if size > _LONG_TEXT_BYTES else Queue.CHAT
