"""A file in a bucket, and what can become of it."""

from dataclasses import dataclass
from enum import StrEnum

DEFAULT_DISK = "default"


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
