"""A page's words, with their positions, to headings, paragraphs and tables in reading order."""

import bisect
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from more_itertools import split_when

from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.text.extraction.readers.hyphens import BREAK

# Distances are in line heights.
_PIECE_GAP = 0.7
_CELL_GAP = 1.0
_ALIGNED = 0.2
_PARAGRAPH_STEP = 1.6
_HEADING_HEIGHT = 1.25
_TITLE_HEIGHT = 1.7
_MIN_COLUMN_LINES = 3
_MIN_COLUMN_CHARS = 18
_FRONT_MATTER_PAGES = 30
_HYPHENS = ("-", "‐", "‑")
_UNSPACED_END = re.compile(r"(?:\xad|\w[–—]|(?<!\S)\w+/)$")
"""A line may break after these where no space was typed: 1990–1995, and/or. An address may well end in a slash."""
_BULLETS = ("•", "◦", "▪", "●", "■", "‣")


@dataclass(slots=True)
class Span:
    """Text on one line. `top` grows downwards."""

    text: str
    left: float
    right: float
    top: float
    height: float

    @property
    def middle(self) -> float:
        return self.top + self.height / 2

    def level_with(self, other: "Span") -> bool:
        return abs(self.middle - other.middle) < 0.5 * max(self.height, other.height)


Line = list[Span]


