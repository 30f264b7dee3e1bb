"""Takes the text out of an event that has to stay for its labels.

Whatever the event's shape, a string goes only if the event is read the same without it. So no label is lost.
"""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.events import Disposition, Event, RawEvent
from rag_ingest_dagster.domain.expiry import ALL_FIELDS, REMOVED
from rag_ingest_dagster.domain.labels import listed
from rag_ingest_dagster.domain.records import changed

TEXT_REMOVED = "its text was deleted or replaced, and has been removed (RAG_KEEP_DELETED_DAYS)"
_NOTES = {
    "all": TEXT_REMOVED,
    "part": "what was replaced of its text has been removed (RAG_KEEP_DELETED_DAYS)",
}
_MARK = "rag_text_removed"
# These stay even if nothing reads them today, since another mapping may know the document or its label by them.
_LABEL_NAME = re.compile(r"(^|_)(ids?|key|type|kind|mode|visibility|at|ts|time|date)$|[a-z](Id|Key|Type|At)$")
_WORD = re.compile(r"\S{1,1024}")


class Kept(NamedTuple):
    """What of an event's text still answers."""

    fields: frozenset[str] | None = None
    """Of a version that shows through newer partial ones. All else of it stays too, but for its other fields."""
    files: Collection[str] = ()
    """The ids of the attached files that go by the titles that it gave them."""


class _String(NamedTuple):
    holder: Any
    place: str | int
    value: str


def with_removal_noted(event: Event) -> Event:
    """Gives an event that has been emptied the reason for that. Only we give a stored event a digest."""
    if event.raw.digest and event.disposition != Disposition.DEAD_LETTER:
        for extent, note in _NOTES.items():
            if event.raw.body.endswith(f'"{_MARK}": "{extent}"}}'.encode()):
                return changed(event, reason=note)
    return event


def emptied(raw: RawEvent, read: Callable[[RawEvent], Event], kept: Kept) -> RawEvent:
    """Gives `raw` itself if there is nothing to remove or to note."""
    event, body = read(raw), json.loads(raw.body.decode("utf-8-sig"))
    wanted = _essence(event, kept)
    # A file may be read from its bucket again, and must not get the sign of a removal for its title.
    blank = "" if any(version.media for version in event.versions) else REMOVED

    def stored() -> RawEvent:
        data = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
        return replace(raw, body=data, digest=event.digest)

    def read_without(some: Sequence[_String]) -> Event:
        _write(some, blank)
        without = read(stored())
        _write(some)
        return without

    def remove(some: Sequence[_String]) -> int:
        if not some or _essence(read_without(some), kept) == wanted:
            _write(some, blank)
            return len(some)
        return remove(some[: len(some) // 2]) + remove(some[len(some) // 2 :]) if len(some) > 1 else 0

    was = body.pop(_MARK, None)
    # The longest first, so that the later tries have little to read.
    strings = sorted(_strings(body), key=lambda each: -len(each.value))
    if kept.fields is not None:
        replaced = "\n".join(str(each) for name in ALL_FIELDS - kept.fields for each in listed(_field(event, name)))
        suspects = (each for each in strings if each.value.strip()[:100] in replaced)
        strings = [each for each in suspects if read_without([each]).content != event.content]
    body[_MARK] = extent = "all" if kept.fields is None and not kept.files else "part"
    strings_removed = remove(strings)
    had_text = any(version.effect != "delete" for version in event.versions) and kept.fields is None
    is_news = strings_removed or (had_text and was != extent)
    return stored() if is_news and _essence(read(stored()), kept) == wanted else raw


def _write(strings: Sequence[_String], blank: str | None = None) -> None:
    for holder, place, value in strings:
        holder[place] = value if blank is None else blank


def _strings(body: dict[str, Any]) -> list[_String]:
    found, nodes = [], list[tuple[Any, str]]([(body, "")])
    for node, list_name in nodes:
        for place, value in node.items() if isinstance(node, dict) else enumerate(node):
            name = place if isinstance(place, str) else list_name
            if isinstance(value, dict | list):
                nodes.append((value, name))
            elif isinstance(value, str) and not (_LABEL_NAME.search(name) and _WORD.fullmatch(value)):
                found.append(_String(node, place, value))
    return [each for each in found if each.value not in ("", REMOVED)]


def _field(event: Event, name: str) -> Any:
    return getattr(event.content, name, None) or ""


def _essence(event: Event, kept: Kept) -> tuple[object, ...]:
    """All that is understood of the event, but the text that goes."""
    versions = tuple(
        each if each.key.id in kept.files else changed(each, title=None, tags=()) for each in event.versions
    )
    fields = [_field(event, name) for name in sorted(kept.fields or ())]
    return changed(event, raw=None, content=None, reason=None, versions=versions), fields
