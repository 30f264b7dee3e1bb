"""What a reader is given besides its file: the limits to keep, and a way to show that it is alive."""

import importlib
from dataclasses import dataclass
from pathlib import Path

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.text import Extraction, Progress


@dataclass(frozen=True)
class Job:
    max_pages: int
    max_unpacked_bytes: int
    max_memory_bytes: int
    ocr_languages: tuple[str, ...]
    progress: Progress

    def check_pages(self, pages: int) -> None:
        if pages > self.max_pages:
            raise too_large(f"{pages} pages; RAG_MAX_PAGES is {self.max_pages}")

    def check_unpacked(self, size: int, what: str = "bytes unpacked") -> None:
        if size > self.max_unpacked_bytes:
            raise too_large(f"{size} {what}; RAG_MAX_UNPACKED_BYTES is {self.max_unpacked_bytes}")


@dataclass(frozen=True)
class StockReader:
    """Names a module of `readers` without importing it."""

    module: str

    def __call__(self, path: Path, job: Job) -> Extraction:
        extraction: Extraction = importlib.import_module(f"{__package__}.readers.{self.module}").read(path, job)
        return extraction


def too_large(why: str) -> SkipError:
    error = SkipError(SkipReason.TOO_LARGE)
    error.add_note(why)
    return error


def encrypted() -> TerminalError:
    return TerminalError("encrypted")
