"""What the sections are given: the data, the sizes, and what neighbouring sections share."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import corpus
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures

if TYPE_CHECKING:
    from benchmarks.dev import Dev
    from benchmarks.growing import GrowingHome


@dataclass(frozen=True)
class Sizes:
    # The command line may change these, and quick sizes are still known for what they are.
    rounds: int = field(default=3, compare=False)
    stream_seconds: int = field(default=300, compare=False)
    page_bytes: int = 2_000_000
    chunks_embedded: int = 256
    single_messages: int = 5
    idle_seconds: int = 60
    messages: tuple[int, int] = (10_000, 100_000)
    stored: tuple[int, int] = (100_000, 1_000_000)
    flood: int = 20_000
    pdf_pages: int = 500
    recording_seconds: int = 600
    shared_messages: int = 4000
    waiting_events: int = 100_000
    bucket_objects: int = 50_000
    chunks_searched: tuple[int, int] = (10_000, 100_000)
    queries: int = 100
    calling_seconds: int = 10
    team_messages: int = 2000
    document_edits: int = 1000
    chat_changes: int = 40
    history: tuple[int, int] = (5000, 50_000)


FULL = Sizes()
QUICK = Sizes(
    rounds=1,
    stream_seconds=10,
    page_bytes=40_000,
    chunks_embedded=16,
    single_messages=2,
    idle_seconds=5,
    messages=(100, 500),
    stored=(1000, 5000),
    flood=500,
    pdf_pages=20,
    recording_seconds=40,
    shared_messages=1000,
    waiting_events=1000,
    bucket_objects=500,
    chunks_searched=(100, 1000),
    queries=10,
    calling_seconds=2,
    team_messages=300,
    document_edits=50,
    chat_changes=5,
    history=(300, 3000),
)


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

        home = self.closing.enter_context(fresh_home())
        return self.closing.enter_context(running_dev(home, self.messages, {}))

    @cached_property
    def growing(self) -> "GrowingHome":
        from benchmarks.growing import GrowingHome

        home = self.closing.enter_context(fresh_home())
        return self.closing.enter_context(closing(GrowingHome(home, self.messages, self.sizes.messages[0])))
