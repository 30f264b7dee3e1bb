"""A folder or an S3 prefix, as keys and bytes. Buckets and the lake both stand on this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import BinaryIO, Protocol

from rag_ingest_dagster.domain.errors import TerminalError


class MissingObjectError(Exception):
    """The store answered, and has no such key."""


@dataclass(frozen=True)
class ObjectInfo:
    key: str
    size: int
    etag: str
    """Changes when the bytes may have. The part before any `/` changes only when they were written."""
    content_type: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)


class UnreadableObjectError(TerminalError):
    """It is there, and `listed` is all that may be known of it. That lacks the metadata, and so any label in it."""

    def __init__(self, reason: str, listed: ObjectInfo) -> None:
        super().__init__(reason)
        self.listed = listed


class ObjectStore(Protocol):
    """Raises `TransientError` when the store cannot be reached, so that it never looks empty."""

    location: str

    def list(self, prefix: str = "", after: str = "") -> Iterator[ObjectInfo]:
        """In the byte order of the keys. `prefix` is empty or ends in a slash."""
        ...

    def head(self, key: str) -> ObjectInfo | None: ...

    def open(self, key: str, start: int = 0) -> BinaryIO:
        """From that byte on. Raises `MissingObjectError`, or `TerminalError` where this one object may not be read."""
        ...

    def put(self, key: str, source: BinaryIO) -> None:
        """All or nothing, and durable on return."""
        ...

    def delete(self, key: str) -> None: ...

    def key_of(self, bucket: str, key: str) -> str | None:
        """Our key for one that a bucket notification names, if it lies in this store."""
        ...


def key_bytes(key: str) -> bytes:
    return key.encode(errors="surrogateescape")
