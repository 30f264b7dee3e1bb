"""The words for what is still to do."""

from enum import StrEnum

from rag_ingest_dagster.domain.clock import HOUR
from rag_ingest_dagster.domain.events import Lane

# Work has a target: one of these, or a generation's name.
HINT = "hint"
WITHDRAW = "withdraw"
FOLD = "fold"
GRAPH = "graph"

_LONG_TEXT_BYTES = 16 * 1024
LARGE_FILE_BYTES = 512 * 1024

BACK_OFF_SECONDS = [0, 2, 5, 10, 20, 30]
"""The pause after each failure in a row. Work is often left once for a good reason, and then goes on at once."""


def back_off(failures: int) -> int:
    return BACK_OFF_SECONDS[min(failures, len(BACK_OFF_SECONDS)) - 1] if failures else 0


class Queue(StrEnum):
    """Each is worked by itself, so that slow work never stands in front of quick work. The most urgent comes first."""

    REMOVALS = "removals"
    CHAT = "chat"
    DOCS = "docs"
    FILES = "files"
    RECOVERY = "recovery"
    LARGE_FILES = "large-files"
    HISTORY = "history"
    VOICE_NOTES = "voice-notes"
    RECORDINGS = "recordings"


RECORDING_QUEUES = (Queue.VOICE_NOTES, Queue.RECORDINGS)


def queue_for(lane: Lane, size: int, age: int) -> Queue:
    if lane == "media":
        return Queue.LARGE_FILES if size >= LARGE_FILE_BYTES else Queue.FILES
    if age > HOUR:
        return Queue.HISTORY
    return Queue.DOCS if size > _LONG_TEXT_BYTES else Queue.CHAT
