"""Which messages stand around a message. Each look-up reads a few entries of an index, however long the thread."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any

from sqlalchemy import Integer, Text, bindparam, exists, literal_column, select, union_all

from rag_ingest_dagster.domain.chunks import IngestChunk, said_at
from rag_ingest_dagster.domain.clock import to_micros
from rag_ingest_dagster.domain.conversations import (
    Line,
    Size,
    author_of,
    conversation_name,
    message_name,
    thread_name,
    turn,
)
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.labels import VOICE_NOTE_OF
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, PUBLIC
from rag_ingest_dagster.domain.work import FOLD, WITHDRAW
from rag_ingest_dagster.stores.ledger.database import LedgerPart, batched
from rag_ingest_dagster.stores.ledger.passages import unpacked
from rag_ingest_dagster.stores.ledger.schema import documents, passages, vectors, versions, work

_GENERATION = bindparam("generation", type_=Text)
_LINES = (
    select(
        documents.c.id,
        documents.c.state,
        passages.c.text,
        passages.c.section,
        vectors.c.vector,
        exists().where(
            work.c.document == documents.c.id, work.c.target.in_([FOLD, WITHDRAW]) | (work.c.target == _GENERATION)
        ),
    )
    .outerjoin(
        passages,
        (passages.c.document == documents.c.id) & (passages.c.generation == _GENERATION) & (passages.c.place == 0),
    )
    .outerjoin(vectors, (vectors.c.text_hash == passages.c.text_hash) & (vectors.c.model == bindparam("model")))
    .where(documents.c.id.in_(bindparam("ids", expanding=True)))
)


def stands_for(message: Any) -> Any:
    """Of the documents that have a turn: that message, by its document's id, or its voice note."""
    attached = select(versions.c.document).where(versions.c.parent == message)
    return documents.c.id.in_(union_all(select(message), attached))


@cache
def _query() -> Any:
    column = documents.c
    beside, here = column.conversation == bindparam("conversation"), bindparam("here", type_=Text)
    lists = {
        "before": (beside & (column.turn < here), column.turn.desc(), "back"),
        "after": (beside & (column.turn > here), column.turn, "ahead"),
        "thread": (column.conversation == bindparam("thread"), column.turn, "ahead"),
        "replies": (column.answers == bindparam("message"), column.turn, "ahead"),
        "opener": (stands_for(bindparam("opener", type_=Text)), column.turn, "ahead"),
        "answered": (stands_for(bindparam("answered", type_=Text)), column.turn, "ahead"),
    }
    readable = column.visibility.in_(bindparam("visibilities", expanding=True)) & column.turn.is_not(None)
    parts = (
        select(literal_column(f"'{name}'").label("list"), column.turn, column.id)
        .where(condition, readable, column.id != bindparam("own"))
        .order_by(order)
        .limit(bindparam(limit, type_=Integer))
        .subquery()
        for name, (condition, order, limit) in lists.items()
    )
    return union_all(*(select(part) for part in parts)).order_by("turn")


class Conversations(LedgerPart):
    def around(
        self, wanted: Sequence[tuple[IngestChunk, Size]], visibilities: Sequence[str]
    ) -> list[dict[str, list[str]]]:
        """For each message, the ids in each list of an `Around`, among the messages of those visibilities."""
        found = []
        with self._db.snapshot() as connection:
            for message, size in wanted:
                lists = defaultdict(list)
                values = {"visibilities": list(visibilities), **size._asdict(), **_names(message)}
                for name, _, document_id in connection.execute(_query(), values).all():
                    lists[name].append(document_id)
                lists["before"].reverse()
                found.append(dict(lists))
        return found

    def lines(self, document_ids: Iterable[str], generation: Generation) -> tuple[dict[str, Line], list[DocumentKey]]:
        """Those messages that the generation holds as the ledger has them, and the keys of those that it may not."""
        settled, unsettled = {}, []
        for batch in batched(document_ids):
            values = {"ids": batch, "generation": generation.name, "model": generation.model.identity}
            for name, state, text, section, vector, marked in self._db.rows(_LINES, values):
                if state and (marked or vector is None):
                    unsettled.append(DocumentKey(*state["key"]))
                elif state:
                    settled[name] = _line(state, Passage(text, 0, section), unpacked(vector))
        return settled, unsettled


def _line(state: dict[str, Any], passage: Passage, vector: Any) -> Line:
    """Straight from a state's JSON, since few of them are ever shown."""
    readable, created_at = state.get("visibility") != CONFIDENTIAL, state["created_at"]
    name = state.get("author_name") if readable else None
    _, kind, source_id = state["key"]
    return Line(
        source_id,
        passage.text if readable else "",
        min(state.get("first_at", created_at), created_at),
        state.get("user_id") or state.get("agent_id") or name,
        name,
        state.get("thread_id"),
        state.get("reply_to"),
        state.get("channel_id"),
        state.get("visibility", PUBLIC),
        vector,
        None if kind == "message" else state.get("metadata", {}).get(VOICE_NOTE_OF, source_id),
        chunk=partial(_chunk, state, passage),
    )


def _chunk(state: dict[str, Any], passage: Passage) -> IngestChunk:
    return Document.from_json(state).chunk(0, passage).as_stored()


def line_of(row: IngestChunk, vector: Any) -> Line:
    said = row.source_id, row.text, to_micros(said_at(row)), author_of(row), row.author_name
    place = row.thread_id, row.reply_to, row.channel_id, row.visibility
    voice_note_of = None if row.kind == "message" else row.message_id or row.source_id
    return Line(*said, *place, vector, voice_note_of, chunk=lambda: row)


def _names(message: IngestChunk) -> dict[str, str]:
    team, name = message.team_id, message.message_id or message.source_id
    return {
        "own": message.key.id,
        "conversation": conversation_name(message.key, message),
        "here": turn(to_micros(message.sent_at or message.created_at), message.source_id),
        "thread": thread_name(team, name),
        "message": message_name(team, name),
        "opener": DocumentKey(team, "message", message.thread_id or name).id,
        "answered": DocumentKey(team, "message", message.reply_to or name).id,
    }
