"""The optional fields that place a message in its conversation, and its metadata.

Producers used these names for anything before they had a meaning. So a bad value is left out, and loses no event.
"""

import json
import math
from collections.abc import Callable
from typing import Any, TypeVar

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.labels import (
    MAX_METADATA_BYTES,
    MAX_METADATA_KEYS,
    MAX_METADATA_VALUES,
    Metadata,
    listed,
)
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.sources.fields import Fields, Limits

T = TypeVar("T")

_NAMES = {"author_name", "thread_id", "reply_to", "reply_to_message_id", "metadata"}
_MAX_NAME_BYTES = 256
# Fixed, and not the setting, so that every later reading of an event leaves out the same fields.
_ID_LIMITS = Limits(id_bytes=1024)


class Details:
    def __init__(self, payload: Fields, actor: dict[str, Any]) -> None:
        """`actor` is empty unless it is the author."""
        self.notes: list[str] = []
        """Why each bad field was left out."""
        self.values: dict[str, Any] = {}
        if not actor and _NAMES.isdisjoint(payload.values):
            return
        fields, acting = Fields(payload.values, _ID_LIMITS), Fields(actor, _ID_LIMITS)
        read = self._or_nothing
        self.values = {
            "author_name": read(display_name, fields, "author_name") or read(display_name, acting, "name"),
            "author_kind": (read(display_name, acting, "kind") or "").lower() or None,
            "thread_id": read(fields.id, "thread_id"),
            "reply_to": read(fields.id, "reply_to") or read(fields.id, "reply_to_message_id"),
            "metadata": read(self._metadata, fields),
        }

    def _or_nothing(self, read: Callable[..., T], *arguments: object) -> T | None:
        try:
            return read(*arguments)
        except TerminalError as error:
            self.notes.append(str(error))
            return None

    def _metadata(self, payload: Fields) -> Metadata | None:
        if payload.values.get("metadata") is None:
            return None
        given = {key: value for key, value in payload.section("metadata").values.items() if value is not None}
        if len(given) > MAX_METADATA_KEYS:
            raise TerminalError(f"metadata has more than {MAX_METADATA_KEYS} keys")
        kept = {storable(key): _storable(value) for key, value in given.items() if all(map(_is_plain, listed(value)))}
        if len(kept) < len(given):
            self.notes.append(
                "wrong type: each value of metadata must be a string, number or boolean, or a list of them"
            )
        if sum(len(listed(value)) for value in kept.values()) > MAX_METADATA_VALUES:
            raise TerminalError(f"metadata has more than {MAX_METADATA_VALUES} values")
        if len(json.dumps(kept, ensure_ascii=False).encode()) > MAX_METADATA_BYTES:
            raise TerminalError(f"metadata is over the limit of {MAX_METADATA_BYTES} bytes")
        return kept if kept or not given else None


def display_name(fields: Fields, name: str) -> str | None:
    words = " ".join((fields.text(name) or "").split())
    return words.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or None


def _is_plain(value: object) -> bool:
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    return isinstance(value, str) or (isinstance(value, float) and math.isfinite(value))


def _storable(value: Any) -> Any:
    if isinstance(value, list):
        return [_storable(each) for each in value]
    return storable(value) if isinstance(value, str) else value
