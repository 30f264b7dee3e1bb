"""One statement about a document, without its text."""

from dataclasses import dataclass
from typing import Any, Literal

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.media import MediaRef, object_id

Effect = Literal["create", "update", "delete"]
Via = Literal["event", "scan", "attachment"]


@dataclass(frozen=True, kw_only=True)
class Version:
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
    channel_id: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    lists_attachments: bool = False
    media: MediaRef | None = None
    title: str | None = None
    tags: tuple[str, ...] = ()
    etag: str | None = None
    """Of the object, as a scan saw it."""
    parent: str | None = None
    """The id of the message that has this file attached."""
    dated: int | None = None
    """The time to show for it, where that is not the time that orders it."""
    refusal: str | None = None
    """Why this version may not read the object that it names."""

    @property
    def order(self) -> tuple[int, bool, int, int, int]:
        return self.occurred_at, self.effect == "delete", self.arrived_at, self.position, self.receipt

    @property
    def object_id(self) -> str | None:
        return object_id(self.media.disk, self.media.key) if self.media and not self.refusal else None

    @property
    def claims(self) -> bool:
        return self.via != "scan" and self.object_id is not None

    def to_json(self) -> dict[str, Any]:
        return record_to_json(self)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Version":
        return cls(**record_from_json(values))


def record_to_json(record: Any) -> dict[str, Any]:
    """For a dataclass with a `key` and a `media` field. Unset values are left out, which halves a row."""
    values = {name: value for name, value in vars(record).items() if value is not None and value != ()}
    values["key"] = [record.key.team_id, record.key.kind, record.key.source_id]
    if record.media:
        values["media"] = vars(record.media)
    return values


def record_from_json(values: dict[str, Any]) -> dict[str, Any]:
    restored: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
    }
    restored["key"] = DocumentKey(*values["key"])
    if "media" in values:
        restored["media"] = MediaRef(**values["media"])
    return restored