def page_blocks(words: Iterable[Span], page: int) -> list[Block]:
    """`words` come in the order in which they were drawn."""
    pieces = _without_page_number(_pieces(words, _PIECE_GAP), page)
    if not pieces:
        return []
    usual = statistics.median(piece.height for piece in pieces for _ in range(len(piece.text) // 8 + 1))
    return [block for column in _columns(pieces) for block in _blocks(_top_down(column), usual, page)]


def _without_page_number(pieces: list[Span], page: int) -> list[Span]:
    """It would land in the middle of the sentence that runs on to the next column or page."""
    if len(pieces) < 2:
        return pieces
    *_, above, last = sorted(pieces, key=lambda piece: piece.middle)
    near = last.text.isdecimal() and len(last.text) <= 4 and page - _FRONT_MATTER_PAGES <= int(last.text) <= page
    apart = last.middle - above.middle > 2 * last.height
    return [piece for piece in pieces if piece is not last] if near and apart else pieces


def _pieces(spans: Iterable[Span], gap: float) -> list[Span]:
    """Joins neighbours on a line that are less than `gap` apart."""

    def are_apart(last: Span, span: Span) -> bool:
        return not last.level_with(span) or max(span.left - last.right, last.left - span.right) >= gap * span.height

    return [_joined(group) for group in split_when(spans, are_apart)]


def _joined(spans: list[Span]) -> Span:
    typical = sorted(spans, key=lambda span: span.height)[len(spans) // 2]
    text = " ".join(span.text for span in spans)
    return Span(text, min(s.left for s in spans), max(s.right for s in spans), typical.top, typical.height)


def _columns(pieces: list[Span]) -> Iterator[list[Span]]:
    """Splits at a gutter. Text across the gutter, such as a title, divides the page into bands."""
    gutter = _gutter(pieces)
    if gutter is None:
        yield pieces
        return
    dividers = sorted(piece.middle for piece in pieces if piece.left < gutter < piece.right)
    parts: dict[tuple[int, int], list[Span]] = {}
    for piece in pieces:
        band = bisect.bisect_right(dividers, piece.middle + piece.height / 2)
        across = band > 0 and dividers[band - 1] > piece.top
        parts.setdefault((band, 0 if across else 1 if piece.left < gutter else 2), []).append(piece)
    full_width: list[Span] = []
    for band in range(len(dividers) + 1):
        full_width += parts.get((band, 0), [])
        left, right = parts.get((band, 1), []), parts.get((band, 2), [])
        if _is_prose(left) or _is_prose(right):
            yield full_width
            full_width = []
            yield from _columns(left)
            yield from _columns(right)
        else:
            full_width += sorted(left + right, key=lambda piece: (round(piece.middle / piece.height), piece.left))
    yield full_width


def _gutter(pieces: list[Span]) -> float | None:
    """A vertical line with running text side by side along it. The columns of a table do not qualify."""
    starts = sorted(round(piece.left) for piece in pieces if len(piece.text) >= _MIN_COLUMN_CHARS)
    edges = [edge for edge, same in itertools.groupby(starts) if len(list(same)) >= _MIN_COLUMN_LINES - 1]
    for edge in edges[:50]:
        gutter = edge - 2
        left = [piece for piece in pieces if piece.right <= gutter]
        right = [piece for piece in pieces if piece.left >= gutter]
        if not left or not right:
            continue
        top = max(min(piece.top for piece in side) for side in (left, right))
        bottom = min(max(piece.top for piece in side) for side in (left, right))
        crossing = sum(piece.left < gutter < piece.right and top < piece.top < bottom for piece in pieces)
        if top < bottom and crossing <= min(len(left), len(right)) / 3 and _is_prose(left) and _is_prose(right):
            return gutter
    return None


def _is_prose(pieces: list[Span]) -> bool:
    """Lines of running text are long, of like width, and often begin in the middle of a sentence."""
    long = [piece for piece in pieces if len(piece.text) >= _MIN_COLUMN_CHARS]
    if len(long) < _MIN_COLUMN_LINES or sum(len(p.text) for p in long) < 0.7 * sum(len(p.text) for p in pieces):
        return False
    widths = sorted(piece.right - piece.left for piece in long)
    even = widths[len(widths) // 2] >= 0.75 * widths[len(widths) * 3 // 4]
    return even and sum(piece.text[0].isalpha() and not piece.text[0].isupper() for piece in long) >= len(long) / 4


def _top_down(pieces: list[Span]) -> list[Line]:
    """Sorts by position, but keeps together the lines that were drawn as one stack, such as an address."""
    stacks = split_when(pieces, lambda last, piece: not (_follows(last, piece) or last.level_with(piece)))
    rows: list[list[list[Span]]] = []
    for stack in sorted(stacks, key=lambda stack: stack[0].middle):
        if rows and rows[-1][0][0].level_with(stack[0]):
            rows[-1].append(stack)
        else:
            rows.append([stack])
    ordered = (piece for row in rows for stack in sorted(row, key=lambda stack: stack[0].left) for piece in stack)
    lines = split_when(ordered, lambda last, piece: not last.level_with(piece))
    return [_pieces(line, _CELL_GAP) for line in lines]


def _follows(above: Span, below: Span, step: float = _PARAGRAPH_STEP) -> bool:
    return 0 < below.middle - above.middle < step * max(above.height, below.height)


def _blocks(lines: list[Line], usual_height: float, page: int) -> Iterator[Block]:
    prose: list[Span] = []
    for cells, same in itertools.groupby(lines, len):
        rows = list(same)
        if cells >= 3 and len(rows) >= 3 and not _is_justified(rows):
            yield from _paragraphs(prose, usual_height, page)
            prose = []
            yield Block("\n".join(" | ".join(cell.text for cell in row) for row in rows), "table", page=page)
        else:
            prose += map(_joined, rows)
    yield from _paragraphs(prose, usual_height, page)


def _is_justified(rows: list[Line]) -> bool:
    """A narrow column stretches its spaces as wide as a table's: alike within a line, and out to the same margins."""
    slack = _ALIGNED * rows[0][0].height
    for row in rows:
        gaps = [after.left - before.right for before, after in itertools.pairwise(row)]
        if max(gaps) - min(gaps) > slack or abs(row[-1].right - rows[0][-1].right) > 2 * slack:
            return False
    # Cells of one width, such as figures, are evenly spaced too, but stand under each other.
    starts = [row[1].left for row in rows]
    words = [cell.text for row in rows for cell in row]
    return max(starts) - min(starts) > slack and sum(word[0].isalpha() for word in words) > len(words) / 2


def _paragraphs(lines: list[Span], usual_height: float, page: int) -> Iterator[Block]:
    steps = sorted((below.middle - above.middle) / above.height for above, below in itertools.pairwise(lines))
    # A paragraph ends at a step clearly longer than the usual one, which is long in double-spaced text.
    limit = min(max(steps[len(steps) // 4], 1) * 1.3, 2.6) if len(steps) > 2 else _PARAGRAPH_STEP
    for paragraph in split_when(lines, lambda above, below: not _continues(above, below, limit)):
        text = _unwrapped(paragraph)
        size = paragraph[0].height / usual_height
        if size >= _HEADING_HEIGHT and len(paragraph) <= 2 and len(text) <= 120 and sum(map(str.isalpha, text)) > 2:
            yield Block(text.replace("\n", " "), "heading", 1 if size >= _TITLE_HEIGHT else 2, page)
        else:
            yield Block(text, page=page)


def _unwrapped(lines: list[Span]) -> str:
    """Keeps a line break only where the next word would have fitted, as in an address or a form."""
    margin = max(line.right for line in lines)
    parts: list[str] = []
    for line, below in itertools.pairwise(lines):
        if line.text.endswith(BREAK) or (line.text[-2:-1].isalnum() and line.text.endswith(_HYPHENS)):
            parts.append(line.text[:-1] + BREAK if below.text[0].isalnum() else f"{line.text}\n")
            continue
        next_word = (len(below.text.partition(" ")[0]) + 3) * below.height * 0.6
        if line.right + next_word < margin and not line.text.endswith("\xad"):
            parts += line.text, "\n"
        else:
            parts += line.text, "" if _UNSPACED_END.search(line.text) else " "
    return "".join([*parts, lines[-1].text])


def _continues(above: Span, below: Span, limit: float) -> bool:
    if above.text.endswith((BREAK, "\xad")):
        return True
    indented = above.text.endswith((".", "!", "?", ":")) and 0.7 < (below.left - above.left) / below.height < 4
    alike = 1 / _HEADING_HEIGHT < above.height / below.height < _HEADING_HEIGHT
    return alike and not indented and not below.text.startswith(_BULLETS) and _follows(above, below, limit)
