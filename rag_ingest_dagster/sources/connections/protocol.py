"""What one kind of connection provides. It gives the records of an export, so both lead to the same ids and events.

A module only reads its service. It keeps no cursor, compares nothing and dates no change of access. Any call may raise:

- `RevokedError` when the service refuses the credentials;
- `UnreadableChannelError` when the account may not read that one channel;
- `TransientError` when the service is away, or its answer is partial or makes no sense.

So a listing that ends without an error is whole. No error's message holds a secret or a message's text.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.sources.exports.records import Attachment, Deletion, Entry, Message

UserFacts = Mapping[str, str | bool]
"""Fields of `user.updated`."""


class RevokedError(SetupError):
    """The service refuses the credentials, or they lack a scope. The message says which."""


class UnreadableChannelError(IngestError):
    """The account may not read this channel, or cannot see it. The message says why, and what would mend it."""


@dataclass(frozen=True)
class Link:
    """What a module's `open_chat(link) -> Chat` is given. That makes no request, and refuses a lacking `url`."""

    url: str | None
    token: str = field(repr=False)
    app_token: str | None = field(repr=False)
    wait: Callable[[float], None]
    """Call it with the seconds that a rate limit asks for, then repeat that one request. Let what it raises pass."""


@dataclass(frozen=True)
class Account:
    id: str
    """Of the workspace or the account. A connection refuses credentials that later turn out to be another's."""
    name: str


@dataclass(frozen=True, kw_only=True)
class Channel:
    id: str
    name: str | None = None
    private: bool = True
    deleted: bool = False
    """Only where the service has said so. One that merely cannot be seen is unreadable."""
    unreadable: str | None = None
    """Why its messages cannot be read, and what would mend it."""
    part_of: str | None = None
    """The channel in whose history its messages come, if it only holds those that have fewer readers."""


@dataclass(frozen=True)
class Page:
    entries: Sequence[Entry]
    """Messages as they now are, each thread's replies included. A deleted one is absent, or a `Deletion`."""
    older: str | None
    """The `page` that comes next; None after the last. It is stored, and must still work days later."""
    mark: str
    """The first page's is the next reading's `since`, once this one has ended. Nothing may fall between the two."""
    hidden_before: int = 0
    """The service withholds what was sent before this time, so the absence of such a message is no delete."""
    has_all_new: bool = False
    """It reaches back to `since`. The older pages are read only for late replies, which may wait for the next pull."""


@dataclass(frozen=True)
class Left:
    """A member has gone. They are shut out at once, and the channel is then looked at again."""

    channel_id: str
    user_id: str


@dataclass(frozen=True)
class ChannelChanged:
    """It is new, gone, renamed or closed, or has a new member. Events come late and twice, so it is looked up."""

    channel_id: str


@dataclass(frozen=True)
class ChannelDeleted:
    channel_id: str


@dataclass(frozen=True)
class FileDeleted:
    """For a service that does not say which messages had it."""

    file_id: str


@dataclass(frozen=True)
class UserChanged:
    user_id: str


@dataclass(frozen=True)
class Missed:
    """The stream has begun, or had a gap. A catch-up follows, of one channel or of all."""

    channel_id: str | None = None
    whole: bool = False
    """Old messages may have changed too, so the whole history is compared."""


News = Message | Deletion | Left | ChannelChanged | ChannelDeleted | FileDeleted | UserChanged | Missed


class Chat(Protocol):
    """Several threads use one at once."""

    @property
    def streams(self) -> bool:
        """If not, `listen` is never called, and the history is polled."""

    def check(self) -> Account:
        """Tries every credential, and raises `RevokedError` with all that is missing. It precedes any other call."""

    def users(self) -> Iterable[tuple[str, UserFacts]]: ...

    def user(self, user_id: str) -> UserFacts:
        """Empty if the service knows no such user."""

    def channels(self) -> Iterable[Channel]:
        """All that the account can see, readable or not."""

    def channel(self, channel_id: str) -> Channel: ...

    def members(self, channel_id: str) -> Collection[str]: ...

    def history(self, channel_id: str, since: str | None, page: str | None) -> Page:
        """One page, newest first, of all that was sent after the mark `since`, or ever.

        It may repeat what came before the mark. Without one it is the whole truth: what no page shows is deleted.
        """

    def download(self, file: Attachment) -> Iterator[bytes]:
        """From `file.path`, in pieces. Raises `TerminalError` if it is gone, or is not at the service's own hosts."""

    def listen(self, deliver: Callable[[Sequence[News]], None], stop: threading.Event) -> None:
        """Delivers what happens until `stop` is set, or raises when the stream breaks and is then called again.

        Deliver `Missed()` each time that the stream is up, and at least an empty list every 30 s while it is. Any
        thread may deliver. That makes no request, and returns once deletes and plain messages are captured.
        """

    def close(self) -> None: ...
