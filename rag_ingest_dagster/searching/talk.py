"""How the messages around one message stand to it. No row holds another's words, so they are joined at query time."""

from collections.abc import Iterable

import numpy as np

from rag_ingest_dagster.domain.clock import HOUR
from rag_ingest_dagster.domain.conversations import Around, Line
from rag_ingest_dagster.domain.records import cached
from rag_ingest_dagster.searching.replies import Array, parent_chances
from rag_ingest_dagster.searching.wording import telling_terms

_PER_HOP = 0.8
"""What a reply to a reply keeps of its tie to the first message."""
_OWN_NEXT, _SECOND_THOUGHTS = 3, 48 * HOUR
_HALVING_PAUSE = 6 * HOUR


class Talk:
    """Each array has a value for each of `lines`. A stated thread or reply overrules the estimate."""

    _estimated: Array

    def __init__(self, around: Around) -> None:
        """Only `Talk.of` finishes it."""
        self.own = around.own
        in_place = _unique([*around.opener, *reversed(around.before), around.own, *around.after])
        placed = {line.source_id for line in in_place}
        earlier = [line for line in around.answered if line.source_id not in placed]
        later = sorted((*around.thread, *around.replies), key=lambda line: line.turn)
        self.lines = _unique([*earlier, *in_place, *later])
        self.places = [line.place for line in self.lines]
        self.vectors = np.array([line.vector for line in self.lines])
        self._rows = {line.voice_note_of or line.source_id: place for place, line in enumerate(self.lines)}
        self.at = self._rows[self.own.voice_note_of or self.own.source_id]
        self._in_place = slice(len(earlier), len(earlier) + len(in_place))
        self.stated = {line.source_id for line in (*around.answered, *later)}
        self._opens_thread = bool(around.thread)
        self.offsets = np.arange(len(self.lines)) - self.at
        """How many messages after it each stands. Its thread and its replies count from it."""
        self.offsets[self._in_place.stop :] -= self._in_place.stop - self.at - 1
        self.offsets[: len(earlier)] = -1

    @classmethod
    def of(cls, arounds: Iterable[Around]) -> list["Talk"]:
        talks = list(map(cls, arounds))
        for talk, chances in zip(talks, parent_chances([each.lines[each._in_place] for each in talks]), strict=True):
            talk._estimated = chances
        return talks

    @cached
    def _parents(self) -> Array:
        """Row i has the chance that i answers each earlier line."""
        parents = np.zeros((len(self.lines),) * 2, dtype=np.float32)
        parents[self._in_place, self._in_place] = self._estimated
        # The estimate goes by the room's own pace, which in a room of few messages may be days.
        times = np.array([line.sent_at for line in self.lines]) / _HALVING_PAUSE
        parents /= 1 + np.abs(times[:, None] - times)
        for place, line in enumerate(self.lines):
            if line.reply_to not in (None, line.thread_id):
                parents[place] = 0
                if (parent := self._rows.get(line.reply_to or "", place)) < place:
                    parents[place, parent] = 1
            if line.thread_id not in (None, line.source_id) and place > self._in_place.start:
                # Whatever else it answers, it belongs to its thread.
                opener = self._rows.get(line.thread_id or "", self._in_place.start)
                parents[place, min(opener, place - 1)] += 1 - parents[place].sum()
        return parents

    @cached
    def following(self) -> Array:
        """The chance that each comes of it through a chain of replies, less for a longer chain."""
        return np.linalg.solve(np.eye(len(self.lines)) - _PER_HOP * self._parents, self._parents[:, self.at]).astype(
            np.float32
        )

    @cached
    def together(self) -> Array:
        """The chance that each is of one conversation with it."""
        chances = np.eye(len(self.lines), dtype=np.float32)
        for place in range(1, len(self.lines)):
            chances[place, :place] = chances[:place, place] = self._parents[place, :place] @ chances[:place, :place]
        return np.maximum(chances[self.at], [line.source_id in self.stated for line in self.lines])

    def sides(self, likely: float) -> tuple[list[Line], list[Line]]:
        """The lines before it and after it: those that say they belong, then those that likely do, then the nearest."""

        def remoteness(place: int) -> tuple[bool, bool, int]:
            return (
                self.lines[place].source_id not in self.stated,
                self.together[place] < likely,
                abs(self.offsets[place]),
            )

        places = sorted(set(range(len(self.lines))) - {self.at}, key=remoteness)
        before = [self.lines[place] for place in places if place < self.at]
        after = [self.lines[place] for place in places if place > self.at]
        # Whoever opens a thread is answered there, and the channel moves on.
        return before, [line for line in after if not self._opens_thread or line.source_id in self.stated]

    def continuing(self, likely: float) -> set[str]:
        """The later lines that likely belong to it, share a word with it, or are its author's soon after."""
        later = list(zip(self.lines, self.together, strict=True))[self.at + 1 :]
        terms = telling_terms(self.own.text)
        soon = (line for line, _ in later if line.sent_at - self.own.sent_at < _SECOND_THOUGHTS)
        own_next = [line.source_id for line in soon if line.author == self.own.author][:_OWN_NEXT]
        return {line.source_id for line, chance in later if chance >= likely or terms & telling_terms(line.text)}.union(
            own_next
        )


def _unique(lines: list[Line]) -> list[Line]:
    return list({line.source_id: line for line in lines}.values())
