"""Puts files in the bucket, and deletes documents, on behalf of the command line and the API."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal

from rag_ingest_dagster.capture.hints import finding
from rag_ingest_dagster.capture.originals import UPLOADS, delete_replaced, keep_before_overwriting
from rag_ingest_dagster.capture.segments import Captured, originate
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.domain.erasure import object_subject
from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.media import DEFAULT_DISK, MediaRef, collection_of, object_id, passed_over, scanned_key
from rag_ingest_dagster.domain.visibility import PUBLIC, clean_visibility
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.sources.fields import Fields, Limits
from rag_ingest_dagster.sources.own_events import OwnEvent, as_copy, document_deleted, media_named
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.objects import MissingObjectError

Standing = Literal["new", "changed", "unsettled", "same", "erased"]
"""A file against the document of its name. `unsettled` has the same bytes, but needs a new version even so."""


@dataclass
class Copied:
    captured: Captured = field(default_factory=Captured)
    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """The source ids of the documents that had other bytes before."""
    failures: dict[Path, str] = field(default_factory=dict)


def upload_key(key: DocumentKey, stem: str, filename: str) -> str:
    """Where our copy of a document's file goes. It keeps the file's endings, which may be all that tells its type."""
    suffixes = "".join(suffix for suffix in Path(filename.replace("\\", "/")).suffixes[-2:] if suffix[1:].isalnum())
    return f"{UPLOADS}/{key.id}/{stem}{suffixes[-24:]}"


def clean_prefix(prefix: str) -> str:
    """With one slash at its end, so that `docs` never stands for `docs2`."""
    cleaned = f"{prefix.strip('/')}/"
    if not prefix.strip() or passed_over(f"{cleaned}file"):
        raise SetupError(f"{prefix!r} cannot be a prefix: give --prefix one or more folder names, none of them hidden")
    return cleaned


def check_team_folder(team_id: str) -> None:
    if "/" in team_id or passed_over(f"{team_id}/file") or not team_id.strip():
        raise SetupError("files go in a folder named after their team, so its id must be a plain folder name")


def files_under(paths: Sequence[Path], prefix: str | None = None) -> dict[str, Path]:
    """By the name that each gets in the team's folder."""
    named: dict[str, Path] = {}
    start = "" if prefix is None else clean_prefix(prefix)
    for path in paths:
        if not path.exists():
            raise SetupError(f"{path} does not exist")
        if not path.is_dir() and passed_over(path.name):
            raise SetupError(f"{path} is named like a hidden, lock or partial file, which are passed over; rename it")
        for name, file in _walk(path) if path.is_dir() else [(path.name, path)]:
            if named.setdefault(name, file).resolve() != file.resolve():
                raise SetupError(f"{named[name]} and {file} would both be stored as {name}; ingest a folder above both")
    return {start + name: file for name, file in named.items()}


