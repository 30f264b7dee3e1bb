"""Breaks blocks into pieces that each fit in a chunk, and no further."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Tokenizer
from rag_ingest_dagster.text import splitting
from rag_ingest_dagster.text.markdown import TABLE_RULE

MAX_CHUNK_BYTES = 16_000

_BATCH = 256
_MAX_HEADER_SHARE = 0.75


class Gap(IntEnum):
    """What lies before a piece. The wider the gap, the better a place it is for a cut."""

    AFTER_HEADING = 0
    CHARACTER = 1
    WORD = 2
    PHRASE = 3
    LINE = 4
    SENTENCE = 5
    BLOCK = 6
    SECTION = 7


_Splitters = tuple[tuple[Callable[[str], Iterator[str]], Gap], ...]

_BY_WORDS: _Splitters = ((splitting.phrases, Gap.PHRASE), (splitting.words, Gap.WORD))
_PROSE: _Splitters = ((splitting.sentences, Gap.SENTENCE), (splitting.lines, Gap.LINE), *_BY_WORDS)
_CODE: _Splitters = ((splitting.lines, Gap.LINE), *_BY_WORDS)


@dataclass(frozen=True, slots=True)
class Header:
    """A table's header, repeated at the top of a chunk that starts among its rows."""

    text: str = ""
    tokens: int = 0
    size: int = 0


NO_HEADER = Header()


@dataclass(slots=True)
class Piece:
    text: str
    """With the white space after it, so that neighbours are joined by adding them."""
    gap: Gap
    kind: str
    section: str | None
    depth: int = 0
    """The level of a heading."""
    header: Header = NO_HEADER
    tokens: int = 0
    size: int = 0


@dataclass(frozen=True)
class Splitter:
    tokenizer: Tokenizer
    max_tokens: int

    def fits(self, tokens: int, size: int, header: Header = NO_HEADER) -> bool:
        return tokens + header.tokens <= self.max_tokens and size + header.size <= MAX_CHUNK_BYTES

    def fitting(self, pieces: Iterable[Piece], splitters: _Splitters | None = None) -> Iterator[Piece]:
        """Measures the pieces, and replaces each one that is too long by its parts."""
        remaining = iter(pieces)
        while batch := list(islice(remaining, _BATCH)):
            self._measure(batch)
            for piece in batch:
                if self.fits(piece.tokens, len(piece.text.strip().encode()), piece.header):
                    yield piece
                elif splitters is None and piece.kind == "table":
                    yield from self._rows(piece)
                elif splitters is None:
                    yield from self.split(piece, _CODE if piece.kind == "code" else _PROSE)
                else:
                    yield from self.split(piece, splitters)

    def split(self, piece: Piece, splitters: _Splitters = _PROSE) -> Iterator[Piece]:
        """The piece in smaller parts, by the gentlest of the splitters that finds a place to cut."""
        for position, (cut, gap) in enumerate(splitters):
            if len(next(cut(piece.text))) < len(piece.text):
                return self.fitting(_parts(piece, cut(piece.text), gap), splitters[position + 1 :])
        if len(piece.text) == 1 and piece.header is not NO_HEADER:
            return self.fitting([replace(piece, header=NO_HEADER)], ())
        if len(piece.text) == 1:
            raise TerminalError(f"one character needs more than {self.max_tokens} tokens; raise RAG_CHUNK_TOKENS")
        width = max(1, min(len(piece.text), self.max_tokens) // 2)
        return self.fitting(_parts(piece, splitting.fragments(piece.text, width), Gap.CHARACTER), ())

    def _measure(self, batch: list[Piece]) -> None:
        for piece in batch:
            piece.size = len(piece.text.encode())
        # What is too long in bytes is split whatever its tokens, and so never reaches the tokenizer whole.
        countable = [piece for piece in batch if len(piece.text.strip()) <= MAX_CHUNK_BYTES]
        counts = self.tokenizer.count([piece.text.strip() for piece in countable]) if countable else []
        for piece, tokens in zip(countable, counts, strict=True):
            piece.tokens = tokens

    def _rows(self, table: Piece) -> Iterator[Piece]:
        top = list(islice(splitting.lines(table.text), 2))
        text = "".join(top) if TABLE_RULE.fullmatch(top[-1]) else top[0]
        size = len(text.encode())
        if len(text) < len(table.text) and size <= MAX_CHUNK_BYTES * _MAX_HEADER_SHARE:
            tokens = self.tokenizer.count([text])[0]
            if tokens <= self.max_tokens * _MAX_HEADER_SHARE:
                yield replace(table, text=text, tokens=self.tokenizer.count([text.strip()])[0], size=size)
                body = replace(table, gap=Gap.AFTER_HEADING, header=Header(text, tokens, size))
                yield from self.fitting(_parts(body, splitting.lines(table.text[len(text) :]), Gap.LINE), _PROSE)
                return
        # A header that fills a chunk leaves no room for rows beside it, so it is given once.
        yield from self.fitting(_parts(table, splitting.lines(table.text), Gap.LINE), _PROSE)


def _parts(whole: Piece, texts: Iterable[str], gap: Gap) -> Iterator[Piece]:
    for position, text in enumerate(texts):
        yield Piece(text, gap if position else whole.gap, whole.kind, whole.section, whole.depth, whole.header)
