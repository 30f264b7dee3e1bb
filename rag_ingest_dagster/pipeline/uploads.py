"""Puts files in the bucket, and deletes documents, on behalf of the command line and the API."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.media import DEFAULT_DISK, MediaRef, collection_of, object_id, passed_over, scanned_key
from rag_ingest_dagster.domain.visibility import PUBLIC, clean_visibility
from rag_ingest_dagster.pipeline.capture import Captured, originate
from rag_ingest_dagster.pipeline.hints import finding
from rag_ingest_dagster.pipeline.scan import SCAN_LOCK
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.sources.fields import Fields, Limits
from rag_ingest_dagster.sources.own_events import OwnEvent, document_deleted, media_named
from rag_ingest_dagster.stores.objects import MissingObjectError

# Hidden, so that no scan can see an upload before its labels are recorded.
_UPLOADS = ".uploads"


def is_upload(media: MediaRef) -> bool:
    """Such an object is our copy of what was sent, and not an original of the user's."""
    return media.disk == DEFAULT_DISK and media.key.startswith(f"{_UPLOADS}/")


def files_under(paths: Sequence[Path]) -> dict[str, Path]:
    """By the name that each gets in the team's folder."""
    named: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise SetupError(f"{path} does not exist")
        if not path.is_dir() and passed_over(path.name):
            raise SetupError(f"{path} is named like a hidden, lock or partial file, which are passed over; rename it")
        for name, file in _walk(path) if path.is_dir() else [(path.name, path)]:
            if named.setdefault(name, file).resolve() != file.resolve():
                raise SetupError(f"{named[name]} and {file} would both be stored as {name}; ingest a folder above both")
    return named


def _walk(root: Path) -> Iterator[tuple[str, Path]]:
    def refuse(error: OSError) -> None:
        raise SetupError(f"cannot list {error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(root, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(folder, name) for name in sorted(names)):
            if file.is_file() and not passed_over(name := file.relative_to(root).as_posix()):
                yield name, file


def copy_files(
    services: Services, files: dict[str, Path], team_id: str, visibility: str | None, lease: str
) -> tuple[Captured, dict[Path, str]]:
    """Also gives the files that could not be copied, with the reasons."""
    if "/" in team_id or passed_over(f"{team_id}/file") or not team_id.strip():
        raise SetupError("files go in a folder named after their team, so its id must be a plain folder name")
    captured, failures, found = Captured(), {}, []
    visibility = clean_visibility(visibility or "") or None
    # Keeps the scan from taking the new files for its own before they are captured.
    with services.ledger.lock(SCAN_LOCK):
        for name, file in files.items():
            key = f"{team_id}/{name}"
            try:
                found += _copy(services, file, key, visibility, lease, captured)
            except (TerminalError, OSError) as error:
                failures[file] = getattr(error, "strerror", None) or str(error)
        originate(services, found, lease, captured)
    return captured, failures


def _copy(
    services: Services, file: Path, key: str, visibility: str | None, lease: str, captured: Captured
) -> list[OwnEvent]:
    bucket, ledger, document = services.buckets.default, services.ledger, scanned_key(key)
    record = ledger.documents.get([document.id]).get(document.id)
    captured.subjects.add(document.id)
    with file.open("rb") as source:
        info = bucket.head(key)
        known = info and ledger.objects.etags(DEFAULT_DISK, [key]).get(key) == info.etag
        standing = (
            record and (record.outcome != "Deleted" or not record.listed) and visibility in (None, record.visibility)
        )
        if info and known and standing and info.size == file.stat().st_size:
            with suppress(MissingObjectError), bucket.open(key) as stored:
                if _checksum(stored) == _checksum(source):
                    captured.counts["duplicate"] += 1
                    return []
            source.seek(0)
        ref = MediaRef(
            document.source_id,
            DEFAULT_DISK,
            key,
            None,
            collection=collection_of(document.source_id),
            tenant_ref=document.team_id,
        )
        # Named and not merely seen, so that the label outlasts the file being written again.
        named = [media_named(ref, visibility=visibility)] if visibility else []
        if visibility != PUBLIC:
            # Before the bytes, or after a crash the scan would give them the bucket's visibility.
            originate(services, named, lease)
        bucket.put(key, source)
    # S3 gives the same bytes the same etag, and this is a new version even so.
    ledger.objects.note(DEFAULT_DISK, {key: None})
    return [*(named if visibility == PUBLIC else []), finding(services, DEFAULT_DISK, key, visibility)]


def _checksum(file: Any) -> bytes:
    return hashlib.file_digest(file, "sha256").digest()


def upload(
    services: Services,
    key: DocumentKey,
    source: BinaryIO,
    *,
    filename: str,
    content_type: str | None = None,
    collection: str | None = None,
    **labels: Any,
) -> None:
    """`labels` are those of `media_named`. Raises `TerminalError` for an id or label that cannot be taken."""
    fields = Fields(
        {"team_id": key.team_id, "id": key.source_id, "collection": collection}, Limits.of(services.settings)
    )
    fields.required_id("team_id"), fields.required_id("id"), fields.id("collection")
    bucket, folder = services.buckets.default, f"{_UPLOADS}/{key.id}/"
    suffixes = "".join(suffix for suffix in Path(filename.replace("\\", "/")).suffixes[-2:] if suffix[1:].isalnum())
    stored = f"{folder}{uuid.uuid4().hex}{suffixes[-24:]}"
    bucket.put(stored, source)
    size = source.seek(0, os.SEEK_END)
    ref = MediaRef(
        key.source_id, DEFAULT_DISK, stored, content_type, collection=collection, tenant_ref=key.team_id, size=size
    )
    captured = originate(services, [media_named(ref, **{"title": filename, **labels})])
    if captured.dead_letters:
        bucket.delete(stored)
        raise TerminalError(str(captured.dead_letters[0].reason))
    _delete_uploads(services, key, keep_newest=True)


def delete_document(services: Services, key: DocumentKey, lease: str | None = None) -> Captured:
    """An object that the user put in the bucket stays there. One that came through `upload` goes."""
    captured = originate(services, [document_deleted(key)], lease)
    _delete_uploads(services, key, keep_newest=False)
    return captured


def _delete_uploads(services: Services, key: DocumentKey, *, keep_newest: bool) -> None:
    versions = sorted(services.ledger.versions.of_documents([key.id]), key=lambda version: version.order)
    kept = {version.object_id for version in versions[-1:] if keep_newest or version.effect != "delete"}
    for media in (version.media for version in versions if version.media):
        if media.key.startswith(f"{_UPLOADS}/{key.id}/") and object_id(media.disk, media.key) not in kept:
            services.buckets.default.delete(media.key)
