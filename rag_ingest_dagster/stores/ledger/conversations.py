"""Which messages stand around a message. Each look-up reads a few entries of an index, however long the thread."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import msgspec
from sqlalchemy import Integer, Text, bindparam, cast, exists, literal, literal_column, select, union_all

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
from rag_ingest_dagster.domain.ids import DocumentKey, Kind
from rag_ingest_dagster.domain.labels import VOICE_NOTE_OF
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, PUBLIC
from rag_ingest_dagster.domain.work import FOLD, WITHDRAW
from rag_ingest_dagster.stores.ledger.database import LedgerPart, batched
from rag_ingest_dagster.stores.ledger.hashes import Hash
from rag_ingest_dagster.stores.ledger.lists import is_listed
from rag_ingest_dagster.stores.ledger.passages import unpacked
from rag_ingest_dagster.stores.ledger.schema import documents, passages, vectors, versions, work

_GENERATION = bindparam("generation", type_=Text)
_LINES = (
    select(
        documents.c.id,
        cast(documents.c.state, Text),
        passages.c.text,
        passages.c.section,
        vectors.c.vector,
        exists().where(
            work.c.document == documents.c.id, work.c.target.in_([literal(FOLD), literal(WITHDRAW), _GENERATION])
        ),
    )
    .outerjoin(
        passages,
        (passages.c.document == documents.c.id) & (passages.c.generation == _GENERATION) & (passages.c.place == 0),
    )
    .outerjoin(vectors, (vectors.c.text_hash == passages.c.text_hash) & (vectors.c.model == bindparam("model")))
    .where(is_listed(documents.c.id, "ids"))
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
        "opener": (stands_for(bindparam("opener", type_=Hash)), column.turn, "ahead"),
        "answered": (stands_for(bindparam("answered", type_=Hash)), column.turn, "ahead"),
    }
    readable = is_listed(column.visibility, "visibilities") & column.turn.is_not(None)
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
        asked = [{"visibilities": visibilities, **size._asdict(), **_names(message)} for message, size in wanted]
        for rows in self._db.glance(_query(), asked):
            lists = defaultdict(list)
            for name, _, document_id in rows:
                lists[name].append(document_id)
            lists["before"].reverse()
            found.append(dict(lists))
        return found

    def lines(self, document_ids: Iterable[str], generation: Generation) -> tuple[dict[str, Line], list[DocumentKey]]:
        """Those messages that the generation holds as the ledger has them, and the keys of those that it may not."""
        settled, unsettled = {}, []
        values = {"generation": generation.name, "model": generation.model.identity}
        for rows in self._db.glance(_LINES, [values | {"ids": batch} for batch in batched(document_ids)]):
            for name, state, text, section, vector, marked in rows:
                if not (said := state and _read_state(state)):
                    continue
                if marked or vector is None:
                    unsettled.append(DocumentKey(*said.key))
                else:
                    settled[name] = said.line(text, unpacked(vector), partial(_chunk, state, text, section))
        return settled, unsettled


class _Said(msgspec.Struct, gc=False):
    """The little of a state that a line needs, since few lines are ever shown."""

    key: tuple[str, Kind, str]
    created_at: int
    first_at: int | None = None
    visibility: str = PUBLIC
    user_id: str | None = None
    agent_id: str | None = None
    author_name: str | None = None
    thread_id: str | None = None
    reply_to: str | None = None
    channel_id: str | None = None
    metadata: dict[str, Any] = {}

    def line(self, text: str, vector: Any, chunk: Callable[[], IngestChunk]) -> Line:
        _, kind, source_id = self.key
        text, name = ("", None) if self.visibility == CONFIDENTIAL else (text, self.author_name)
        sent_at = self.created_at if self.first_at is None else min(self.first_at, self.created_at)
        said = source_id, text, sent_at, self.user_id or self.agent_id or name, name
        place = self.thread_id, self.reply_to, self.channel_id, self.visibility
        voice_note_of = None if kind == "message" else self.metadata.get(VOICE_NOTE_OF, source_id)
        return Line(*said, *place, vector, voice_note_of, chunk=chunk)


_read_state = msgspec.json.Decoder(_Said | None).decode


def _chunk(state: str, text: str, section: str | None) -> IngestChunk:
    return Document.from_json(json.loads(state)).chunk(0, Passage(text, 0, section)).as_stored()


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
