"""Where a message stands among others. Each name is a function of that message alone, so no order of events matters."""

from rag_ingest_dagster.domain.ids import DocumentKey, sha256
from rag_ingest_dagster.domain.labels import Provenance

SYSTEM = "system"
"""The `author_kind` of notices such as "Ada joined", which are no part of any talk."""

_NAME_DIGITS = 24
_TURN_CHARACTERS = 64
# Makes every time from the year 1 on positive, so that its digits sort as it does.
_TIME_SHIFT = 10**17


def _name(team_id: str, kind: str, name: str) -> str:
    # No id holds a NUL.
    return sha256(f"{team_id}\0{kind}\0{name}")[:_NAME_DIGITS]


def thread_name(team_id: str, thread_id: str) -> str:
    return _name(team_id, "thread", thread_id)


def conversation_name(key: DocumentKey, message: Provenance) -> str:
    """Its thread, else its channel. The message that opens a thread stands in the channel."""
    if message.thread_id and message.thread_id != key.source_id:
        return thread_name(key.team_id, message.thread_id)
    return _name(key.team_id, "channel", message.channel_id or "")


def message_name(team_id: str, source_id: str) -> str:
    """By which its replies are found."""
    return _name(team_id, "message", source_id)


def turn(sent_at: int, source_id: str) -> str:
    """Sorts by time. Within one tick of a coarse clock it sorts by id, with 9 before 10."""
    return f"{sent_at + _TIME_SHIFT:018d}{len(source_id):04d}{source_id[:_TURN_CHARACTERS]}"
