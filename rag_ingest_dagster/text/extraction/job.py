"""What a reader is given besides its file: the limits to keep, and a way to show that it is alive."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.text import Progress

Member = tuple[str, ...]
"""A file within archives or mails, by its name in each. The outermost file is `()`."""


@dataclass(frozen=True)
class Job:
    max_pages: int
    max_unpacked_bytes: int
    max_memory_bytes: int
    ocr_languages: tuple[str, ...]
    progress: Progress
    ocr_pictures: bool = False
    max_archive_files: int = 5000
    within: Member = ()
    announce: Callable[[Member], None] = lambda member: None
    """Says which member is being read, so that a crash or a stall is blamed on that one alone."""
    keep: Callable[[Any], None] = lambda done: None
    """Hands over what is done so far, from which a later try may go on."""
    given_up: Mapping[Member, str] = field(default_factory=dict)
    """The members that ended an earlier attempt, and how."""
    unpacked: Counter[str] = field(default_factory=Counter)
    """Shared by the jobs of all members, so that nesting does not multiply the limits."""

    def check_pages(self, pages: int) -> None:
        if pages > self.max_pages:
            raise too_large(f"{pages} pages; RAG_MAX_PAGES is {self.max_pages}")

    def check_unpacked(self, size: int, what: str = "bytes unpacked") -> None:
        if size > self.max_unpacked_bytes:
            raise too_large(f"{size} {what}; RAG_MAX_UNPACKED_BYTES is {self.max_unpacked_bytes}")

    def count_unpacked(self, size: int, files: int = 0) -> None:
        """Call it before unpacking. What is refused is not counted."""
        if (total := self.unpacked["files"] + files) > self.max_archive_files:
            raise too_large(f"{total} files; RAG_MAX_ARCHIVE_FILES is {self.max_archive_files}")
        self.check_unpacked(self.unpacked["bytes"] + size)
        self.unpacked.update(bytes=size, files=files)


def too_large(why: str) -> SkipError:
    error = SkipError(SkipReason.TOO_LARGE)
    error.add_note(why)
    return error


def out_of_memory(limit: int) -> TerminalError:
    return TerminalError(
        f"reading it took over {limit} bytes of memory; split it or raise RAG_MAX_EXTRACT_MEMORY_BYTES"
    )


def encrypted() -> TerminalError:
    return TerminalError("encrypted")
