"""A folder or an S3 prefix, as keys and bytes. Buckets and the lake both stand on this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Protocol
from urllib.parse import unquote, urlsplit

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.settings import Settings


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


class ObjectStore(Protocol):
    """Raises `TransientError` when the store cannot be reached, so that it never looks empty."""

    location: str

    def list(self, prefix: str = "", after: str = "") -> Iterator[ObjectInfo]:
        """In the byte order of the keys. `prefix` is empty or ends in a slash."""
        ...

    def head(self, key: str) -> ObjectInfo | None: ...

    def open(self, key: str) -> BinaryIO:
        """Raises `MissingObjectError`, or `TerminalError` where this one object may not be read."""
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


def location_of(url: str) -> str:
    """One spelling for each place: an absolute path, or an s3:// URL with no slash at its end."""
    parts = urlsplit(url)
    if parts.scheme == "s3":
        if "@" in parts.netloc:
            raise SetupError("an s3:// URL takes no credentials; set RAG_S3_ACCESS_KEY and RAG_S3_SECRET_KEY")
        return f"s3://{parts.netloc}{parts.path}".rstrip("/")
    if parts.scheme not in ("", "file"):
        raise SetupError(f"a bucket or lake is a folder or an s3:// URL, not {parts.scheme}://")
    return str(Path(unquote(parts.path) if parts.scheme else url).expanduser().resolve())


def open_objects(location: str, settings: Settings, *, skip_unreadable: bool = False) -> ObjectStore:
    """`skip_unreadable` lets a listing pass over a subfolder that it may not enter, such as `lost+found`."""
    if location.startswith("s3://"):
        from rag_ingest_dagster.stores.s3 import S3Objects

        bucket, _, prefix = location.removeprefix("s3://").partition("/")
        return S3Objects(bucket, prefix, settings)
    from rag_ingest_dagster.stores.folder import FolderObjects

    return FolderObjects(Path(location), skip_unreadable=skip_unreadable)
