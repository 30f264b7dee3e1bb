"""A message with those around it. No row holds another's words, so they are joined here, when a query is made.

The ledger says who stands where. A neighbour's words come only from its row in the index, and only if that row
passes the caller's filter as a hit would.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from rag_ingest_dagster.domain.chunks import IngestChunk, said_at
from rag_ingest_dagster.domain.clock import HOUR, to_micros
from rag_ingest_dagster.domain.conversations import SYSTEM, turn
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.candidates import Candidate, asks, first_of_each_document
from rag_ingest_dagster.stores.ledger.conversations import Around
from rag_ingest_dagster.stores.vectors.protocol import VectorReader

_LENDERS = 12
_NEW_BORROWERS = 16
"""Of those that no search found, this many are read from the index."""

# The share of its score that a hit lends, from the nearest message on.
_AFTER_A_QUESTION = (0.7, 0.55, 0.45, 0.35)
_AFTER_A_STATEMENT = (0.3, 0.25)
_BEFORE = (0.2, 0.1)
_TO_A_REPLY = 0.8
_TO_A_REPLY_TO_A_STATEMENT = 0.4
_TO_WHAT_IT_ANSWERS = 0.25
_OWN_FOLLOW_UP = 0.5
"""People seldom answer their own questions."""
_HALVING_PAUSE = 6 * HOUR
"""In a channel, silence this long halves the chance that two messages belong to one talk."""


class Conversations(Protocol):
    def around(
        self, messages: Sequence[IngestChunk], visibilities: Sequence[str], *, back: int, ahead: int
    ) -> list[Around]: ...


class Neighbours:
    def __init__(
        self, where: SearchFilter, generation: Generation, vectors: VectorReader, conversations: Conversations
    ) -> None:
        self._where, self._generation, self._vectors = where, generation, vectors
        self._conversations = conversations
        self._readable = SearchFilter(where.team_id, where.visibilities, exclude_system=where.exclude_system)
        self._rows: dict[str, IngestChunk | None] = {}

    def _read(self, chunk_ids: Iterable[str]) -> dict[str, IngestChunk]:
        """Those that the caller may read."""
        wanted = list(dict.fromkeys(chunk_ids))
        if unread := [name for name in wanted if name not in self._rows]:
            rows = (row.chunk.as_stored() for row in self._vectors.fetch(self._generation, unread))
            self._rows |= dict.fromkeys(unread) | {row.chunk_id: row for row in rows if self._readable.admits(row)}
        return {name: row for name in wanted if (row := self._rows[name])}

    def _around(self, messages: Sequence[IngestChunk], back: int, ahead: int) -> list[Around]:
        return self._conversations.around(messages, self._where.visibilities, back=back, ahead=ahead)

    def lend(self, ranked: Sequence[Candidate]) -> list[Candidate]:
        """Each of the best messages lends a part of its score, which must be within 0..1, to those around it."""
        found = first_of_each_document(each for each in ranked if each.chunk.kind == "message")
        lenders = [each for each in found.values() if each.chunk.author_kind != SYSTEM][:_LENDERS]
        arounds = self._around([each.chunk for each in lenders], len(_BEFORE), len(_AFTER_A_QUESTION) + 1)
        lacking: dict[DocumentKey, float] = defaultdict(lambda: 1.0)
        questions: dict[DocumentKey, tuple[float, IngestChunk, float]] = {}
        for lender, around in zip(lenders, arounds, strict=True):
            shares: dict[DocumentKey, float] = {}
            for neighbour, share, answers in _shares(lender.chunk, around):
                key = neighbour.key
                shares[key] = max(share, shares.get(key, 0.0))
                if answers and (key not in questions or questions[key][0] < share * lender.score):
                    questions[key] = share * lender.score, lender.chunk, share
            for key, share in shares.items():
                # Loans add up as chances do, so that no crowd of neighbours outscores a perfect hit.
                lacking[key] *= 1 - share * lender.score
        newcomers = sorted((key for key in lacking if key not in found), key=lambda key: (lacking[key], key))
        rows = self._read(key.chunk_id(0) for key in newcomers[:_NEW_BORROWERS]).values()
        found |= {row.key: Candidate(row, 0.0) for row in rows if self._where.admits(row)}
        for key in found.keys() & questions.keys():
            _, question, share = questions[key]
            found[key] = replace(found[key], answers=question, answer_share=share)
        raised = {
            each.chunk.chunk_id: replace(each, score=1 - (1 - each.score) * lacking[key])
            for key, each in found.items()
            if key in lacking
        }
        return list(({each.chunk.chunk_id: each for each in ranked} | raised).values())

    def answered(self, candidates: Sequence[Candidate]) -> list[IngestChunk | None]:
        """For each, the message in its `reply_to`, else the one that it seems to answer, else its thread's first."""

        def row_of(chunk: IngestChunk, source_id: str | None) -> str:
            other = source_id and source_id != chunk.source_id and chunk.kind == "message"
            return DocumentKey(chunk.team_id, "message", str(source_id)).chunk_id(0) if other else ""

        named = [(row_of(c, c.reply_to), row_of(c, c.thread_id)) for c in (each.chunk for each in candidates)]
        rows = self._read(name for names in named for name in names if name)
        return [
            rows.get(parent) or each.answers or rows.get(opener)
            for each, (parent, opener) in zip(candidates, named, strict=True)
        ]

    def context(self, chunks: Sequence[IngestChunk], reach: int) -> list[tuple[list[IngestChunk], list[IngestChunk]]]:
        """For each, what comes before and after it, in order: a document's chunks, or a conversation's messages."""
        messages = [chunk for chunk in chunks if chunk.kind == "message"]
        arounds = dict(zip((each.chunk_id for each in messages), self._around(messages, reach, reach), strict=True))
        named = [_context_ids(chunk, arounds.get(chunk.chunk_id, Around()), reach) for chunk in chunks]
        rows = self._read(name for sides in named for side in sides for name in side)

        def shown(chunk: IngestChunk, names: list[str]) -> list[IngestChunk]:
            # A generated profile follows its document's last chunk, and is no part of the text.
            return [rows[name] for name in names if name in rows and rows[name].artifact == chunk.artifact][:reach]

        return [
            (shown(chunk, before)[::-1], shown(chunk, after))
            for chunk, (before, after) in zip(chunks, named, strict=True)
        ]


