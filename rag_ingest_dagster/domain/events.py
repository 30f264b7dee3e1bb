"""Events: as they arrived, and as they are understood."""

import uuid
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, get_args

from rag_ingest_dagster.domain.channels import ChannelChange, ChannelEffect
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.ids import DocumentKey, sha256
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.users import UserChange
from rag_ingest_dagster.domain.versions import Version

Lane = Literal["events", "media"]
LANES: tuple[Lane, ...] = get_args(Lane)

OWN_ORIGIN = "own"
"""The origin of what we originate ourselves. No event from elsewhere can be of our own types."""
IMPORT_ORIGIN, CONNECTION_ORIGIN = "import", "connection"

_CHANNEL_EFFECTS: dict[str, ChannelEffect] = {
    "channel.created": "create",
    "channel.updated": "update",
    "channel.deleted": "delete",
    "channel.member.added": "join",
    "channel.member.removed": "leave",
}
CHANNEL_EFFECTS = {prefix + name: effect for name, effect in _CHANNEL_EFFECTS.items() for prefix in ("", "chat.")}
USER_EVENT_TYPES = ("user.updated", "chat.user.updated")


@dataclass(frozen=True)
class RawEvent:
    body: bytes
    origin: str
    position: int
    """Its stream sequence, or its line in a file."""
    arrived_at: int
    """The stream's timestamp, else the capture time."""
    subject: str | None = None
    receipt: int = 0
    """Its capture time, made unique. Given at capture, and the event's id from then on."""
    admitted: bool = False
    """Whether it was within the limits at its capture. Then no lower limit may refuse it later."""
    refusals: str | None = None
    """JSON: why a document may not have the object that it claims. That depends on what was captured before, so it is
    decided once and kept with the event."""
    place: str | None = None
    """Names its place in its source. Only that tells a second event with no id and no time from a repeat of the first.
    None for our own events, and for those captured in format 1."""
    digest: str | None = None
    """Given once an erased user has been taken out of the body, so that it stays the event that it was."""


def sent_once(body: bytes, origin: str, position: int = 0) -> RawEvent:
    """An event from a source that never delivers one again, such as a request."""
    return RawEvent(body, origin, position, now(), place=uuid.uuid4().hex)


def placed_digest(content_digest: str, place: str) -> str:
    return f"{content_digest}-{sha256(place)[:16]}"


def content_digest(digest: str) -> str:
    """Equal for two events that say the same, wherever each stood."""
    return digest.partition("-")[0]


class Disposition(StrEnum):
    VERSION = "version"
    DUPLICATE = "duplicate"
    IGNORED = "ignored"
    DEAD_LETTER = "dead-letter"
    WAITING = "waiting"
    """A hint that nobody has followed yet."""
    FOLLOWED = "followed"


@dataclass(frozen=True)
class Content:
    """What a message or doc event says, beside the labels in its version."""

    text: str
    source_type: str
    kind_tag: str | None
    """Its chunks have this beside `tags`, but it is no topic."""
    title: str | None = None
    url: str | None = None
    tags: tuple[str, ...] = ()
    attachments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Upload:
    """A hint: an `upload.complete` payload, which only a resolver can turn into a document."""

    payload: dict[str, object]
    team_id: str | None
    labels: dict[str, Any]
    """Visibility, author and the like, as the event names them."""


@dataclass(frozen=True)
class Notification:
    """A hint: these keys, each with its bucket's name, may have changed."""

    objects: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Event:
    raw: RawEvent
    digest: str
    """Equal for two events of which one is a repeat of the other."""
    disposition: Disposition
    occurred_at: int
    timed: bool = False
    """Whether the event counts at its own time, and so would be just as old if it were sent again."""
    ahead: int | None = None
    """By how much it was dated after its arrival."""
    event_type: str | None = None
    event_id: str | None = None
    team_id: str | None = None
    user_id: str | None = None
    people: tuple[str, ...] = ()
    """Every user that it names: its author, whoever acted, and the members that it is about."""
    channel_id: str | None = None
    key: DocumentKey | None = None
    reason: str | None = None
    versions: tuple[Version, ...] = ()
    """Its own document's, then one for each file attached by storage key."""
    content: Content | None = field(default=None, repr=False)
    change: ChannelChange | None = None
    """What it says of a channel."""
    inherited: ChannelChange | None = None
    """That its channel was private when it was erased."""
    user_change: UserChange | None = field(default=None, repr=False)
    hint: Upload | Notification | None = None
    repeats_dead_letter: bool = False
    follows: str | None = None
    """The digest of the hint that this event of ours answers."""
    verdict: Disposition | None = None
    """What became of that hint."""

    @property
    def takes_away(self) -> bool:
        """Whether it is a removal: it deletes, narrows a label, closes a channel, or restricts a user."""
        change = self.change or self.user_change
        return change.takes_away if change else any(each.takes_away for each in self.versions[:1])

    def without_body(self) -> "Event":
        return changed(self, raw=changed(self.raw, body=b""))

    @property
    def lane(self) -> Lane:
        return "media" if self.hint or self.follows or (self.key and self.key.kind == "media") else "events"
