"""Which messages stand around a message. Each look-up reads a few entries of an index, however long the thread."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sqlalchemy import Integer, Text, bindparam, literal_column, select, union_all

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.clock import to_micros
from rag_ingest_dagster.domain.conversations import conversation_name, message_name, thread_name, turn
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import documents


@dataclass
class Around:
    """Each list has the nearest first."""

    before: list[Document] = field(default_factory=list)
    after: list[Document] = field(default_factory=list)
    """In its own thread or channel."""
    thread: list[Document] = field(default_factory=list)
    """The first of the thread that it opens."""
    replies: list[Document] = field(default_factory=list)
    opener: list[Document] = field(default_factory=list)
    """The message that opens its thread, if there is one."""
    answered: list[Document] = field(default_factory=list)
    """The message that it replies to, if there is one."""


@cache
def _query() -> Any:
    column = documents.c
    beside, here = column.conversation == bindparam("conversation"), bindparam("here", type_=Text)
    lists = {
        "before": (beside & (column.turn < here), column.turn.desc(), "back"),
        "after": (beside & (column.turn > here), column.turn, "ahead"),
        "thread": (column.conversation == bindparam("thread"), column.turn, "ahead"),
        "replies": (column.answers == bindparam("message"), column.turn, "ahead"),
        "opener": (column.id == bindparam("opener"), column.turn, "ahead"),
        "answered": (column.id == bindparam("answered"), column.turn, "ahead"),
    }
    readable = column.visibility.in_(bindparam("visibilities", expanding=True)) & column.turn.is_not(None)
    parts = (
        select(literal_column(f"'{name}'").label("list"), column.turn, column.state)
        .where(condition, readable, column.id != bindparam("own"))
        .order_by(order)
        .limit(bindparam(limit, type_=Integer))
        .subquery()
        for name, (condition, order, limit) in lists.items()
    )
    return union_all(*(select(part) for part in parts)).order_by("turn")


class Conversations:
    def __init__(self, database: Database) -> None:
        self._db = database

    def around(
        self, messages: Sequence[IngestChunk], visibilities: Sequence[str], *, back: int, ahead: int
    ) -> list[Around]:
        """As if the messages of other visibilities had never been written, so that no gap gives one away."""
        if not messages:
            return []
        common = {"visibilities": list(visibilities), "back": back, "ahead": ahead}
        found = []
        with self._db.snapshot() as connection:
            for message in messages:
                around = Around()
                for name, _, state in connection.execute(_query(), common | _names(message)):
                    getattr(around, name).append(Document.from_json(state))
                around.before.reverse()
                found.append(around)
        return found


def _names(message: IngestChunk) -> dict[str, str]:
    team, name = message.team_id, message.source_id
    return {
        "own": message.key.id,
        "conversation": conversation_name(message.key, message),
        "here": turn(to_micros(message.sent_at or message.created_at), name),
        "thread": thread_name(team, name),
        "message": message_name(team, name),
        "opener": DocumentKey(team, "message", message.thread_id or name).id,
        "answered": DocumentKey(team, "message", message.reply_to or name).id,
    }
