"""A chunk as a row of Milvus, and back."""

import json
from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from rag_ingest_dagster.domain.chunks import MAX_CITATION_BYTES, IngestChunk
from rag_ingest_dagster.domain.clock import to_datetime, to_micros
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.ids import DocumentKey, Kind, sha256
from rag_ingest_dagster.domain.labels import MAX_METADATA_VALUES, metadata_terms
from rag_ingest_dagster.stores.vectors.protocol import RowName, StoredChunk
from rag_ingest_dagster.text.keywords import MAX_KEYWORD_BYTES, keywords_of

Row = dict[str, Any]

MAX_TAGS = 1025
MAX_TAG_BYTES = 1024
_ID_BYTES = 1024
_TAG_KEY_DIGITS = 32

REQUIRED_STRINGS = {
    "chunk_id": 64,
    "document_id": 64,
    "kind": 16,
    "team_id": _ID_BYTES,
    "source_type": _ID_BYTES,
    "source_id": _ID_BYTES,
    "source_ref": _ID_BYTES + 32,
    "visibility": _ID_BYTES,
    "text": 65_535,
    "keywords": MAX_KEYWORD_BYTES,
    "tag_keys": MAX_TAGS * (_TAG_KEY_DIGITS + 1),
    "metadata_keys": MAX_METADATA_VALUES * (_TAG_KEY_DIGITS + 1),
}
OPTIONAL_STRINGS = {
    **dict.fromkeys(("channel_id", "project_id", "agent_id", "user_id"), _ID_BYTES),
    **dict.fromkeys(("title", "url", "section"), MAX_CITATION_BYTES),
    **dict.fromkeys(("media_id", "owner_type", "owner_id", "collection", "tenant_ref", "artifact"), _ID_BYTES),
    **dict.fromkeys(("author_name", "author_kind", "thread_id", "reply_to"), _ID_BYTES),
    "file_name": MAX_CITATION_BYTES,
}
_STRINGS = REQUIRED_STRINGS | OPTIONAL_STRINGS
_MAX_JSON_BYTES = 65_536
_KINDS = get_args(Kind)
CHUNK_COLUMNS = [column.name for column in fields(IngestChunk)]
ALL_COLUMNS = [*CHUNK_COLUMNS, "document_id", "keywords", "tag_keys", "metadata_keys"]
"""But for the vectors."""
NAME_COLUMNS = ["chunk_id", "team_id", "kind", "source_id", "chunk_index"]


_EARLIEST, _LATEST = (to_micros(end) for end in (datetime.min, datetime.max))  # noqa: DTZ901


def tag_key(tag: str) -> str:
    """Lite filters an array a row at a time, but text at once; and a hash holds no wildcard or separator."""
    return sha256(tag)[:_TAG_KEY_DIGITS]


def _derived(chunk: IngestChunk) -> Row:
    """The columns that are not fields of the chunk as they stand."""
    return {
        "document_id": chunk.key.id,
        "keywords": keywords_of(chunk),
        "tag_keys": " ".join(map(tag_key, chunk.tags)),
        "metadata_keys": " ".join(map(tag_key, metadata_terms(chunk.metadata))),
        "created_at": to_micros(chunk.created_at),
        "sent_at": chunk.sent_at and to_micros(chunk.sent_at),
    }


def to_row(chunk: IngestChunk, vector: NDArray[np.float32]) -> tuple[Row, int]:
    """The row and its rough size in bytes. Limits are checked here, since Lite counts characters and a server bytes."""
    chunk = chunk.as_stored()
    if len(chunk.tags) > MAX_TAGS:
        raise TerminalError(f"the index holds at most {MAX_TAGS} tags for a chunk")
    if not np.isfinite(vector).all():
        raise TerminalError("the chunk's vector holds a value that is not a number")
    try:
        row = {name: getattr(chunk, name) for name in CHUNK_COLUMNS} | _derived(chunk)
        size = sum(_size(name, value, limit) for name, limit in _STRINGS.items() if (value := row.get(name)))
        size += sum(_size("a tag", tag, MAX_TAG_BYTES) for tag in chunk.tags)
        if chunk.metadata:
            size += _size("metadata", json.dumps(chunk.metadata, ensure_ascii=False), _MAX_JSON_BYTES)
    except UnicodeEncodeError:
        raise TerminalError("the chunk holds text that is not valid Unicode") from None
    return row | {"embedding": vector}, size + vector.nbytes


def _size(name: str, value: str, limit: int) -> int:
    size = len(value.encode())
    if size > limit:
        raise TerminalError(f"{name} has {size} bytes, and the index holds at most {limit}")
    return size


def _kind(row: Mapping[str, Any]) -> Kind:
    return row["kind"] if row["kind"] in _KINDS else "doc"


def _moment(micros: int) -> datetime:
    return to_datetime(min(max(micros, _EARLIEST), _LATEST))


def to_name(row: Mapping[str, Any]) -> RowName:
    return RowName(row["chunk_id"], DocumentKey(row["team_id"], _kind(row), row["source_id"]), row["chunk_index"])


def to_chunk(row: Mapping[str, Any]) -> IngestChunk:
    """Reads any row that fits the schema: the audit has to name those that others wrote."""
    # As pickle does it. A search makes hundreds of these, and a frozen class's `__init__` took most of its time.
    chunk = object.__new__(IngestChunk)
    values = chunk.__dict__
    values.update(zip(CHUNK_COLUMNS, map(row.get, CHUNK_COLUMNS), strict=True))
    values.update(
        kind=_kind(row),
        created_at=_moment(row["created_at"]),
        sent_at=None if values["sent_at"] is None else _moment(values["sent_at"]),
        metadata=values["metadata"] if isinstance(values["metadata"], dict) else {},
        tags=list(row["tags"] or ()),
    )
    return chunk


def to_stored(row: Mapping[str, Any], *, outdated: bool) -> StoredChunk:
    """What another recipe derived cannot be checked."""
    chunk = to_chunk(row)
    expected = ({} if outdated else _derived(chunk)) | {"kind": chunk.kind}
    vector = row.get("embedding")
    return StoredChunk(
        chunk,
        vector=None if vector is None else np.asarray(vector, dtype=np.float32),
        intact=all(row[name] == value for name, value in expected.items()),
    )
