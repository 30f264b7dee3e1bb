"""Files of events: one JSON object a line, a JSON array of them, or indented ones, in UTF-8 or UTF-16."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedReader, TextIOWrapper
from pathlib import Path

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import RawEvent

_PIECE = 256 * 1024
_BOM = "\ufeff"
_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|[{[\s]\x00|\x00[{[\s]")
_NOT_BY_LINE = re.compile(r'\ufeff?\s*(\[\s*(\{|\]\s*$)|\{[ \t]*[\r\n]\s*")')
# A string ends with its line at the latest, so that a lost quote hurts no other event.
_TOKEN = re.compile(r'"(?>[^"\\\r\n]++|\\[^\r\n]?)*+"?|(?:\r\n?|\n)[ \t]*|[][{},]|[^][{},"\r\n]+')


def read_event_file(path: Path, edition: str | None = None) -> Iterator[RawEvent]:
    """Events stay bytes, so that a broken one is a dead letter of its own and keeps what it had.

    `edition` is equal for two readings of the same file.
    """
    # One arrival time for the file leaves its line numbers to break ties, even if the clock is set back meanwhile.
    arrived_at, previous, index = now(), 0, 0
    try:
        with path.open("rb") as file:
            for number, text in _events(file):
                previous, index = number, index + 1 if number == previous else 0
                body = text.encode(errors="surrogateescape")
                yield RawEvent(body, "file", number, arrived_at, place=edition and f"{edition} {number} {index}")
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from error


def _events(file: BufferedReader) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line."""
    start = file.peek()
    encoding, errors = (json.detect_encoding(start), "replace") if _WIDE.match(start) else ("utf-8", "surrogateescape")
    text = TextIOWrapper(file, encoding, errors, newline="\n")
    if _NOT_BY_LINE.match(start.decode(encoding, errors)):
        yield from _values(_tokens(iter(partial(text.read, _PIECE), "")))
        return
    for number, whole in enumerate(text, start=1):
        # Not only the first line: files that each had a BOM get joined.
        line = whole.removeprefix(_BOM).strip(" \t\n\r\v\f")
        # JSON strings hold no bare carriage return, so one between two objects ends a line.
        yield from ((number, part) for part in (line.split("\r") if "}\r" in line else [line]) if part.strip())


def _tokens(pieces: Iterable[str]) -> Iterator[str]:
    unfinished = ""
    for piece in pieces:
        *finished, unfinished = _TOKEN.findall(unfinished + piece)
        yield from finished
    yield unfinished


def _values(tokens: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Finds only where each event begins and ends. A JSON parser would stop at the first that is broken."""
    parts: list[str] = []
    opened: list[str] = []
    line, indent, last = 1, 0, ""
    first_line, first_indent, is_flat = 1, 0, False
    for token in tokens:
        if token.startswith(("\r", "\n")):
            line, indent, last = line + 1, len(token.lstrip("\r\n")), last if last == "," else "\n"
            # Like a line break, a tab may stand between values and not within a string.
            parts += "\t" * bool(opened)
            continue
        if not token.strip(f" \t{_BOM}"):
            continue
        # What is nested stands further in than its event, unless the file has no indentation.
        stands_out = line > first_line and indent <= first_indent and last in ("\n", ",")
        is_flat |= stands_out and token.startswith('"')
        if token == "{" and ((stands_out and not is_flat) or (last == "," and opened[-1:] == ["{"])):
            # The event before was never closed.
            opened.clear()
        last, is_between = token, not opened and token in "[],}"
        if parts and not opened and (is_between or token == "{" or parts[0] == "{"):
            yield first_line, "".join(parts).rstrip("\t,")
            parts.clear()
        if is_between:
            continue
        if not parts:
            first_line, first_indent, is_flat = line, indent, False
        parts.append(token)
        if token in "{[":
            opened.append(token)
        elif token in "}]":
            opened.pop()
    if parts:
        yield first_line, "".join(parts).rstrip("\t,")
