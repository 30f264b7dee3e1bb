"""A file in a bucket, and what can become of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Any

from rag_ingest_dagster.domain.ids import DEFAULT_TEAM, DocumentKey, fingerprint

DEFAULT_DISK = "default"

_UNFINISHED_ENDINGS = (".tmp", ".part", ".partial", ".crdownload", ".download", ".opdownload", ".swp", ".lock", "~")
_DESKTOP_FILES = {"thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class MediaRef:
    """`disk` names a configured bucket, and `tenant_ref` is the team."""

    id: str
    disk: str
    key: str
    content_type: str | None
    owner_type: str | None = None
    owner_id: str | None = None
    collection: str | None = None
    tenant_ref: str | None = None
    size: int | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(str(self.key).encode(errors="backslashreplace").decode()).name


class SkipReason(StrEnum):
    UNSUPPORTED_TYPE = "unsupported-type"
    TOO_LARGE = "too-large"
    EMPTY_TEXT = "empty-text"
    NOT_INDEXED = "not-indexed"


@dataclass(frozen=True)
class Ingested:
    chunks: int


@dataclass(frozen=True)
class Skipped:
    reason: str
    removed: bool = field(default=False, compare=False)
    """Whether an earlier version was indexed. A skipped version replaces it, so that one no longer answers."""


def object_id(disk: str, key: str) -> str:
    return fingerprint("object", disk, key)


def scanned_key(key: str) -> DocumentKey:
    """The document that an object is when no event names it."""
    # A file's name need not be UTF-8, but an id must be.
    team, slash, rest = key.encode(errors="backslashreplace").decode().partition("/")
    return DocumentKey(team, "media", rest) if slash else DocumentKey(DEFAULT_TEAM, "media", team)


def collection_of(source_id: str) -> str | None:
    folder, slash, _ = source_id.partition("/")
    return folder if slash else None


def stays_inside(key: str) -> bool:
    return "\0" not in key and not {"", ".", ".."} & set(key.split("/"))


def passed_over(key: str) -> bool:
    """Hidden, lock and partial-download files, and the markers that stand for folders in S3."""
    *folders, name = key.lower().split("/")
    return (
        not stays_inside(key)
        or any(folder.startswith(".") or folder == "__macosx" for folder in folders)
        or name.startswith((".", "~$"))
        or name.endswith(_UNFINISHED_ENDINGS)
        or name in _DESKTOP_FILES
    )


Resolver = Callable[[dict[str, Any]], MediaRef | Awaitable[MediaRef | None] | None]
