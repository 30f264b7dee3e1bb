"""Keeps an answer's citations true: each is a passage that was given, and they count from 1 in order of use."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.searching.matches import Match

NO_ANSWER = "NO_ANSWER"
"""What a model is told to say when the sources do not."""

_MOST_CHARACTERS = 20_000
_MARK = re.compile(
    r"( ?)[\[【]\^?(?:(?:source|passage|fuente|джерело)s? ?)?(\d{1,9}(?: ?[,;–-] ?\d{1,9}){0,11})[\]】]", re.IGNORECASE
)
_LONGEST_MARK = 160
_UNFINISHED = re.compile(r"\s*!?(?:[\[【][^\]】]*)?\Z")
_THINKING = re.compile(r"\A\s*(?:<think>.*?(?:</think>|\Z))?\s*", re.DOTALL)
_CHECKED = re.compile("\0(\\d+)\0")


def without_marks(text: str) -> str:
    """Spaces out what would pass for a citation, or for a picture in Markdown. Code such as `row[ 1 ]` still runs."""
    return _MARK.sub(lambda mark: f"{mark[1]}[ {mark[0].strip()[1:-1]} ]", text).replace("![", "! [")


class Citations:
    def __init__(self) -> None:
        self.matches: list[Match] = []
        self.found_none = False
        """Whether the model has said that the sources do not say."""

    def number(self, match: Match) -> int:
        match = replace(match, features=None)
        if match not in self.matches:
            self.matches.append(match)
        return self.matches.index(match) + 1

    def checked(self, pieces: Iterable[str], given: Sequence[Match]) -> Iterator[str]:
        """A model's text as it comes, with no mark but those of `given`. Nothing, if it says that it has no answer."""
        written, sent = "", 0
        for piece in chain(filter(None, pieces), [""]):
            written += storable(piece).replace("\0", "")
            is_whole = not piece or len(written) > _MOST_CHARACTERS
            opening = (text := _THINKING.sub("", written)).lstrip("*\"'`")
            if opening.startswith(NO_ANSWER):
                self.found_none = True
                return
            if not is_whole and (NO_ANSWER.startswith(opening) or "<think>".startswith(opening)):
                continue
            text = self._renumbered(text, given).rstrip()
            unfinished = None if is_whole else _UNFINISHED.search(text, max(len(text) - _LONGEST_MARK, 0))
            if ready := text[sent : unfinished.start() if unfinished else None]:
                sent += len(ready)
                yield ready
            if is_whole:
                return

    def _renumbered(self, text: str, given: Sequence[Match]) -> str:
        def renumber(mark: re.Match[str]) -> str:
            cited = [given[each - 1] for each in _numbers_in(mark[2], len(given))]
            return mark[1] * bool(cited) + "".join(f"\0{self.number(each)}\0" for each in cited)

        # Taking `[9]` out of `[7[9]]` leaves a mark that nothing has checked, so the true ones hide meanwhile.
        return _CHECKED.sub(r"[\1]", without_marks(_MARK.sub(renumber, text))).replace("![", "! [")


def _numbers_in(listed: str, most: int) -> list[int]:
    """Those from 1 to `most` of a list such as `1, 3-5`."""
    spans = [[int(each) for each in re.findall(r"\d+", part)] for part in re.split("[,;]", listed)]
    return list(dict.fromkeys(n for span in spans for n in range(max(span[0], 1), min(span[-1], most) + 1)))
