"""The messages of a channel, a thread or a time that one reader may read, walked in either direction."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import literal, select

from rag_ingest_dagster.domain.clock import to_micros
from rag_ingest_dagster.domain.conversations import message_name, thread_name, turn
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC
from rag_ingest_dagster.stores.ledger.conversations import stands_for
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.hashes import Hash
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.ledger.schema import documents, tallies

_COLUMN = documents.c


class Position(NamedTuple):
    """Where a message stands. It stays good when that message is gone."""

    sent_at: int
    source_id: str

    @classmethod
    def of(cls, state: Document) -> "Position":
        return cls(state.sent_at, state.key.source_id)


def in_thread(team_id: str, opener_id: str) -> Any:
    """The message that opens it, those that name it as their thread, and direct replies to it."""
    return (
        stands_for(literal(DocumentKey(team_id, "message", opener_id).id, Hash))
        | (_COLUMN.conversation == thread_name(team_id, opener_id))
        | (_COLUMN.answers == message_name(team_id, opener_id))
    )


def sent_within(since: datetime | None, until: datetime | None) -> list[Any]:
    """Both ends count."""
    start = [] if since is None else [_COLUMN.turn >= turn(to_micros(since), "")]
    return start + ([] if until is None else [_COLUMN.turn < turn(to_micros(until) + 1, "")])


def visibilities_in_use(database: Database, team_id: str) -> tuple[str, ...]:
    """A reader with these reads all that the team has."""
    used = database.values(select(tallies.c.visibility).where(tallies.c.team_id == team_id).distinct())
    return tuple(sorted({PUBLIC, CHANNEL_MEMBERS, *filter(None, used)}))


class Timeline:
    def __init__(self, database: Database, reach: Reach) -> None:
        self._db, self._reach, self._team_id = database, reach, reach.reader.team_id
        self._readable = select(_COLUMN.state).where(_COLUMN.turn.is_not(None), reach.condition)

    def message(self, source_id: str) -> Document | None:
        """A voice note is known by its file's id too."""
        named = (
            stands_for(literal(self._id(source_id), Hash)),
            _COLUMN.id == DocumentKey(self._team_id, "media", source_id).id,
        )
        return next((found for each in named for found in self.walk([each], None, 1)), None)

    def walk(self, conditions: Sequence[Any], start: Position | None, count: int, back: bool = False) -> list[Document]:
        """So many messages after `start`, or with `back` before it, the nearest first. Fewer only at the end."""
        order = [column.desc() if back else column for column in (_COLUMN.turn, _COLUMN.id)]
        found: list[Document] = []
        while len(found) < count:
            query = self._readable.where(*conditions, *self._beyond(start, back)).order_by(*order).limit(count)
            states = [Document.from_json(each) for each in self._db.values(query)]
            found += self._reach.readable(states)
            if len(states) < count:
                break
            start = Position.of(states[-1])
        return found[:count]

    def _beyond(self, start: Position | None, back: bool) -> list[Any]:
        if not start:
            return []
        # A turn has only the beginning of a long id.
        here, own = turn(*start), self._id(start.source_id)
        other = _COLUMN.source_id != start.source_id
        if back:
            return [_COLUMN.turn <= here, (_COLUMN.turn < here) | (other & (_COLUMN.id < own))]
        return [_COLUMN.turn >= here, (_COLUMN.turn > here) | (other & (_COLUMN.id > own))]

    def _id(self, source_id: str) -> str:
        return DocumentKey(self._team_id, "message", source_id).id
