"""What each type of event means. A new type is one function and one entry in `EVENT_TYPES`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import unquote_plus

from rag_ingest_dagster.domain.chunks import cut_citation
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import (
    CONNECTION_ORIGIN,
    IMPORT_ORIGIN,
    Content,
    Disposition,
    Event,
    Notification,
    Upload,
)
from rag_ingest_dagster.domain.ids import DocumentKey, Kind
from rag_ingest_dagster.domain.labels import AUTHOR
from rag_ingest_dagster.domain.media import DEFAULT_DISK, MediaRef, collection_of, scanned_key
from rag_ingest_dagster.domain.records import changed, made
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.domain.versions import Effect, Version
from rag_ingest_dagster.sources.channel_events import CHANNEL_TYPES
from rag_ingest_dagster.sources.envelope import Envelope
from rag_ingest_dagster.sources.fields import Fields, if_readable
from rag_ingest_dagster.sources.user_events import USER_TYPES

Interpreter = Callable[[Event, Envelope], Event]

NOTIFICATION = "bucket.notification"
ID_FIELDS: dict[str, tuple[Kind, str]] = {
    "message": ("message", "message_id"),
    "doc": ("doc", "doc_id"),
    "file": ("media", "file_id"),
}
_MAX_KEY_CHARACTERS = 4096


def version_of(event: Event, key: DocumentKey, effect: Effect, **details: Any) -> Version:
    return made(
        Version,
        key=key,
        digest=event.digest,
        receipt=event.raw.receipt,
        event_type=event.event_type or "",
        effect=effect,
        occurred_at=event.occurred_at,
        arrived_at=event.raw.arrived_at,
        position=event.raw.position,
        untimed=True if event.raw.place and not event.timed else None,
        ahead=event.ahead,
        **details,
    )


def stating(event: Event, *versions: Version, content: Content | None = None) -> Event:
    key = versions[0].key
    return changed(
        event, disposition=Disposition.VERSION, team_id=key.team_id, key=key, versions=versions, content=content
    )


def _noting(event: Event, envelope: Envelope) -> Event:
    notes = envelope.details.notes
    return changed(event, reason=f"left out: {'; '.join(notes)}") if notes else event


def _key(envelope: Envelope, family: str) -> DocumentKey:
    kind, field = ID_FIELDS[family]
    if not (team_id := envelope.team_id()):
        raise TerminalError("missing team_id")
    return DocumentKey(team_id, kind, envelope.payload.required_id(field))


def _storage_key(fields: Fields, name: str) -> str | None:
    key = fields.text(name)
    if key and len(key) > _MAX_KEY_CHARACTERS:
        raise TerminalError(f"{name} is over the limit of {_MAX_KEY_CHARACTERS} characters")
    return key


def _media(fields: Fields, key: DocumentKey, storage_key: str) -> dict[str, Any]:
    scanned = scanned_key(storage_key)
    folder = collection_of(scanned.source_id) if scanned.team_id == key.team_id else None
    return {
        "title": cut_citation(fields.text("title") or fields.text("name") or fields.text("filename")),
        "tags": fields.tags(),
        "media": MediaRef(
            id=key.source_id,
            disk=fields.id("disk") or DEFAULT_DISK,
            key=storage_key,
            content_type=fields.id("mime", "content_type", "mime_type"),
            owner_type=fields.id("owner_type"),
            owner_id=fields.id("owner_id"),
            collection=fields.id("collection") or fields.as_id("collection", folder),
            tenant_ref=key.team_id,
            size=fields.size("size"),
        ),
    }


def _attachments(payload: Fields, team_id: str) -> Iterator[tuple[str, Fields, str | None]]:
    """Each one's id, its fields, and its storage key if it has one."""
    for entry in payload.items("attachments"):
        fields = Fields(entry if isinstance(entry, dict) else {}, payload.limits)
        storage_key = _storage_key(fields, "storage_key")
        # A bare string may be a file's id, or a link or caption of any length, which is no reason to lose the message.
        if isinstance(entry, str | int) and len(str(entry).encode(errors="replace")) <= payload.limits.id_bytes:
            name = fields.as_id("each of attachments", entry)
        else:
            name = fields.id("file_id", "id")
        if storage_key and not name:
            name = fields.as_id("storage_key", storage_key.removeprefix(f"{team_id}/"))
        if name:
            yield name, fields, storage_key


