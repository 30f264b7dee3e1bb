"""One statement about a document, without its text."""

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, Self, TypedDict, cast

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.labels import Provenance
from rag_ingest_dagster.domain.media import MediaRef, object_id
from rag_ingest_dagster.domain.records import defaults_of, made
from rag_ingest_dagster.domain.visibility import PUBLIC

Effect = Literal["create", "update", "delete"]
Via = Literal["event", "scan", "attachment"]


class Sender(TypedDict):
    """A team's token, as it was when it posted an event that is of no built-in type."""

    team_id: str
    visibilities: list[str]
    closed_channels: list[str]
    """The event's channel, if that was private and the token did not reach it."""
    checked_by: str | None
    """The fingerprint of the rule that the event was checked with, if it had one."""
    actor: NotRequired[str]
    """For the access log, of an event about a channel."""


class Stored:
    """A dataclass that the ledger keeps as JSON. Defaults are left out, which halves a row."""

    key: DocumentKey
    media: MediaRef | None

    def to_json(self) -> dict[str, Any]:
        default = defaults_of(cast(type, type(self))).get
        values = {name: value for name, value in vars(self).items() if value is not None and value != default(name)}
        values["key"] = [self.key.team_id, self.key.kind, self.key.source_id]
        if self.media:
            values["media"] = vars(self.media)
        return values

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        read: dict[str, Any] = {name: tuple(value) if type(value) is list else value for name, value in values.items()}
        read["key"] = DocumentKey(*values["key"])
        if "media" in values:
            read["media"] = MediaRef(**values["media"])
        return made(cls, **read)


@dataclass(frozen=True, kw_only=True)
class Version(Provenance, Stored):
    """A label is None where the event does not name it."""

    key: DocumentKey
    digest: str
    receipt: int
    event_type: str
    effect: Effect
    occurred_at: int
    arrived_at: int
    position: int
    via: Via = "event"
    visibility: str | None = None
    indexed: bool | None = None
    lists_attachments: bool = False
    named_files: tuple[str, ...] = ()
    """The ids of the files that it attaches with no storage key. They follow its channel, but not its labels."""
    media: MediaRef | None = None
    title: str | None = None
    tags: tuple[str, ...] = ()
    etag: str | None = None
    """Of the object, as a scan saw it."""
    notified: bool | None = None
    """It was found through a bucket's notification."""
    copy_of: str | None = None
    """The checksum of the user's file, where that object is a copy of it that we made."""
    parent: str | None = None
    """The id of the message that has this file attached."""
    dated: int | None = None
    """The time to show for it, where that is not the time that orders it."""
    refusal: str | None = None
    """Why this version may not read the object that it names."""
    untimed: bool | None = None
    """Its time is only that of its arrival, which a whole file shares, so its place alone breaks a tie."""
    ahead: int | None = None
    """By how much its event was dated after its arrival."""
    only_labels: bool | None = None
    """It narrows the version before it, and has no content."""
    mapping: int | None = None
    """The edition of the mappings that made it of a user's own event."""
    partial: bool | None = None
    says: tuple[str, ...] = ()
    """Which of the title, text, tags and URL a partial version has."""
    awaits_creation: bool | None = None
    """It only changes a mapped document, whose labels may be in an event that it has overtaken."""
    sender: Sender | None = None
    """Set where the API checked the event by another rule than made this version, or by none."""

    @property
    def order(self) -> tuple[int, bool, int, int, int]:
        wins_ties = self.effect == "delete" and not self.untimed
        return self.occurred_at, wins_ties, self.arrived_at, self.position, self.receipt

    @property
    def takes_away(self) -> bool:
        return self.effect == "delete" or self.indexed is False or self.visibility not in (None, PUBLIC)

    @property
    def may_restrict(self) -> bool:
        """A claim may, since documents on one object bound each other's labels."""
        return self.takes_away or self.claims

    @property
    def shown_at(self) -> int:
        return self.occurred_at if self.dated is None else self.dated

    @property
    def object_id(self) -> str | None:
        return object_id(self.media.disk, self.media.key) if self.media and not self.refusal else None

    @property
    def claims(self) -> bool:
        return self.via != "scan" and self.object_id is not None