def _walk(root: Path) -> Iterator[tuple[str, Path]]:
    def refuse(error: OSError) -> None:
        raise SetupError(f"cannot list {error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(root, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(folder, name) for name in sorted(names)):
            if file.is_file() and not passed_over(name := file.relative_to(root).as_posix()):
                yield name, file


def copy_files(
    stores: CaptureStores,
    files: dict[str, Path],
    team_id: str,
    visibility: str | None,
    lease: str | None,
    *,
    erased_too: bool = True,
) -> Copied:
    """Without a lease it changes nothing, and only says what it would do."""
    check_team_folder(team_id)
    copied, found = Copied(), []
    visibility = clean_visibility(visibility or "") or None
    # Keeps the scan from taking the new files for its own before they are captured.
    with stores.ledger.lock(LockName.SCAN):
        for name, file in files.items():
            key = f"{team_id}/{name}"
            document = scanned_key(key)
            copied.captured.subjects.add(document.id)
            try:
                with file.open("rb") as source:
                    standing = _standing(stores.ledger, stores.buckets, source, key, visibility)
                    if standing == "new" and not erased_too and _was_erased(stores.ledger, stores.buckets, source, key):
                        standing = "erased"
                    if lease and standing not in ("same", "erased"):
                        *named, seen = _copy(stores, source, key, visibility, lease)
                        source.seek(0)
                        is_original = file.resolve().is_relative_to(stores.buckets.default.location)
                        found += [*named, seen if is_original else as_copy(seen, _checksum(source))]
            except (TerminalError, OSError) as error:
                copied.failures[file] = getattr(error, "strerror", None) or str(error)
                continue
            if standing in ("same", "erased"):
                copied.captured.counts["duplicate" if standing == "same" else "erased"] += 1
            elif standing != "unsettled":
                (copied.added if standing == "new" else copied.replaced).append(document.source_id)
        originate(stores, found, lease, copied.captured)
    return copied


def _standing(ledger: Ledger, buckets: Buckets, source: BinaryIO, key: str, visibility: str | None) -> Standing:
    bucket, document = buckets.default, scanned_key(key)
    record, info = ledger.documents.get([document.id]).get(document.id), bucket.head(key)
    if not info or (record and record.outcome == "Deleted" and record.listed):
        return "changed" if record and record.state else "new"
    with suppress(MissingObjectError, TerminalError):
        if info.size == os.fstat(source.fileno()).st_size:
            with bucket.open(key) as stored:
                if _checksum(stored) == _checksum(source):
                    known = ledger.objects.etags(DEFAULT_DISK, [key]).get(key) == info.etag
                    settled = known and record and visibility in (None, record.visibility)
                    return "same" if settled else "unsettled" if record else "new"
    return "changed"


def _was_erased(ledger: Ledger, buckets: Buckets, source: BinaryIO, key: str) -> bool:
    """Whether these very bytes were. Of a file that was never read, only the copy in the bucket can tell."""
    bucket, name, markers = buckets.default, object_id(DEFAULT_DISK, key), ledger.erasures.markers
    if not markers([object_subject(name)]):
        return False
    source.seek(0)
    if markers([object_subject(name, checksum := _checksum(source))]):
        return True
    if not ((info := bucket.head(key)) and markers([object_subject(name, info.etag)])):
        return False
    with bucket.open(key) as stored:
        return _checksum(stored) == checksum


def _copy(stores: CaptureStores, source: BinaryIO, key: str, visibility: str | None, lease: str) -> list[OwnEvent]:
    document = scanned_key(key)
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
    keep_before_overwriting(stores.ledger, stores.buckets.default, key)
    if visibility != PUBLIC:
        # Before the bytes, or after a crash the scan would give them the bucket's visibility.
        originate(stores, named, lease)
    if source.seekable():
        source.seek(0)
    stores.buckets.default.put(key, source)
    # S3 gives the same bytes the same etag, and this is a new version even so.
    stores.ledger.objects.note(DEFAULT_DISK, {key: None})
    return [*(named if visibility == PUBLIC else []), finding(stores.buckets, DEFAULT_DISK, key, visibility)]


def _checksum(file: Any) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


def upload(
    stores: CaptureStores,
    key: DocumentKey,
    source: BinaryIO,
    *,
    filename: str,
    content_type: str | None = None,
    collection: str | None = None,
    owner_type: str | None = None,
    owner_id: str | None = None,
    **labels: Any,
) -> None:
    """`labels` are those of `media_named`. Raises `TerminalError` for an id or label that cannot be taken."""
    fields = Fields({"team_id": key.team_id, "id": key.source_id, "collection": collection}, Limits.of(stores.settings))
    fields.required_id("team_id"), fields.required_id("id"), fields.id("collection")
    bucket, stored = stores.buckets.default, upload_key(key, uuid.uuid4().hex, filename)
    delete_replaced(stores.ledger, bucket, [key.id])
    bucket.put(stored, source)
    size = source.seek(0, os.SEEK_END)
    ref = MediaRef(
        key.source_id, DEFAULT_DISK, stored, content_type, owner_type, owner_id, collection, key.team_id, size
    )
    captured = originate(stores, [media_named(ref, **{"title": filename, **labels})])
    if captured.dead_letters:
        bucket.delete(stored)
        raise TerminalError(str(captured.dead_letters[0].reason))


def delete_document(stores: CaptureStores, key: DocumentKey, lease: str | None = None) -> Captured:
    """An object that the user put in the bucket stays there. One that came through `upload` goes."""
    captured = originate(stores, [document_deleted(key)], lease)
    versions = sorted(stores.ledger.versions.of_documents([key.id]), key=lambda version: version.order)
    kept = {version.object_id for version in versions[-1:] if version.effect != "delete"}
    for media in (version.media for version in versions if version.media):
        if media.key.startswith(f"{UPLOADS}/{key.id}/") and object_id(media.disk, media.key) not in kept:
            stores.buckets.default.delete(media.key)
    return captured
