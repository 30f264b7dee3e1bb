"""Cuts a batch's body into its events. Each keeps its own bytes, since those are what the lake keeps."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from rag_ingest_dagster.web.errors import Refusal

MAX_EVENTS = 1000

_LINE = re.compile(rb"\S[^\r\n]*")
_LIST_AS_FIRST_LINE = re.compile(rb"\[[^\r\n]*\][ \t]*+[\r\n][\s\xef\xbb\xbf]*+\{")
_SPACE = re.compile(r"[ \t\r\n]*")
# Only an event's end is looked for. What is wrong within one is that event's own outcome.
_LENIENT = json.JSONDecoder(strict=False, parse_int=len, parse_float=len, object_pairs_hook=len)


def split_batch(body: bytes) -> list[bytes]:
    if b"\0" in body[:4]:
        raise Refusal(422, "body: it seems to be UTF-16; send UTF-8", "body")
    if not (body := body.removeprefix(codecs.BOM_UTF8).strip()):
        raise Refusal(422, "body: it is empty; send a JSON array of events, or one event a line", "body")
    events = list(islice(_events(body), MAX_EVENTS + 1))
    if len(events) > MAX_EVENTS:
        raise Refusal(413, f"body: it has more than {MAX_EVENTS} events; send them in several batches", "body")
    return events


def _events(body: bytes) -> Iterator[bytes]:
    if not body.startswith((b"[", b"{\n", b"{\r")):
        return _lines(body)
    # One character for each byte, so that an event in another encoding hurts only itself.
    text = body.decode("latin-1")
    if body.startswith(b"["):
        return _lines(body) if _LIST_AS_FIRST_LINE.match(body) else _elements(text)
    with suppress(ValueError, RecursionError):
        if _LENIENT.raw_decode(text)[1] == len(text):
            # One event, indented.
            return iter([body])
    return _lines(body)


def _lines(body: bytes) -> Iterator[bytes]:
    # Not only the first line: files that each had a BOM get joined.
    lines = (line[0].removeprefix(codecs.BOM_UTF8).strip() for line in _LINE.finditer(body))
    return filter(None, lines)


def _elements(text: str) -> Iterator[bytes]:
    """Where an array is broken, nothing tells where its next event begins, so all of it is refused."""

    def after_space(place: int) -> int:
        return match.end() if (match := _SPACE.match(text, place)) else place

    place = after_space(1)
    try:
        while text[place : place + 1] != "]":
            end = _LENIENT.raw_decode(text, place)[1]
            yield text[place:end].encode("latin-1")
            place = after_space(end)
            if text[place : place + 1] not in (",", "]"):
                raise json.JSONDecodeError("", "", place)
            place = after_space(place + 1) if text[place] == "," else place
        if place + 1 < len(text):
            raise json.JSONDecodeError("", "", place + 1)
    except json.JSONDecodeError as error:
        raise Refusal(422, f"body: the array is broken JSON at byte {error.pos}; nothing was stored", "body") from None
    except RecursionError:
        raise Refusal(422, f"body: the event at byte {place} is nested too deep; nothing was stored", "body") from None
