"""Captures a file of events. Its lines are repeats only while it is the same file: unchanged, or appended to."""

import hashlib
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rag_ingest_dagster.capture.repeats import LastWords
from rag_ingest_dagster.capture.segments import Captured, capture, originate
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.domain.events import Event
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import MIB
from rag_ingest_dagster.sources.event_files import read_event_file
from rag_ingest_dagster.stores.ledger.facts import Fact, Facts


@dataclass(kw_only=True)
class _Overheard(Captured):
    last_words: LastWords

    def add(self, events: Iterable[Event]) -> None:
        super().add(events := list(events))
        self.last_words.add(events)


def capture_file(stores: CaptureStores, path: Path, lease: str | None = None, into: Captured | None = None) -> Captured:
    # A pipe is new each time, and what cannot be read is for the reader to report.
    edition = uuid.uuid4().hex
    with suppress(OSError):
        if path.is_file():
            edition = _edition(stores.ledger.facts, path)
    captured, last_words = into or Captured(), LastWords()
    capture(stores, read_event_file(path, edition), lease, _Overheard(**vars(captured), last_words=last_words))
    with stores.ledger.lock(LockName.CAPTURE):
        capture(stores, list(last_words.of_access(stores.ledger)), lease, captured)
        return originate(stores, list(last_words.of_documents(stores.ledger)), lease, captured)


def _edition(facts: Facts, path: Path) -> str:
    name, size = fingerprint(path.resolve()), path.stat().st_size
    seen = Fact[list[Any]](f"file:{name}", [0, 0, _checksum(path, 0)])
    rewrites, known_size, checksum = facts.get(seen)
    whole = _checksum(path, size)
    rewrites += (whole if known_size == size else _checksum(path, known_size)) != checksum
    facts.set(seen, [rewrites, size, whole])
    return f"{name} {rewrites}"


def _checksum(path: Path, size: int) -> str:
    """Of the first so many bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(min(MIB, size - file.tell())):
            digest.update(piece)
    return digest.hexdigest()
