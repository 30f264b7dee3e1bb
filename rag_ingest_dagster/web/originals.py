"""A file's own bytes, for those who may read its text."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from rag_ingest_dagster.capture.originals import is_upload, kept_key
from rag_ingest_dagster.domain.documents import Document, Status
from rag_ingest_dagster.domain.fold import timeline
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.domain.media import DEFAULT_DISK, MediaRef, object_id
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, PUBLIC, clean_visibility
from rag_ingest_dagster.stores.ledger.documents import Record
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal

_PIECE_BYTES = 256 * 1024
# Separators, control characters, and the marks of direction that can disguise an extension.
_NOT_IN_A_NAME = re.compile(r"[/\\\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9 ._()-]")
_NAME_CHARACTERS = 200
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")


def original_of(access: Access, record: Record) -> tuple[MediaRef, str]:
    """Also gives the name to save it under. For a record that the caller may know of."""
    state = record.state
    if not (state and state.media) or state.visibility == CONFIDENTIAL:
        raise Refusal(404, "id: this document has no original to give", "id")
    info = access.services.buckets.disk(state.media.disk).head(state.media.key)
    # The object may have been written again, under a narrower label than any event has told of yet.
    label = (info and clean_visibility(info.metadata.get("visibility", ""))) or PUBLIC
    if not info or label == CONFIDENTIAL or not (label in (PUBLIC, state.visibility) or access.reads_everything):
        raise Refusal(404, "id: the original is no longer in its bucket", "id")
    name = _NOT_IN_A_NAME.sub("_", _name(state, state.media))[-_NAME_CHARACTERS:]
    return _of_its_text(access, record, state, state.media), name


def _of_its_text(access: Access, record: Record, state: Document, media: MediaRef) -> MediaRef:
    """A version that failed may have been written over the file whose text answers."""
    if is_upload(media):
        return media
    if media.disk == DEFAULT_DISK and access.services.buckets.default.head(kept_key(state)):
        return replace(media, key=kept_key(state))
    if record.outcome == Status.FAILED:
        newest = timeline(access.services.ledger.versions.histories([state.key.id])[state.key.id])[-1]
        if newest.object_id == object_id(media.disk, media.key):
            raise Refusal(404, "id: the original was overwritten by a version that cannot be read", "id")
    return media


def _name(state: Document, media: MediaRef) -> str:
    if not is_upload(media):
        return media.name
    # An upload's key keeps only the extension of its name, and the title may be a sentence.
    suffix, title = PurePosixPath(media.key).suffix, state.title or state.key.source_id
    names = (state.key.source_id.rpartition("/")[2], title) if suffix else ()
    return next((name for name in names if name.lower().endswith(suffix.lower())), title + suffix)


def _wanted(headers: Mapping[str, str], size: int, etag: str) -> range | None:
    """None for the whole, which also answers several ranges, or one of bytes that have been replaced."""
    found = _RANGE.fullmatch(headers.get("range", ""))
    if not found or not any(found.groups()) or headers.get("if-range", etag) != etag:
        return None
    first, last = (int(each) if each else None for each in found.groups())
    if first is None:
        first, last = max(size - (last or 0), 0), None
    if last is not None and last < first:
        return None
    if first >= size:
        raise Refusal(416, "Range: it begins beyond the file's end", "Range", {"Content-Range": f"bytes */{size}"})
    return range(first, size if last is None else min(last + 1, size))


def download(access: Access, record: Record, asked: Mapping[str, str]) -> StreamingResponse:
    media, name = original_of(access, record)
    disk, extractor = access.services.buckets.disk(media.disk), access.services.extractor
    if not (info := disk.head(media.key)):
        raise Refusal(404, "id: the original is no longer in its bucket", "id")
    etag = f'"{fingerprint(media.key, info.etag)}"'
    part = _wanted(asked, info.size, etag)
    sent = part or range(info.size)

    def pieces() -> Iterator[bytes]:
        with disk.open(media.key, sent.start) as file:
            yield from (file.read(min(_PIECE_BYTES, sent.stop - at)) for at in sent[::_PIECE_BYTES])

    plain, exact = _NOT_PLAIN.sub("_", name), quote(name, safe="")
    # In no origin, and only a recording as its own type, or an uploaded page would run as the console's.
    labelled = extractor.content_type(name, media.content_type)
    media_type = labelled if extractor.transcribes(labelled) else "application/octet-stream"
    headers = {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}",
        "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
        "Accept-Ranges": "bytes",
        "Content-Length": str(len(sent)),
        "ETag": etag,
    }
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{info.size}"
    return StreamingResponse(pieces(), 206 if part else 200, headers, media_type)
