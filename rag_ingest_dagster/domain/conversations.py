"""Where a message stands among others. Each name is a function of that message alone, so no order of events matters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.ids import DocumentKey, Kind, sha256
from rag_ingest_dagster.domain.labels import Provenance
from rag_ingest_dagster.domain.visibility import PUBLIC

SYSTEM = "system"
"""The `author_kind` of notices such as "Ada joined", which are no part of any talk."""

_NAME_DIGITS = 24
_TURN_CHARACTERS = 64
# Makes every time from the year 1 on positive, so that its digits sort as it does.
_TIME_SHIFT = 10**17


@dataclass(slots=True)
class Line:
    """A message as a conversation needs it. It is far cheaper to make than a chunk, and a search makes hundreds."""

    source_id: str
    text: str
    """Its first passage."""
    sent_at: int
    author: str | None = None
    author_name: str | None = None
    thread_id: str | None = None
    reply_to: str | None = None
    channel_id: str | None = None
    visibility: str = PUBLIC
    vector: Any = field(default=None, repr=False, compare=False)
    voice_note_of: str | None = None
    """Of a recording: the message whose place it takes."""
    chunk: Callable[[], IngestChunk] = field(kw_only=True, repr=False, compare=False)

    @property
    def place(self) -> tuple[Kind, str, int]:
        return "media" if self.voice_note_of else "message", self.source_id, 0

    @property
    def turn(self) -> str:
        return turn(self.sent_at, self.source_id)


@dataclass
class Around:
    """The messages that stand around one. Each list has the nearest first."""

    own: Line
    before: list[Line] = field(default_factory=list)
    after: list[Line] = field(default_factory=list)
    """In its own thread or channel."""
    thread: list[Line] = field(default_factory=list)
    """The first of the thread that it opens."""
    replies: list[Line] = field(default_factory=list)
    opener: list[Line] = field(default_factory=list)
    """The message that opens its thread, if there is one."""
    answered: list[Line] = field(default_factory=list)
    """The message that it replies to, if there is one."""


class Size(NamedTuple):
    """How many messages are read before one, and in each list after it."""

    back: int
    ahead: int

    def of(self, name_of_list: str) -> int:
        return self.back if name_of_list == "before" else self.ahead

    def covers(self, other: "Size") -> bool:
        return self.back >= other.back and self.ahead >= other.ahead


def author_of(message: Provenance) -> str | None:
    return message.user_id or message.agent_id or message.author_name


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