def _shares(lender: IngestChunk, around: Around) -> Iterator[tuple[Document, float, bool]]:
    """Each neighbour with its share, and whether it seems to answer the lender."""
    question = asks(lender)
    for reply in around.replies:
        yield reply, _TO_A_REPLY if question else _TO_A_REPLY_TO_A_STATEMENT, True
    for answered in (*around.answered, *around.opener):
        yield answered, _TO_WHAT_IT_ANSWERS, False
    # Where some have answered in so many words, the rest of the channel has moved on.
    answered_elsewhere = 0.5 if around.replies or around.thread else 1.0
    for following, weight in ((around.thread, 1.0), (around.after, answered_elsewhere)):
        # A reply to another message is part of another talk.
        talk = [each for each in following if each.reply_to in (None, each.thread_id)]
        for each, share in zip(talk, _AFTER_A_QUESTION if question else _AFTER_A_STATEMENT, strict=False):
            own = _OWN_FOLLOW_UP if question and _same_author(lender, each) else 1.0
            yield each, share * weight * own * _closeness(lender, each), question
    for each, share in zip(() if around.answered else around.before, _BEFORE, strict=False):
        yield each, share * _closeness(lender, each), False


def _same_author(one: IngestChunk, other: Document) -> bool:
    author = one.user_id or one.agent_id or one.author_name
    return author is not None and author == (other.user_id or other.agent_id or other.author_name)


def _closeness(lender: IngestChunk, neighbour: Document) -> float:
    if neighbour.thread_id and neighbour.thread_id in (lender.thread_id, lender.source_id):
        return 1.0
    return 1 / (1 + abs(neighbour.sent_at - to_micros(said_at(lender))) / _HALVING_PAUSE)


def _context_ids(chunk: IngestChunk, around: Around, reach: int) -> tuple[list[str], list[str]]:
    """Nearest first: the document's own chunks, and then the first chunk of each neighbouring message."""
    key, index = chunk.key, chunk.chunk_index
    # What it answers and what answers it come before what merely stands near.
    earlier = [*around.answered, *(each for each in around.before if each not in around.replies), *around.opener]
    later = [each for each in (*around.replies, *(around.thread or around.after)) if each not in earlier]
    before, after = _nearest(earlier, reach)[::-1], _nearest(later, reach)
    return (
        [*map(key.chunk_id, range(index - 1, max(index - reach, 0) - 1, -1)), *(each.chunk_id(0) for each in before)],
        [*map(key.chunk_id, range(index + 1, index + reach + 1)), *(each.chunk_id(0) for each in after)],
    )


def _nearest(preferred: Sequence[Document], reach: int) -> list[DocumentKey]:
    """The first few, oldest first."""
    chosen = list({each.key: each for each in preferred}.values())[:reach]
    return [each.key for each in sorted(chosen, key=lambda each: turn(each.sent_at, each.key.source_id))]
