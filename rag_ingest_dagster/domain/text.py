"""Text on its way from a source to chunks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

Progress = Callable[[float], None]
"""Told the finished share of a long job, from 0 to 1."""

_SURROGATE = re.compile("[\ud800-\udfff]")


def storable(text: str) -> str:
    """PostgreSQL takes no NUL, and UTF-8 has no place for half an emoji, which a cut message often ends in."""
    return _SURROGATE.sub("\ufffd", text).replace("\0", " ")


@dataclass(frozen=True)
class Block:
    """One unit of a document's structure. A table has a row on each line, and its first line is the header."""

    text: str
    kind: Literal["heading", "paragraph", "code", "table", "label"] = "paragraph"
    """A label is a heading that only names its section, and stands in no passage's text."""
    level: int = 0
    """Of a heading. One below 0 opens a part, such as a file in an archive, that shares no passage with another."""
    page: int | None = None


@dataclass(frozen=True)
class Extraction:
    blocks: tuple[Block, ...]
    title: str | None = None
    pages: int | None = None
    links: tuple[str, ...] = ()
    """The targets of links whose markup the blocks have lost."""


@dataclass(frozen=True)
class Passage:
    """A chunk's text and its place in the document."""

    text: str
    tokens: int
    """Of all that is embedded."""
    section: str | None = None
    page: int | None = None
    artifact: str | None = None
    header: str | None = None

    @property
    def embedded(self) -> str:
        return f"{self.header}\n{self.text}" if self.header else self.text


class Tokenizer(Protocol):
    """A model's tokens, with no special tokens, prompt or truncation."""

    def count(self, texts: Sequence[str]) -> list[int]: ...

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """Each token's start and end, in characters."""
        ...
