"""The events that we originate. They go through the lake like any other, so that the lake alone restores everything."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rag_ingest_dagster.domain.chunks import cut_citation
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import OWN_ORIGIN, Disposition, Event, RawEvent, Upload
from rag_ingest_dagster.domain.ids import DEFAULT_TEAM, DocumentKey
from rag_ingest_dagster.domain.media import MediaRef, collection_of, object_id, scanned_key
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.domain.versions import Effect
from rag_ingest_dagster.sources.envelope import Envelope
from rag_ingest_dagster.sources.event_types import Interpreter, stating, version_of
from rag_ingest_dagster.sources.fields import Fields

SEEN = "ingest.object.seen"
GONE = "ingest.object.gone"
_NARROWED = "ingest.document.narrowed"


@dataclass(frozen=True)
class OwnEvent:
    """Not yet stamped, unless it has a `time`: capture puts it after the newest version of its document."""

    type: str
    payload: dict[str, Any]
    key: DocumentKey | None = None
    object_id: str | None = None
    time: int | None = None
    follows: str | None = None

    def stamped(self, time: int, arrived_at: int, position: int) -> RawEvent:
        body = {"event_type": self.type, "micros": time, "follows": self.follows, "payload": self.payload}
        return RawEvent(json.dumps(body).encode(), OWN_ORIGIN, position, arrived_at)


def object_seen(disk: str, key: str, etag: str, size: int, visibility: str | None) -> OwnEvent:
    payload = {"disk": disk, "key": key, "etag": etag, "size": size, "visibility": visibility}
    return OwnEvent(SEEN, payload, scanned_key(key), object_id(disk, key))


def as_copy(seen: OwnEvent, checksum: str) -> OwnEvent:
    """Says that we put the object there, and that its original is elsewhere."""
    return replace(seen, payload=seen.payload | {"copy_of": checksum})


def object_gone(disk: str, key: str) -> OwnEvent:
    return OwnEvent(GONE, {"disk": disk, "key": key}, scanned_key(key), object_id(disk, key))


def media_named(ref: MediaRef, **labels: Any) -> OwnEvent:
    """`labels` are further payload fields: visibility, indexed, title, tags, authors, channel_id, project_id."""
    key = DocumentKey(str(ref.tenant_ref or DEFAULT_TEAM), "media", str(ref.id))
    # Applications have UUIDs for ids and paths for keys.
    fields = {name: None if value is None else str(value) for name, value in vars(ref).items()}
    if storable(key.team_id + key.source_id) != key.team_id + key.source_id:
        raise TerminalError("the file's id or team holds a NUL or half of a surrogate pair")
    payload = {**labels, **fields, "team_id": key.team_id}
    return OwnEvent("ingest.media.named", payload, key, object_id(str(ref.disk), str(ref.key)))


def upload_resolved(upload: Upload, ref: object) -> OwnEvent | None:
    """`ref` is whatever a resolver gave, in a run or in an application's own process."""
    if ref is None:
        return None
    if not isinstance(ref, MediaRef):
        raise TerminalError(f"the resolver must return a MediaRef or None, not {type(ref).__name__}")
    if upload.team_id and ref.tenant_ref and str(ref.tenant_ref) != upload.team_id:
        raise TerminalError("the event and its file name different teams")
    return media_named(replace(ref, tenant_ref=ref.tenant_ref or upload.team_id), **upload.labels)


def sighting(event: Event) -> tuple[str, str, str | None] | None:
    """The disk, key and etag that a finding tells of, even one that is a dead letter for its name."""
    if event.raw.origin != OWN_ORIGIN or event.event_type not in (SEEN, GONE):
        return None
    payload = json.loads(event.raw.body)["payload"]
    return payload["disk"], payload["key"], payload.get("etag")


def document_deleted(key: DocumentKey) -> OwnEvent:
    return OwnEvent("ingest.document.deleted", {"team_id": key.team_id, "kind": key.kind, "id": key.source_id}, key)


def document_narrowed(key: DocumentKey, **labels: Any) -> OwnEvent:
    """`labels` are `visibility` and `indexed`. Its text stays as it is."""
    return OwnEvent(_NARROWED, document_deleted(key).payload | labels, key)


def hint_followed(digest: str, verdict: Disposition, reason: str | None) -> OwnEvent:
    return OwnEvent("ingest.hint.followed", {"verdict": verdict, "reason": reason}, follows=digest)


def _finding(effect: Effect, event: Event, envelope: Envelope) -> Event:
    payload = envelope.payload
    key = scanned_key(payload.values["key"])
    if not payload.as_id("the team's folder", key.team_id) or not payload.as_id("the object's key", key.source_id):
        raise TerminalError("an object's team folder or name is blank")
    ref = MediaRef(
        key.source_id,
        payload.values["disk"],
        payload.values["key"],
        content_type=None,
        collection=collection_of(key.source_id),
        tenant_ref=key.team_id,
        size=payload.size("size"),
    )
    details = {"media": ref, "etag": payload.text("etag"), "visibility": envelope.visibility()}
    details["copy_of"] = payload.text("copy_of")
    notified = True if event.follows else None
    return stating(event, version_of(event, key, effect, via="scan", notified=notified, **details))


def _named(event: Event, envelope: Envelope) -> Event:
    payload = envelope.payload
    key = DocumentKey(payload.required_id("team_id"), "media", payload.required_id("id"))
    ref = MediaRef(
        key.source_id,
        payload.required_id("disk"),
        payload.text("key") or "",
        payload.id("content_type"),
        payload.id("owner_type"),
        payload.id("owner_id"),
        payload.id("collection"),
        key.team_id,
        payload.size("size"),
    )
    details = {"media": ref, "title": cut_citation(payload.text("title")), "tags": payload.tags()}
    return stating(event, version_of(event, key, "create", **envelope.labels(), **details))


def _document(payload: Fields) -> DocumentKey:
    return DocumentKey(payload.required_id("team_id"), payload.values["kind"], payload.required_id("id"))


def _deleted(event: Event, envelope: Envelope) -> Event:
    return stating(event, version_of(event, _document(envelope.payload), "delete"))


def _narrowed(event: Event, envelope: Envelope) -> Event:
    labels = {"visibility": envelope.visibility(), "indexed": envelope.payload.flag("indexed")}
    return stating(event, version_of(event, _document(envelope.payload), "update", only_labels=True, **labels))


def _followed(event: Event, envelope: Envelope) -> Event:
    payload = envelope.payload
    verdict = Disposition(payload.values["verdict"])
    return replace(event, disposition=Disposition.FOLLOWED, verdict=verdict, reason=payload.text("reason"))


def read_own(event: Event, envelope: Envelope) -> Event:
    values = envelope.top.values
    # Earlier releases put an event of ours after one that was dated ahead.
    time = min(values["micros"], event.raw.receipt or values["micros"])
    interpret = OWN_TYPES[str(event.event_type)]
    return interpret(replace(event, occurred_at=time, timed=True, follows=values["follows"]), envelope)


OWN_TYPES: dict[str, Interpreter] = {
    SEEN: partial(_finding, "create"),
    GONE: partial(_finding, "delete"),
    "ingest.media.named": _named,
    "ingest.document.deleted": _deleted,
    _NARROWED: _narrowed,
    "ingest.hint.followed": _followed,
}
