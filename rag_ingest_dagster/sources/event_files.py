"""Files of events, one JSON object a line."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import RawEvent


def read_event_file(path: Path) -> Iterator[RawEvent]:
    """Lines stay bytes, so that one in another encoding is a dead letter of its own and keeps what it had."""
    # One arrival time for the file leaves its line numbers to break ties, even if the clock is set back meanwhile.
    arrived_at = now()
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise SetupError(f"{path} is saved as UTF-16; save it as UTF-8, which JSON Lines requires")
                # Not only the first line: files that each had a BOM get joined.
                for part in _records(line.removeprefix(codecs.BOM_UTF8).strip()):
                    yield RawEvent(part, "file", number, arrived_at)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from error


def _records(line: bytes) -> list[bytes]:
    """JSON strings hold no bare carriage return, so one between two objects ends a line."""
    if b"}\r" in line:
        return [part for part in line.splitlines() if part.strip()]
    return [line] if line else []
