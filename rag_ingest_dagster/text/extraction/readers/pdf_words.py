"""The words of a PDF page's text layer, with their places, and with what is raised or lowered in them."""

import contextlib
import ctypes
import itertools
import math
import re
import statistics
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from more_itertools import split_when

from rag_ingest_dagster.text.extraction.readers.hyphens import BREAK
from rag_ingest_dagster.text.extraction.readers.layout import Span
from rag_ingest_dagster.text.extraction.readers.marks import LOWERED, RAISED, Script, resolved
from rag_ingest_dagster.text.extraction.readers.pdf_shown import NOTHING, with_accents_joined, without_struck

# PDFium puts one of these two in place of a hyphen and the line break after it.
_WORD = re.compile(rf"(?!{NOTHING})[^\s\x02\ufffe]+(?<!{NOTHING})[\x02\ufffe]?")
_SPELLED_OUT = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_SPELLED_OUT |= {0x02: BREAK, 0xFFFE: BREAK, ord(NOTHING): ""}
_DIGIT = re.compile(r"\d")

# As shares of the size of the letters on the line.
_TOUCHING = 0.12
_SIZES = 0.45, 0.9
_RAISED_BY = 0.15
_LOWERED_BY = 0.05
_MAX_SHIFT = 0.7
_MAX_CHARACTERS = 200


class _Word(NamedTuple):
    span: Span
    places: range
    """Of its characters in the layer."""
    uneven: bool


def words(page: pdfium.PdfPage) -> list[Span]:
    """PDFium sorts each line from left to right as the page is shown, so the page is turned to stand upright."""
    shown = page.get_rotation()
    with contextlib.closing(page.get_textpage()) as text:
        layer = _Layer(text)
        if (upright := -90 * layer.turns % 360) == shown:
            return list(layer.words())
    page.set_rotation(upright)
    with contextlib.closing(page.get_textpage()) as text:
        spans = list(_Layer(text).words())
    page.set_rotation(shown)
    return spans


class _Layer:
    def __init__(self, layer: pdfium.PdfTextPage) -> None:
        count = layer.count_chars()
        self._text = layer.get_text_range() if count else ""
        if len(self._text) != count:
            # Positions are looked up by index, and the text above has left out or merged some characters.
            self._text = "".join(chr(min(raw.FPDFText_GetUnicode(layer, index), 0x10FFFF)) for index in range(count))
        self._handle = layer.raw
        self._layer, found = layer, list(_WORD.finditer(self._text))
        sample = found[:: len(found) // 15 + 1]
        angles = [round(raw.FPDFText_GetCharAngle(layer, word.start()) / (math.pi / 2)) % 4 for word in sample]
        self.turns = statistics.mode(angles or [0])
        self._first, self._last = raw.FS_RECTF(), raw.FS_RECTF()

    def words(self) -> Iterator[Span]:
        self._text = with_accents_joined(self._text, self._handle, self.turns)
        if not self.turns:
            self._text = without_struck(self._text, self._layer)
        found = map(self._word, _WORD.finditer(self._text))
        for touching in split_when(found, lambda before, after: not _touch(before.span, after.span)):
            yield from self._joined(touching)

    def _word(self, word: re.Match[str]) -> _Word:
        first, last = self._first, self._last
        raw.FPDFText_GetLooseCharBox(self._handle, word.start(), first)
        raw.FPDFText_GetLooseCharBox(self._handle, word.end() - 1, last)
        left, right = min(first.left, last.left), max(first.right, last.right)
        bottom, top = min(first.bottom, last.bottom), max(first.top, last.top)
        # A landscape page is often an upright one with its text turned.
        for _ in range(self.turns):
            left, right, bottom, top = -top, -bottom, left, right
        span = Span(_spelled(word[0]), left, right, -top, max(top - bottom, 0.1))
        # Looking at every character would double the time, so it is kept for where the ends differ, and for digits.
        places, usual = range(*word.span()), self._height(first)
        uneven = abs(self._height(last) - usual) > 0.05 * usual
        if not uneven and len(places) > 2 and not word[0].isalpha():
            inner = (digit.start() for digit in _DIGIT.finditer(self._text, word.start() + 1, word.end() - 1))
            uneven = any(self._height_at(place) < 0.95 * usual for place in inner)
        return _Word(span, places, uneven)

    def _height(self, box: raw.FS_RECTF) -> float:
        return float(box.right - box.left if self.turns % 2 else box.top - box.bottom)

    def _height_at(self, place: int) -> float:
        raw.FPDFText_GetLooseCharBox(self._handle, place, self._last)
        return self._height(self._last)

    def _joined(self, touching: list[_Word]) -> list[Span]:
        """PDFium may put a space or a line break before a superscript, so words that touch are looked at together."""
        spans = [word.span for word in touching]
        if len(touching) < 2 and not any(word.uneven for word in touching):
            return spans
        places = [place for word in touching for place in word.places]
        if len(places) > _MAX_CHARACTERS:
            return spans
        metrics = {place: self._size_and_baseline(place) for place in places}
        base = max(places, key=lambda place: (self._text[place].isalnum(), round(metrics[place][0], 1)))
        scripts = {place: _script(*metrics[place], *metrics[base]) for place in places}
        if not any(scripts.values()):
            return spans
        parts = []
        for index, word in enumerate(touching):
            if index and not scripts[touching[index - 1].places[-1]] and not scripts[word.places[0]]:
                parts.append(" ")
            for script, same in itertools.groupby(word.places, scripts.get):
                text = _spelled("".join(self._text[place] for place in same))
                parts.append(script.around(text) if script else text)
        main = next(word.span for word in touching if base in word.places)
        # The line's own height is kept, or a superscript would make a heading of it.
        box = self._word(next(_WORD.finditer(self._text, base, base + 1))).span if self._text[base].isalnum() else main
        return [Span(resolved("".join(parts)), spans[0].left, max(s.right for s in spans), box.top, box.height)]

    def _size_and_baseline(self, place: int) -> tuple[float, float]:
        matrix, x, y = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetMatrix(self._handle, place, matrix)
        raw.FPDFText_GetCharOrigin(self._handle, place, x, y)
        size = abs(raw.FPDFText_GetFontSize(self._handle, place)) * math.hypot(matrix.c, matrix.d)
        return size, (y.value, x.value, -y.value, -x.value)[self.turns]


def _touch(before: Span, after: Span) -> bool:
    height = max(before.height, after.height)
    # A superscript over a subscript starts where that one did.
    near = before.left < after.left + height and -height < after.left - before.right < _TOUCHING * height
    return near and abs(before.middle - after.middle) < _MAX_SHIFT * height and not before.text.endswith(BREAK)


def _script(size: float, baseline: float, usual_size: float, usual_baseline: float) -> Script | None:
    shift = (baseline - usual_baseline) / (usual_size or 1)
    if not _SIZES[0] * usual_size < size < _SIZES[1] * usual_size or abs(shift) > _MAX_SHIFT:
        return None
    return RAISED if shift > _RAISED_BY else LOWERED if shift < -_LOWERED_BY else None


def _spelled(text: str) -> str:
    text = text.translate(_SPELLED_OUT)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