def content_of(key: DocumentKey, payload: Fields) -> Content:
    """Of a message or a doc."""
    text = payload.text("text") or payload.text("text_plain") or payload.text("text_summary") or ""
    if key.kind == "message":
        names = dict.fromkeys(name for name, _, _ in _attachments(payload, key.team_id))
        # Producers used this name for anything before it had a meaning, so a value that is no text loses no event.
        link = payload.text("url") if isinstance(payload.values.get("url"), str) else None
        return Content(text, "message", "chat", None, cut_citation(link), payload.tags(), tuple(names))
    doc_type, title, url = payload.id("doc_type"), payload.text("title"), payload.text("url")
    return Content(text, doc_type or "doc", doc_type, cut_citation(title), cut_citation(url), payload.tags())


def _dated(event: Event, fields: Fields) -> dict[str, Any]:
    """An import or a connection may order a version by a time at which nothing was written, such as a reaction's."""
    return {"dated": fields.values.get("shown_at")} if event.raw.origin in (IMPORT_ORIGIN, CONNECTION_ORIGIN) else {}


def _message(effect: Effect, event: Event, envelope: Envelope) -> Event:
    key, payload = _key(envelope, "message"), envelope.payload
    listed = payload.values.get("attachments") is not None
    attachments = list(_attachments(payload, key.team_id)) if listed else []
    named = tuple(name for name, _, storage_key in attachments if not storage_key)
    labels = envelope.labels() | _dated(event, payload)
    message = version_of(event, key, effect, lists_attachments=listed, named_files=named, **labels)
    files: dict[DocumentKey, Version] = {}
    for name, fields, storage_key in attachments:
        if storage_key:
            file = DocumentKey(key.team_id, "media", name)
            author = {label: getattr(message, label) for label in AUTHOR}
            details = _media(fields, file, storage_key) | _dated(event, fields)
            files[file] = version_of(event, file, "create", via="attachment", parent=key.id, **author, **details)
    return stating(_noting(event, envelope), message, *files.values(), content=content_of(key, payload))


def _doc(event: Event, envelope: Envelope) -> Event:
    key = _key(envelope, "doc")
    content = content_of(key, envelope.payload)
    return stating(_noting(event, envelope), version_of(event, key, "create", **envelope.labels()), content=content)


def _deleted(family: str, event: Event, envelope: Envelope) -> Event:
    key = _key(envelope, family)
    # A flaw in a field that a delete does not need must not leave the text answering.
    labels = if_readable(envelope.labels) or {}
    return stating(event, version_of(event, key, "delete", **labels))


def _file_uploaded(event: Event, envelope: Envelope) -> Event:
    key = _key(envelope, "file")
    if not (storage_key := _storage_key(envelope.payload, "storage_key")):
        raise TerminalError("missing storage_key")
    details = _media(envelope.payload, key, storage_key)
    return stating(_noting(event, envelope), version_of(event, key, "create", **envelope.labels(), **details))


def upload_of(envelope: Envelope) -> Upload:
    """Reads an `upload.complete` payload, bare or in an envelope."""
    payload = envelope.payload if "payload" in envelope.top.values else envelope.top
    if not (key := _storage_key(payload, "key")):
        raise TerminalError("missing key")
    checked = {**payload.values, "id": payload.required_id("id"), "disk": payload.required_id("disk"), "key": key}
    return Upload(checked, envelope.team_id(), envelope.labels() | {"indexed": payload.flag("indexed")})


def _upload_complete(event: Event, envelope: Envelope) -> Event:
    return changed(event, disposition=Disposition.WAITING, hint=upload_of(envelope))


def _notification(event: Event, envelope: Envelope) -> Event:
    try:
        records = [record["s3"] for record in envelope.top.values["Records"]]
        objects = tuple((str(s3["bucket"]["name"]), storable(unquote_plus(s3["object"]["key"]))) for s3 in records)
    except (KeyError, TypeError, AttributeError):
        raise TerminalError("a bucket notification needs s3.bucket.name and s3.object.key in each record") from None
    return changed(event, disposition=Disposition.WAITING, hint=Notification(objects))


EVENT_TYPES: dict[str, Interpreter] = {
    "message.created": partial(_message, "create"),
    "message.updated": partial(_message, "update"),
    "message.deleted": partial(_deleted, "message"),
    "chat.message.created": partial(_message, "create"),
    "chat.message.updated": partial(_message, "update"),
    "chat.message.deleted": partial(_deleted, "message"),
    "doc.upsert": _doc,
    "doc.upserted": _doc,
    "doc.deleted": partial(_deleted, "doc"),
    "file.uploaded": _file_uploaded,
    "file.deleted": partial(_deleted, "file"),
    "upload.complete": _upload_complete,
    NOTIFICATION: _notification,
    **CHANNEL_TYPES,
    **USER_TYPES,
}
REMOVING_TYPES = {name for name in EVENT_TYPES if name.endswith(".deleted")} | {*CHANNEL_TYPES, *USER_TYPES}
"""Those that have no text, and may take some away."""
