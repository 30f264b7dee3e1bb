"""Ways to cut a text that is too long, from gentle to blunt. The parts always add up to the text."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator

_SENTENCE_END = re.compile(
    # The look-behinds pass over a list item's number, an initial and a title such as "Mr."
    r"[.!?…؟।](?<!^\d\.)(?<!\n\d\.)(?<!\n\d\d\.)(?<!\b[A-ZА-ЯІЇЄ]\.)(?<!\b[MDS]r\.)(?<!\b(?:Mrs|Sra)\.)"
    r"""["'”’»)\]*_]{0,3}+\s++(?![a-zа-яіїєґ])"""
    r"|[。！？][。！？」』”）]*+\s*+"
    r"|[\r\n](?=[ \t]{0,16}+(?:[-*+•]|\d{1,3}[.)])[ \t])"
)
_LINE_END = re.compile(r"[\r\n](?>[ \t]*+[\r\n])*+")
_SPACE = re.compile(r"\s++")
_JOINER = "\u200d"


def _landmark(text: str, position: int) -> int:
    """An arbitrary number for a place in a text, which only an edit of the next few characters changes."""
    return zlib.crc32(text[position : position + 12].encode())


def sentences(text: str) -> Iterator[str]:
    """A list item counts as a sentence."""
    return _cut_at(text, (end.end() for end in _SENTENCE_END.finditer(text)))


def lines(text: str) -> Iterator[str]:
    return _cut_at(text, (end.end() for end in _LINE_END.finditer(text)))


def phrases(text: str) -> Iterator[str]:
    """Runs of about eight words: single words would make millions of parts of a large text."""
    return _cut_at(text, (end.end() for end in _SPACE.finditer(text) if _landmark(text, end.end()) % 8 == 0))


def words(text: str) -> Iterator[str]:
    return _cut_at(text, (end.end() for end in _SPACE.finditer(text)))


def fragments(text: str, width: int) -> Iterator[str]:
    """Parts of at most `width` characters, which keep a letter with its accents where the width allows."""
    start = 0
    while len(text) - start > width:
        places = range(start + width, start + width // 2, -1)
        # Choosing by content, not by distance, lets the cuts fall back into step soon after an edit.
        ranked = sorted(places, key=lambda place: text[place : place + 4], reverse=True)
        end = next((place for place in ranked if not _within_glyph(text, place)), ranked[0])
        yield text[start:end]
        start = end
    yield text[start:]


def _within_glyph(text: str, place: int) -> bool:
    after = text[place]
    is_skin_tone = "\U0001f3fb" <= after <= "\U0001f3ff"
    return is_skin_tone or _JOINER in (text[place - 1], after) or unicodedata.category(after).startswith("M")


def _cut_at(text: str, places: Iterable[int]) -> Iterator[str]:
    start = 0
    for place in places:
        if place < len(text):
            yield text[start:place]
            start = place
    yield text[start:]
