"""Files of events, one JSON object a line."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import RawEvent

_UTF_16 = re.compile(rb"\xff\xfe|\xfe\xff|\{\x00|\x00\{")
_ONE_DOCUMENT = re.compile(rb'\s*((?P<array>\[\r?\n\s*\{(\r?\n|.*\},\r?\n)|\[\{\r?\n)|\{\r?\n[ \t]+")')


def read_event_file(path: Path, edition: str | None = None) -> Iterator[RawEvent]:
    """Lines stay bytes, so that one in another encoding is a dead letter of its own and keeps what it had.

    `edition` is equal for two readings of the same file.
    """
    # One arrival time for the file leaves its line numbers to break ties, even if the clock is set back meanwhile.
    arrived_at = now()
    try:
        with path.open("rb") as file:
            _check_form(path, file.peek())
            for number, line in enumerate(file, start=1):
                # Not only the first line: files that each had a BOM get joined.
                for index, part in enumerate(_records(line.removeprefix(codecs.BOM_UTF8).strip())):
                    yield RawEvent(part, "file", number, arrived_at, place=edition and f"{edition} {number} {index}")
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from error


def _check_form(path: Path, start: bytes) -> None:
    """Refuses a file of which every line would be a dead letter, for one cause that none of them would name."""
    if _UTF_16.match(start):
        raise SetupError(f"{path} is saved as UTF-16; save it as UTF-8, which JSON Lines requires")
    if form := _ONE_DOCUMENT.match(start.removeprefix(codecs.BOM_UTF8)):
        what, query = ("one JSON array", ".[]") if form["array"] else ("indented JSON", ".")
        raise SetupError(f"{path} is {what}; put each event on a line of its own, as `jq -c '{query}'` does")


def _records(line: bytes) -> list[bytes]:
    """JSON strings hold no bare carriage return, so one between two objects ends a line."""
    if b"}\r" in line:
        return [part for part in line.splitlines() if part.strip()]
    return [line] if line else []
