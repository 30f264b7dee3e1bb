"""Mends a PDF page's characters by where they are drawn: accents join their letters, and struck text goes.

Each character keeps its index, by which its place is looked up.
"""

import ctypes
import itertools
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

NOTHING = "\ufddd"
"""Holds the place of a character that is left out of a word."""

_COMBINING = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING))}]")
_LEFT_BY_ACCENTS = re.compile(f"(?<=[^\\s{NOTHING}])\\s*+{NOTHING}[\\s{NOTHING}]*+(?=.)")
_DOTTED = {"ı": "i", "ȷ": "j"}
# PDFium puts an accent that is drawn by itself after the whole piece of text that it lies on.
_NEAREST_FIRST = (1, -1, 2, 3, *range(-2, -120, -1))

# As shares of the size of the letters.
_TOUCHING = 0.15
_THROUGH = 0.15, 0.55
_OVERHANG = 0.7
# In points.
_THICKEST, _REACH = 2.5, 6
_MOST_LINES = 300
"""A page with more is a drawing."""


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def turned(self, turns: int) -> "_Box":
        return _Box(-self.top, self.left, -self.bottom, self.right).turned(turns - 1) if turns else self


def _box(layer: Any, place: int, turns: int = 0) -> _Box:
    box = raw.FS_RECTF()
    raw.FPDFText_GetLooseCharBox(layer, place, box)
    return _Box(box.left, box.bottom, box.right, box.top).turned(turns)


def with_accents_joined(text: str, layer: Any, turns: int) -> str:
    """TeX, for one, draws a letter and its accent as two glyphs."""
    characters = list(text) if _ACCENT.search(text) else []
    for accent in _ACCENT.finditer(text):
        over = _box(layer, accent.start(), turns)
        for place in (accent.start() + step for step in _NEAREST_FIRST if 0 <= accent.start() + step < len(text)):
            joined = _composed(characters[place], accent[0])
            if joined and _lies_on(over, _box(layer, place, turns)):
                characters[place], characters[accent.start()] = joined, NOTHING
                break

    def spacing(found: re.Match[str]) -> str:
        # PDFium may have taken the step back from the accent for a space, or for a new line.
        before, after = _box(layer, found.start() - 1, turns), _box(layer, found.end(), turns)
        apart = abs(after.left - before.right) > _TOUCHING * (after.top - after.bottom)
        return (" " if apart else NOTHING) * len(found[0])

    return _LEFT_BY_ACCENTS.sub(spacing, "".join(characters)) if NOTHING in characters else text


@lru_cache(maxsize=4096)
def _composed(letter: str, accent: str) -> str | None:
    joined = unicodedata.normalize("NFC", _DOTTED.get(letter, letter) + _COMBINING[accent])
    return joined if letter.isalpha() and len(joined) == 1 else None


def _lies_on(accent: _Box, letter: _Box) -> bool:
    level = abs(accent.bottom - letter.bottom) < (letter.top - letter.bottom) / 2
    return level and letter.left < (accent.left + accent.right) / 2 < letter.right


def without_struck(text: str, layer: pdfium.PdfTextPage) -> str:
    """Of upright text. A rule or a chart's line runs on beyond the words that it crosses, and strikes nothing."""
    lines = list(itertools.islice(_thin_lines(layer.page), _MOST_LINES + 1))
    lines = [*_strike_outs(layer.page), *(lines if len(lines) <= _MOST_LINES else ())]
    characters = list(text) if lines else []
    for line in lines:
        level = (line.bottom + line.top) / 2
        first, last = (
            raw.FPDFText_GetCharIndexAtPos(layer, x, level, _REACH, 1) for x in (line.left + 1, line.right - 1)
        )
        places = [each for each in range(max(first - 1, 0), min(last + 2, len(text))) if not text[each].isspace()]
        boxes = {each: _box(layer, each) for each in places} if 0 <= first <= last < first + 500 else {}
        crossed = [each for each, box in boxes.items() if line.left < (box.left + box.right) / 2 < line.right]
        crossed = [each for each in crossed if _goes_through(layer, each, level)]
        if crossed and any(text[each].isalnum() for each in crossed):
            start, end = boxes[crossed[0]], boxes[crossed[-1]]
            if max(start.left - line.left, line.right - end.right) < _OVERHANG * (start.top - start.bottom):
                for each in crossed:
                    characters[each] = NOTHING
    return "".join(characters) or text


def _goes_through(layer: Any, place: int, level: float) -> bool:
    x, baseline, top = ctypes.c_double(), ctypes.c_double(), _box(layer, place).top
    raw.FPDFText_GetCharOrigin(layer, place, x, baseline)
    return _THROUGH[0] < (level - baseline.value) / max(top - baseline.value, 0.1) < _THROUGH[1]


def _thin_lines(page: pdfium.PdfPage) -> Iterator[_Box]:
    sides = [ctypes.c_float() for _ in range(4)]
    for index in range(raw.FPDFPage_CountObjects(page)):
        drawn = raw.FPDFPage_GetObject(page.raw, index)
        if raw.FPDFPageObj_GetType(drawn) == raw.FPDF_PAGEOBJ_PATH and raw.FPDFPageObj_GetBounds(drawn, *sides):
            line = _Box(*(side.value for side in sides))
            if line.top - line.bottom < _THICKEST < line.right - line.left:
                yield line


def _strike_outs(page: pdfium.PdfPage) -> Iterator[_Box]:
    """What a reviewer has struck, by the box around each line of it."""
    corners = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        if raw.FPDFAnnot_GetSubtype(note) == raw.FPDF_ANNOT_STRIKEOUT:
            for each in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
                raw.FPDFAnnot_GetAttachmentPoints(note, each, corners)
                across, up = (corners.x1, corners.x2, corners.x3), (corners.y1, corners.y2, corners.y3)
                yield _Box(min(across), min(up), max(across), max(up))
        raw.FPDFPage_CloseAnnot(note)
