"""Turns a document's blocks into passages that fit the model, follow the structure, and mostly survive an edit.

Pieces are joined gap by gap, narrow gaps first, and gaps of one width in an order that is set by the text after them.
No decision depends on a position in the document, so an edit moves only the cuts near it.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, groupby, islice

from rag_ingest_dagster.domain.chunks import cut_citation
from rag_ingest_dagster.domain.text import Block, Passage, Tokenizer
from rag_ingest_dagster.text.markdown import heading_name
from rag_ingest_dagster.text.pieces import MAX_CHUNK_BYTES, NO_HEADER, Gap, Piece, Splitter

_SMALL_SHARE = 0.3
"""A run of pieces under this share of the limit joins a neighbour. Larger chunks cost more to embed after an edit."""
_WINDOW = 4096
_LIKELY_CHARACTERS_PER_TOKEN = 4


def chunk_blocks(blocks: Sequence[Block], tokenizer: Tokenizer, max_tokens: int) -> list[Passage]:
    splitter = Splitter(tokenizer, max_tokens)
    outline = _Outline()
    passages: list[Passage] = []
    for page, on_page in _pages_of_parts(blocks):
        pieces = outline.pieces(on_page)
        opening = list(islice(pieces, _WINDOW))
        if len(opening) < _WINDOW and (whole := _as_one_passage(opening, splitter, page)):
            passages.append(whole)
            continue
        for groups in _grouped(splitter.fitting(chain(opening, pieces)), splitter):
            passages.extend(_passages(groups, splitter, page))
    return passages


def _pages_of_parts(blocks: Sequence[Block]) -> Iterator[tuple[int | None, Iterator[Block]]]:
    """The runs of blocks that no passage may span, each with its page."""
    part, after_heading = 0, False

    def place(block: Block) -> tuple[int, int | None]:
        nonlocal part, after_heading
        opens = block.kind in ("heading", "label") and block.level < 0
        # A part's heading stays with the first of the parts within it.
        part, after_heading = part + (opens and not after_heading), opens
        return part, block.page

    return ((page, run) for (_, page), run in groupby((block for block in blocks if block.text.strip()), place))


class _Outline:
    """The headings above the place that has been reached, across pages."""

    def __init__(self) -> None:
        self._path: list[tuple[int, str | None]] = []
        self._section: str | None = None

    def pieces(self, blocks: Iterator[Block]) -> Iterator[Piece]:
        after_heading = False
        for block in blocks:
            is_heading = block.kind == "heading"
            if is_heading or block.kind == "label":
                above = [entry for entry in self._path if entry[0] < block.level]
                self._path = [*above, (block.level, cut_citation(heading_name(block)))]
                self._section = cut_citation(" > ".join(name for _, name in self._path if name))
            if block.kind == "label":
                continue
            gap = Gap.AFTER_HEADING if after_heading else Gap.SECTION if is_heading else Gap.BLOCK
            # A Markdown block brings the line breaks that followed it; a block from a file's reader has none.
            text = block.text if block.text.endswith(("\n", "\r")) else block.text + "\n\n"
            yield Piece(text, gap, block.kind, self._section, block.level if is_heading else 0)
            after_heading = is_heading


def _as_one_passage(pieces: list[Piece], splitter: Splitter, page: int | None) -> Passage | None:
    """The short way for a chat message: one call to the tokenizer."""
    likely_to_fit = min(splitter.max_tokens * _LIKELY_CHARACTERS_PER_TOKEN, MAX_CHUNK_BYTES)
    if sum(len(piece.text) for piece in pieces) > likely_to_fit:
        return None
    text = _text(pieces)
    tokens = splitter.tokenizer.count([text])[0]
    return Passage(text, tokens, _section(pieces), page) if splitter.fits(tokens, len(text.encode())) else None


def _grouped(pieces: Iterator[Piece], splitter: Splitter) -> Iterator[list[list[Piece]]]:
    """Works a window at a time, to bound memory. A window's last groups are formed again with what follows them."""
    window: list[Piece] = []
    while True:
        window.extend(islice(pieces, _WINDOW - len(window)))
        groups = _join(window, splitter) if window else []
        if len(window) < _WINDOW:
            yield groups
            return
        settled = len(groups) - len(groups) // 8
        yield groups[:settled]
        window = [piece for group in groups[settled:] for piece in group]


def _join(pieces: list[Piece], splitter: Splitter) -> list[list[Piece]]:
    tokens = [0, *accumulate(piece.tokens for piece in pieces)]
    sizes = [0, *accumulate(piece.size for piece in pieces)]
    count = len(pieces)
    if splitter.fits(tokens[count], sizes[count], pieces[0].header):
        return [pieces]
    small = splitter.max_tokens * _SMALL_SHARE
    # For the group that ends or starts at each gap, the gap at its other end.
    start_of, end_of = list(range(-1, count)), list(range(1, count + 2))
    for at in sorted(range(1, count), key=lambda at: _joining_order(pieces, at)):
        start, end = start_of[at], end_of[at]
        if not splitter.fits(tokens[end] - tokens[start], sizes[end] - sizes[start], pieces[start].header):
            continue
        if pieces[at].gap > Gap.AFTER_HEADING and end < count and pieces[end].gap == Gap.AFTER_HEADING:
            continue  # A heading that did not fit with its own text does not belong to the text before it either.
        if pieces[at].gap < Gap.LINE or min(tokens[at] - tokens[start], tokens[end] - tokens[at]) < small:
            end_of[start], start_of[end] = end, start
    groups, start = [], 0
    while start < count:
        groups.append(pieces[start : end_of[start]])
        start = end_of[start]
    return groups


def _joining_order(pieces: list[Piece], at: int) -> tuple[int, int, int]:
    piece = pieces[at]
    if piece.gap == Gap.AFTER_HEADING:
        return piece.gap, 0, -at  # Of several headings in a row, the nearest to the text goes first.
    # White space is left out, so that wrapping lines anew or saving with CRLF moves no cut.
    return piece.gap, -piece.depth, zlib.crc32("".join(piece.text[:200].split())[:32].encode())


def _passages(groups: list[list[Piece]], splitter: Splitter, page: int | None) -> Iterator[Passage]:
    """Tokens do not quite add up across a gap, so joined text is counted afresh, and cut again if it is over."""
    texts = [_text(group) for group in groups]
    joined = [text for text, group in zip(texts, groups, strict=True) if not _is_counted(group)]
    counts = iter(splitter.tokenizer.count(joined) if joined else ())
    for text, group in zip(texts, groups, strict=True):
        tokens = group[0].tokens if _is_counted(group) else next(counts)
        if not splitter.fits(tokens, len(text.encode())):
            yield from _passages(_cut_again(group, splitter), splitter, page)
        elif text:
            yield Passage(text, tokens, _section(group), page)


def _cut_again(group: list[Piece], splitter: Splitter) -> list[list[Piece]]:
    if len(group) == 1:
        group = list(splitter.split(group[0]))
    if len(group) == 1:
        return [group]  # One character, which has had to give up its table's header.
    at = max(range(1, len(group)), key=lambda at: (group[at].gap, -abs(2 * at - len(group))))
    return [group[:at], group[at:]]


def _is_counted(group: list[Piece]) -> bool:
    return len(group) == 1 and group[0].header is NO_HEADER


def _text(group: list[Piece]) -> str:
    body = "".join(piece.text for piece in group)
    return "" if body.isspace() else (group[0].header.text + body).strip()


def _section(group: list[Piece]) -> str | None:
    return next((piece for piece in group if piece.kind != "heading"), group[-1]).section
