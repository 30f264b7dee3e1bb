"""What a reader of a file does not take for its text: words that are struck out or hidden.

A gap stands in their place until the paragraph is whole, so that what was around them is spaced as it should be.
"""

import re
from collections.abc import Mapping
from typing import Any

GAP = "\ufdd8"
"""Unicode reserves it for a program's internal use."""

_GAPS = re.compile(f"(?<![ \t\xa0])[ \t\xa0]*+{GAP}[{GAP} \t\xa0]*+")
_NO_SPACE_BEFORE = "\r\n.,;:!?)"


def gap(text: str | None = None) -> str:
    """For that text. It keeps its neighbours apart only if it began or ended with a space."""
    return f"{GAP} " if text and text != text.strip() else GAP


def closed(text: str) -> str:
    def spacing(found: re.Match[str]) -> str:
        before, after = text[max(found.start() - 1, 0) : found.start()], text[found.end() : found.end() + 1]
        return "" if not found[0].strip(GAP) or before in "\r\n(" or after in _NO_SPACE_BEFORE else " "

    return _GAPS.sub(spacing, text) if GAP in text else text


def box(ticked: bool) -> str:
    """A form's tick box, as Word writes it."""
    return "☒" if ticked else "☐"


def inherited(styles: Mapping[str, tuple[str | None, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
    """Of styles, each with its parent's name and what it sets: all that each sets, for those that set anything."""
    whole: dict[str | None, dict[str, Any]] = {}
    for name in styles:
        line: list[str] = []
        parent: str | None = name
        while parent is not None and parent in styles and parent not in whole:
            whole[parent] = {}
            line.append(parent)
            parent = styles[parent][0]
        for each in reversed(line):
            whole[each] = whole.get(styles[each][0], {}) | styles[each][1]
    return {name: settings for name, settings in whole.items() if name and settings}
