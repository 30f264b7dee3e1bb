"""Events: as they arrived, and as they are understood."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, get_args

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.versions import Version

Lane = Literal["events", "media"]
LANES: tuple[Lane, ...] = get_args(Lane)

OWN_ORIGIN = "own"
"""The origin of what we originate ourselves. No event from elsewhere can be of our own types."""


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
    """Equal for two events that were sent the same."""
    disposition: Disposition
    occurred_at: int
    timed: bool = False
    """Whether the event gives its own time, and so would be just as old if it were sent again."""
    event_type: str | None = None
    event_id: str | None = None
    team_id: str | None = None
    user_id: str | None = None
    key: DocumentKey | None = None
    reason: str | None = None
    versions: tuple[Version, ...] = ()
    """Its own document's, then one for each file attached by storage key."""
    content: Content | None = field(default=None, repr=False)
    hint: Upload | Notification | None = None
    repeats_dead_letter: bool = False
    follows: str | None = None
    """The digest of the hint that this event of ours answers."""
    verdict: Disposition | None = None
    """What became of that hint."""

    @property
    def lane(self) -> Lane:
        return "media" if self.hint or self.follows or (self.key and self.key.kind == "media") else "events"
