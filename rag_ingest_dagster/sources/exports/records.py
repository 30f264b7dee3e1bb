"""What an export says, whichever product wrote it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, Protocol

from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.sources.exports.archive import Archive

Progress = Callable[[int, int], None]
"""Is told how much is done, and of how much."""

NUMBER = re.compile(r"-?[0-9]{1,18}")


@dataclass(frozen=True)
class Conversation:
    id: str
    name: str | None
    private: bool
    as_of: int
    """No export says when it was made. This is the newest time in it, which orders it among others."""
    joined: Mapping[str, int] = field(default_factory=dict)
    """Each member, and the latest time at which they are known to have been one."""
    left: Mapping[str, int] = field(default_factory=dict)
    lists_everyone: bool = False
    """Whoever is not among `joined` is no member."""
    other_person: tuple[str, ...] = ()
    """The spellings of their id, where the chat's id is only theirs, and so that of anybody's chat with them."""
    doubtful: bool = False
    """The export calls it public, as it does some chats that are not."""
    made_by: int | None = None
    """The latest that the export can have been made, by its files' times."""
    shown: Sequence[int] = ()
    """When each message in the export was sent, in order. Only where a missing one is taken as deleted."""
    span: tuple[int, int] | None = None
    """The first and the last of those, without the old messages that a record of an edit is about."""


@dataclass(frozen=True)
class User:
    id: str
    facts: Mapping[str, str | bool]
    """Fields of `user.updated`."""
    as_of: int
    made_by: int | None = None
    """These two are as a conversation's."""


@dataclass(frozen=True)
class Attachment:
    id: str
    name: str
    path: str
    """In the archive, or the address that a connection downloads."""
    mime: str | None = None
    size: int | None = None
    """As a connection's service states it."""


@dataclass(frozen=True, kw_only=True)
class Message:
    id: str
    channel_id: str
    sent_at: int
    text: str
    edited_at: int | None = None
    shown_at: int | None = None
    """Where `edited_at` only orders this text among others, and may be no edit's time."""
    author_id: str | None = None
    author_name: str | None = None
    by_bot: bool = False
    thread_id: str | None = None
    reply_to: str | None = None
    url: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[Attachment] = ()
    """Those that the export holds."""
    absent_files: int = 0
    lost_a_file: bool = False
    """One of its files was deleted."""
    unread: Sequence[str] = ()
    """The kind of each of its parts that we cannot read, such as `block call`."""


@dataclass(frozen=True)
class Deletion:
    id: str
    channel_id: str
    time: int
    exact: bool = True
    """If not, it is only known to have come after all else that happened to the message."""
    missed: bool = False
    """Only concluded from its absence, so a later export can undo it."""


@dataclass(frozen=True)
class LeftOut:
    why: Literal["notices", "empty", "login_codes"]
    unread: Sequence[str] = ()


@dataclass(frozen=True)
class Unreadable:
    where: str
    reason: str


Entry = Message | Deletion | LeftOut | Unreadable


class Export(Protocol):
    """It is read through once when it is opened, so that a broken one is refused before anything is captured."""

    archive: Archive
    conversations: list[Conversation]
    users: list[User]
    size: int
    """How many entries it has."""
    notes: list[str]
    unread: Counter[str]
    """The records that we cannot read, and that are no entries, by kind."""

    def entries(self) -> Iterator[Entry]: ...


class FlawError(Exception):
    """One entry cannot be read. The message names the field, and never quotes it."""


def edit_time(sent_at: int, edited_at: int | None) -> int | None:
    """Edits are dated to the second, which may be before the message. Older Telegram dates no edit to 1970."""
    return None if edited_at is None or edited_at < sent_at - DAY else max(edited_at, sent_at + 1)


def newest(*times: int | None) -> int:
    """A time in the future is a flaw, and must not date a channel's state beyond every later change."""
    moment = now()
    return max((time for time in times if time is not None and time <= moment), default=0)


def text_in(value: object) -> str:
    """A field that should be text. Anything but a string or a number is as good as absent."""
    if isinstance(value, str):
        return value
    return str(value).removesuffix(".0") if type(value) in (int, Decimal) else ""


def number_in(value: object) -> int | None:
    return int(text) if NUMBER.fullmatch(text := text_in(value)) else None


def object_in(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def objects_in(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
