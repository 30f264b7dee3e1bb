"""Reads the conversations around messages, and chooses what is shown beside a match."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.clock import DAY
from rag_ingest_dagster.domain.conversations import Line, Size
from rag_ingest_dagster.domain.deadlines import give_way
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.candidates import Candidate, Place
from rag_ingest_dagster.searching.guard import GuardedConversations
from rag_ingest_dagster.searching.rules import LIKELY
from rag_ingest_dagster.searching.talk import Talk

LONG, SHORT = Size(back=12, ahead=36), Size(back=10, ahead=12)
GROUP_SIZE = 10
MOST_GROUPS = 100
"""Each costs a reading of its conversation, so later matches stand alone."""
_POSSIBLE, _SURE = 0.08, 0.5
_PER_LINE = 0.97
_LOOK_AHEAD = 30

Sides = tuple[list[IngestChunk], list[IngestChunk]]
"""What comes before a match and after it, in order."""
ALONE: Sides = [], []


class Talks:
    """Good for one request: it remembers what it has read."""

    def __init__(self, where: SearchFilter, conversations: GuardedConversations) -> None:
        self._conversations = conversations
        self._readable = SearchFilter(where.team_id, where.visibilities, exclude_system=where.exclude_system)
        self._read: dict[str, tuple[Size, Talk]] = {}

    def around(self, wanted: Sequence[tuple[IngestChunk, Size]]) -> list[Talk]:
        give_way()
        unread = [
            (message, size)
            for message, size in wanted
            if not ((known := self._read.get(message.source_id)) and known[0].covers(size))
        ]
        for (message, size), talk in zip(
            unread, Talk.of(self._conversations.around(unread) if unread else ()), strict=True
        ):
            self._read[message.source_id] = size, talk
        return [self._read[message.source_id][1] for message, _ in wanted]

    def _passages(self, chunks: Iterable[IngestChunk], reach: int) -> dict[str, Sides]:
        """For each, the chunks of its own document on either side."""
        spans = {
            each.chunk_id: (each, [each.key.chunk_id(index) for index in _indexes_around(each.chunk_index, reach)])
            for each in chunks
        }
        rows = self._conversations.chunks([name for _, names in spans.values() for name in names])
        found = {}
        for name, (chunk, names) in spans.items():
            # A generated profile follows its document's last chunk, and is no part of the text.
            own = [row for each in names if (row := rows.get(each)) and row.artifact == chunk.artifact]
            own = list(filter(self._readable.admits, own))
            found[name] = (
                [row for row in own if row.chunk_index < chunk.chunk_index],
                [row for row in own if row.chunk_index > chunk.chunk_index],
            )
        return found

    def stated_parents(self, chunks: Sequence[IngestChunk]) -> list[IngestChunk | None]:
        """For each, the message in its `reply_to`, else its thread's first."""
        named = [
            [
                DocumentKey(each.team_id, "message", name).chunk_id(0)
                for name in (each.reply_to, each.thread_id)
                if name and name != each.source_id and each.message_id
            ]
            for each in chunks
        ]
        rows = self._conversations.chunks([name for names in named for name in names])
        return [next((rows[name] for name in names if name in rows), None) for names in named]

    def context(self, chunks: Sequence[IngestChunk], reach: int) -> Iterator[Sides]:
        """Up to `reach` on each side: first a document's own chunks, then what belongs to it, then what is near."""
        size = Size(max(reach, SHORT.back), max(reach, SHORT.ahead))
        self.around([(chunk, size) for chunk in chunks if chunk.message_id])
        passages = self._passages(chunks, reach)
        for chunk in chunks:
            before, after = passages[chunk.chunk_id]
            if chunk.message_id:
                earlier, later = self.around([(chunk, size)])[0].sides(LIKELY)
                before = [*_in_order(earlier[: reach - len(before)]), *before]
                after = [*after, *_in_order(later[: reach - len(after)])]
            yield before, after

    def groups(self, ranked: Iterator[Candidate]) -> Iterator[tuple[Candidate, Sides]]:
        """One match for each conversation or stretch of a document, with the rest of it that matters."""
        head = list(islice(ranked, _LOOK_AHEAD))
        ranks = {each.place: rank for rank, each in enumerate(head)}
        shown: set[Place] = set()
        covered: set[Place] = set()
        threads: dict[str, int] = {}
        count = 0
        for lead in chain(head, ranked):
            kind, source_id, index = lead.place
            place = (kind, source_id, 0 if lead.is_message else index)
            thread = lead.chunk.thread_id or str(lead.chunk.message_id) if lead.is_message else ""
            if place in shown or place in covered or abs(lead.said_at - threads.get(thread, -lead.said_at - DAY)) < DAY:
                continue
            shown.add(place)
            count, sides = count + 1, ALONE
            if count <= MOST_GROUPS and lead.is_message:
                # A forum's topic is a thread too, and goes on for months.
                threads[thread] = lead.said_at
                sides = self._conversation(lead.chunk, ranks, shown, covered)
            elif count <= MOST_GROUPS:
                sides = _stretch(lead, head, shown)
            yield lead, sides

    def _conversation(
        self, lead: IngestChunk, ranks: dict[Place, int], shown: set[Place], covered: set[Place]
    ) -> Sides:
        talk = self.around([(lead, LONG)])[0]
        places = talk.places
        chances = talk.together * [place not in shown for place in places]
        covered.update(place for place, chance in zip(places, chances, strict=True) if chance >= _SURE)
        # Where nothing surely belongs, the possible will do. What follows is likelier the answer, as is what matched.
        belongs = np.flatnonzero(chances >= max(_POSSIBLE, LIKELY * chances.max()))
        worth = chances * _PER_LINE ** np.abs(talk.offsets) * (1 + (talk.offsets > 0))
        worth += [1 / (1 + ranks.get(place, math.inf)) for place in places]
        chosen = sorted(belongs.tolist(), key=lambda at: -worth[at])[:GROUP_SIZE]
        shown.update(places[at] for at in chosen)
        lines = [talk.lines[at] for at in chosen]
        before = [line for line in lines if line.turn < talk.own.turn]
        return _in_order(before), _in_order(line for line in lines if line not in before)


def _stretch(lead: Candidate, others: Sequence[Candidate], shown: set[Place]) -> Sides:
    """The matching chunks that adjoin it."""
    kind, source_id, index = lead.place
    matching = {each.place: each.chunk for each in others if each.place not in shown and not each.is_message}
    sides: Sides = [], []
    for side, step in zip(sides, (-1, 1), strict=True):
        while len(side) < GROUP_SIZE // 2 and (place := (kind, source_id, index + step * (len(side) + 1))) in matching:
            side.append(matching[place])
            shown.add(place)
    return sides[0][::-1], sides[1]


def _indexes_around(index: int, reach: int) -> list[int]:
    return [each for each in range(max(index - reach, 0), index + reach + 1) if each != index]


def _in_order(lines: Iterable[Line]) -> list[IngestChunk]:
    return [line.chunk() for line in sorted(lines, key=lambda line: line.turn)]
