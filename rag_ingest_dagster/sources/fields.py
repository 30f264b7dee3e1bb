"""Typed reads of an event's fields. An error names the field and never quotes its value."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from rag_ingest_dagster.domain.clock import parse_time
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.settings import Settings

T = TypeVar("T")

_NOT_IN_AN_ID = re.compile("[\0\ud800-\udfff]")
_MAX_TAG_BYTES = 512
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", int: "a number", float: "a number"}


@dataclass(frozen=True)
class Limits:
    """By default none: what was accepted once stays readable after a limit is lowered."""

    event_bytes: float = float("inf")
    depth: float = float("inf")
    id_bytes: float = float("inf")
    tags: float = float("inf")

    @classmethod
    def of(cls, settings: Settings) -> "Limits":
        return cls(settings.max_event_bytes, settings.max_event_depth, settings.max_id_bytes, settings.max_tags)


def wrong_type(name: str, value: object, wanted: str) -> TerminalError:
    return TerminalError(f"wrong type: {name} must be {wanted}, not {_KINDS.get(type(value), 'null')}")


def if_readable(read: Callable[..., T], *arguments: Any) -> T | None:
    try:
        return read(*arguments)
    except TerminalError:
        return None


@dataclass(frozen=True)
class Fields:
    values: Mapping[str, Any]
    limits: Limits

    def _typed(self, name: str, kind: type) -> Any:
        value = self.values.get(name)
        if value is not None and not isinstance(value, kind):
            raise wrong_type(name, value, _KINDS[kind])
        return value

    def section(self, name: str) -> "Fields":
        return Fields(self._typed(name, dict) or {}, self.limits)

    def text(self, name: str) -> str | None:
        value = self._typed(name, str)
        return value and storable(value)

    def flag(self, name: str) -> bool | None:
        return self._typed(name, bool)

    def time(self, name: str) -> int | None:
        if (value := self.values.get(name)) in (None, ""):
            return None
        try:
            return parse_time(value)
        except ValueError:
            raise TerminalError(f"unreadable time: {name} must be ISO 8601, or epoch seconds or milliseconds") from None

    def size(self, name: str) -> int | None:
        value = self.values.get(name)
        if value is None:
            return None
        if not re.fullmatch(r"[0-9]{1,18}(\.0)?", str(value)):
            raise TerminalError(f"wrong type: {name} must be a whole number of bytes")
        return int(str(value).removesuffix(".0"))

    def id(self, *names: str) -> str | None:
        """The first of these fields that is given."""
        return next(filter(None, (self.as_id(name, self.values.get(name)) for name in names)), None)

    def required_id(self, name: str) -> str:
        if value := self.id(name):
            return value
        raise TerminalError(f"missing {name}")

    def as_id(self, name: str, value: object) -> str | None:
        # Nearly every id is of this kind, and a dozen are read from each event.
        if type(value) is str and value.isascii() and value.isprintable() and len(value) <= self.limits.id_bytes:
            return value if value.strip() else None
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            value = int(value)
        if type(value) is int:
            value = str(value)
        if value is None:
            return None
        if not isinstance(value, str):
            raise wrong_type(name, value, "a string or a whole number")
        if _NOT_IN_AN_ID.search(value):
            raise TerminalError(f"{name} holds a NUL or half of a surrogate pair")
        if len(value.encode()) > self.limits.id_bytes:
            raise TerminalError(f"{name} is over the limit of {self.limits.id_bytes} bytes (RAG_MAX_ID_BYTES)")
        return value if value.strip() else None

    def items(self, name: str) -> list[Any]:
        items = self._typed(name, list) or []
        if len(items) > self.limits.tags:
            raise TerminalError(f"{len(items)} {name} are over the limit of {self.limits.tags} (RAG_MAX_TAGS)")
        return items

    def tags(self) -> tuple[str, ...]:
        tags = []
        for tag in self.items("tags"):
            if type(tag) not in (str, int):
                raise wrong_type("each of tags", tag, "a string")
            tags.append(storable(str(tag)).strip())
            if len(tags[-1].encode()) > _MAX_TAG_BYTES:
                raise TerminalError(f"one of tags is over the limit of {_MAX_TAG_BYTES} bytes")
        return tuple(dict.fromkeys(filter(None, tags)))
