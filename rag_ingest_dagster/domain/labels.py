"""What is said about a document beside its text. A version, a document and a chunk all carry this one record."""

import json
from dataclasses import dataclass, field, fields
from typing import Any

from rag_ingest_dagster.domain.visibility import PUBLIC

Scalar = str | int | float | bool
Metadata = dict[str, Scalar | list[Scalar]]

MAX_METADATA_KEYS = 64
MAX_METADATA_VALUES = 1024
MAX_METADATA_BYTES = 32 * 1024

VOICE_NOTE_OF = "voice_note_of"
"""In the metadata of a recording that is all that a message says: that message's id."""


def message_id_of(kind: str, source_id: str, metadata: Metadata | None) -> str | None:
    """Of the message that a document is, or whose place it takes in a conversation."""
    if kind == "message":
        return source_id
    name = metadata.get(VOICE_NOTE_OF) if metadata and kind == "media" else None
    return name if isinstance(name, str) else None


def listed(value: Any) -> list[Any]:
    """One value stands for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def metadata_term(key: str, value: Scalar) -> str:
    """Equal for 1 and 1.0, and different for 1, "1" and true."""
    return json.dumps([key, int(value) if isinstance(value, float) and value.is_integer() else value])


def metadata_terms(metadata: Metadata) -> list[str]:
    return sorted({metadata_term(key, each) for key, values in metadata.items() for each in listed(values)})


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Who wrote it and where. A field is None where no event names it."""

    channel_id: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    author_name: str | None = None
    author_kind: str | None = None
    thread_id: str | None = None
    reply_to: str | None = None
    metadata: Metadata | None = field(default=None, hash=False)

    @property
    def provenance(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PROVENANCE}


PROVENANCE = tuple(each.name for each in fields(Provenance))
AUTHOR_IDS = ("user_id", "agent_id")
AUTHOR = (*AUTHOR_IDS, "author_name", "author_kind")


@dataclass(frozen=True, kw_only=True)
class Labels(Provenance):
    """What the fold makes of all that a document's versions name."""

    visibility: str = PUBLIC
    indexed: bool = True
    first_at: int | None = None
    """The time of the first version, where another one serves."""
