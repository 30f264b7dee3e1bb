"""Captures a file of events. Its lines are repeats only while it is the same file: unchanged, or appended to."""

import hashlib
import uuid
from contextlib import suppress
from pathlib import Path

from rag_ingest_dagster.capture.segments import Captured, capture
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.settings import MIB
from rag_ingest_dagster.sources.event_files import read_event_file
from rag_ingest_dagster.stores.ledger.facts import Facts


def capture_file(services: Services, path: Path, lease: str | None = None, into: Captured | None = None) -> Captured:
    # A pipe is new each time, and what cannot be read is for the reader to report.
    edition = uuid.uuid4().hex
    with suppress(OSError):
        if path.is_file():
            edition = _edition(services.ledger.facts, path)
    return capture(services, read_event_file(path, edition), lease, into)


def _edition(facts: Facts, path: Path) -> str:
    name, size = fingerprint(path.resolve()), path.stat().st_size
    rewrites, known_size, checksum = facts.get(f"file:{name}", (0, 0, _checksum(path, 0)))
    whole = _checksum(path, size)
    rewrites += (whole if known_size == size else _checksum(path, known_size)) != checksum
    facts.set(f"file:{name}", [rewrites, size, whole])
    return f"{name} {rewrites}"


def _checksum(path: Path, size: int) -> str:
    """Of the first so many bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(min(MIB, size - file.tell())):
            digest.update(piece)
    return digest.hexdigest()
