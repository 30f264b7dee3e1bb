"""What plain text cannot show: raised and lowered text, so that 10³ does not become 103, and struck or hidden words.

A reader puts marks around a script, and a gap in place of what is unseen, run by run. They are resolved once the
paragraph is whole, because one superscript may be several runs, what it means depends on the text before it, and what
was around a gap must be spaced as it should be.
"""

import dataclasses
import re
from collections.abc import Iterable
from typing import NamedTuple

from rag_ingest_dagster.domain.text import Block


class Script(NamedTuple):
    """Its marks, like the gap, are among the characters that Unicode reserves for a program's internal use."""

    opening: str
    closing: str

    def around(self, text: str) -> str:
        return f"{self.opening}{text}{self.closing}"


RAISED, LOWERED = Script("\ufdd4", "\ufdd5"), Script("\ufdd6", "\ufdd7")
ALIGNMENTS = {"superscript": RAISED, "subscript": LOWERED}
MIN_SHIFT = 4
"""In half points. Less only lines text up."""
GAP = "\ufdd8"

_GAPS = re.compile(f"(?<![ \t\xa0])[ \t\xa0]*+{GAP}[{GAP} \t\xa0]*+")
# The dot of ".NET" ends nothing.
_NO_SPACE_BEFORE = re.compile(r"[\r\n)]|[.,;:!?](?!\w)|$")
_MARK = re.compile("[\ufdd4-\ufdd8]")
_INNERMOST = re.compile("\ufdd4([^\ufdd4-\ufdd7]*+)\ufdd5|\ufdd6([^\ufdd4-\ufdd7]*+)\ufdd7")
_MAX_NESTING = 8
_PLAIN = "0123456789+-−–=()"
_SUPERSCRIPTS = str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾")
_SUBSCRIPTS = str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")
_NUMBER = re.compile(r"(?:[0-9+\-−–=()*†‡]|, ?)+")
_ORDINAL = re.compile(r"st|nd|rd|th|er|re|ère|ème|[oa]s|[rdtmvn][oa]|[а-яіїє]{1,3}", re.IGNORECASE)
_BEFORE_AN_ORDINAL = re.compile(r"\d[.-]?$")
_SIGNS = {"TM": "™", "SM": "℠"}
_SPANISH_ENDINGS = {"o": "º", "a": "ª"}
_BEFORE_A_SPANISH_ENDING = re.compile(r"(?:\d|\b[NnM])\.?$")
_MAX_WORDS = 3
"""More than this is small print."""


def gap(text: str | None = None) -> str:
    """For that text. It keeps its neighbours apart only if it began or ended with a space."""
    return f"{GAP} " if text and text != text.strip() else GAP


def closed(text: str) -> str:
    def spacing(found: re.Match[str]) -> str:
        opens = text[max(found.start() - 1, 0) : found.start()] in "\r\n("
        return "" if not found[0].strip(GAP) or opens or _NO_SPACE_BEFORE.match(text, found.end()) else " "

    return _GAPS.sub(spacing, text) if GAP in text else text


def resolved_blocks(blocks: Iterable[Block]) -> tuple[Block, ...]:
    return tuple(
        dataclasses.replace(block, text=resolved(block.text)) if _MARK.search(block.text) else block for block in blocks
    )


def resolved(text: str) -> str:
    text = closed(text).replace(RAISED.closing + RAISED.opening, "").replace(LOWERED.closing + LOWERED.opening, "")
    for _ in range(_MAX_NESTING):
        text, count = _INNERMOST.subn(_spelled, text)
        if not count:
            break
    return _MARK.sub("", text)


def raised(text: str) -> str:
    """Numbers have characters of their own; anything else follows a caret."""
    if _NUMBER.fullmatch(text):
        return text.translate(_SUPERSCRIPTS)
    return _after("^", text)


def lowered(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return text.translate(_SUBSCRIPTS)
    return _after("_", text)


def _after(sign: str, text: str) -> str:
    if not (any(map(str.isalnum, text)) or "∞" in text) or (text[0], text[-1]) == ("[", "]"):
        return text
    return (
        f"{sign}{text}" if text.isalnum() or len(text) == 1 or re.fullmatch(r"\([^()]*\)", text) else f"{sign}({text})"
    )


def _spelled(found: re.Match[str]) -> str:
    inside = found[found.lastindex or 0]
    text, before = inside.strip(), found.string[max(found.start() - 3, 0) : found.start()]
    if not text:
        return inside
    if sum(word.isalpha() and len(word) > 1 for word in text.split()) > _MAX_WORDS:
        spelled = f" {text}" if before[-1:].isalnum() and inside.startswith(text) else text
    elif found[1] is None:
        spelled = lowered(text)
    elif text in _SPANISH_ENDINGS and _BEFORE_A_SPANISH_ENDING.search(before):
        spelled = _SPANISH_ENDINGS[text]
    elif _ORDINAL.fullmatch(text) and _BEFORE_AN_ORDINAL.search(before):
        spelled = text
    else:
        spelled = _SIGNS.get(text) or raised(text)
    # Without brackets, what follows would seem to belong to it.
    if spelled[0] in "^_" and spelled[-1] != ")" and inside.endswith(text) and _runs_on(found):
        spelled = f"{spelled[0]}({text})"
    return inside.replace(text, spelled, 1)


def _runs_on(found: re.Match[str]) -> bool:
    return found.string[found.end() : found.end() + 1].isalnum()


def box(ticked: bool) -> str:
    """A form's tick box, as Word writes it."""
    return "☒" if ticked else "☐"
