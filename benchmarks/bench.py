"""What the sections are given: the data, the sizes, and what neighbouring sections share."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import corpus
from benchmarks.tables import Figures

if TYPE_CHECKING:
    from benchmarks.dev import Dev


@dataclass(frozen=True)
class Sizes:
    rounds: int
    page_bytes: int
    chunks_embedded: int
    stream_seconds: int
    single_messages: int
    idle_seconds: int
    messages: tuple[int, int]
    waiting_events: int
    bucket_objects: int
    chunks_searched: tuple[int, int]
    queries: int


FULL = Sizes(3, 2_000_000, 256, 300, 5, 60, (10_000, 100_000), 100_000, 50_000, (10_000, 100_000), 100)
QUICK = Sizes(1, 40_000, 16, 10, 2, 5, (50, 500), 1000, 500, (100, 1000), 10)


class NoDataError(Exception):
    """A section lacks its data."""


@dataclass
class Bench:
    given_folder: Path | None
    edits: Path | None
    retrieval: Path | None
    sizes: Sizes
    scratch: Path
    closing: ExitStack = field(default_factory=ExitStack)
    own_ingests: list[Figures] = field(default_factory=list)

    @cached_property
    def folder(self) -> Path:
        return self.given_folder or corpus.generate(self.scratch / "generated", self.sizes.page_bytes)

    @cached_property
    def sample(self) -> Path:
        corpus.sample(self.folder, self.scratch / "sample", self.sizes.page_bytes)
        return self.scratch / "sample"

    @cached_property
    def pages(self) -> list[Path]:
        return sorted(self.sample.rglob("*.md"))

    @cached_property
    def messages(self) -> Iterator[corpus.Event]:
        return corpus.messages(self.pages)

    @cached_property
    def dev(self) -> "Dev":
        from benchmarks.dev import running_dev

        return self.closing.enter_context(running_dev(self.messages))
