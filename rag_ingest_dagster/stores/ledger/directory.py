"""What one reader may know by name or by time: channels, authors, and the messages of a stretch."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Select, or_, select

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.users import Person, name_words
from rag_ingest_dagster.stores.ledger.channels import parts_of
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.ledger.schema import channels, documents, tallies
from rag_ingest_dagster.stores.ledger.tallies import AUTHOR, AUTHOR_SEPARATOR
from rag_ingest_dagster.stores.ledger.timeline import sent_within
from rag_ingest_dagster.stores.ledger.users import Users

_PAGE = 64
_COLUMNS = {
    "channel_id": documents.c.channel_id,
    "source_id": documents.c.source_id,
    **{name: documents.c.state[name].as_string() for name in ("user_id", "project_id")},
}


def _spellings(name: str) -> tuple[str, ...]:
    """Its own first. A room "🍐 Board room" is also typed without its picture, and as `Board-room`."""
    name = name.removeprefix("#")
    words = [word for word in name.split() if any(map(str.isalnum, word))] if " " in name else []
    return (name, " ".join(words), "-".join(words)) if words else (name,)


class Directory:
    """What the reader may not read is as unknown here as what does not exist."""

    def __init__(self, database: Database, reach: Reach) -> None:
        self._db, self._reach, self._team_id = database, reach, reach.reader.team_id
        self._users = Users(database)

    def channels(self, given: Collection[str]) -> dict[str, set[str]]:
        """For each id or name, the ids that it stands for. An id comes before another's name."""
        bare = {each: each.removeprefix("#") for each in given}
        ids = {*given, *bare.values()}
        query = self._told_channels()
        known = self._reach.open_among([row[0] for row in self._db.among(query, channels.c.channel_id, ids)])
        for some in batched(ids) if not known.issuperset(given) else ():
            known |= self._tallied("channel_id", tallies.c.value.in_(some))
        found = {each: known & {each} or known & {bare[each]} for each in given}
        for each in given:
            found[each] |= (
                self._reach.open_among(parts) if (parts := parts_of(self._db, self._team_id, bare[each])) else set()
            )
        if wanted := {bare[each].casefold() for each in given if not found[each]}:
            named = {key: _spellings(name.casefold()) for key, name in self._db.rows(query) if name}
            readable = self._reach.open_among([key for key, names in named.items() if not wanted.isdisjoint(names)])
            for each in (each for each in given if not found[each]):
                name = bare[each].casefold()
                alike = {key for key in readable if name in named[key]}
                found[each] = {key for key in alike if named[key][0] == name} or alike
        return found

    def with_names_as_words(self, text: str) -> str:
        """Has `_` for each character of a channel's name of several words, so that a pattern takes it whole."""
        rows, folded = self._db.rows(self._told_channels().where(channels.c.name.contains(" "))), text.casefold()
        met = [
            (key, each) for key, name in rows for each in _spellings(name) if " " in each and each.casefold() in folded
        ]
        readable = self._reach.open_among([key for key, _ in met]) if met else set()
        for name in sorted({name for key, name in met if key in readable}, key=lambda name: (-len(name), name)):
            text = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", "_" * len(name), text, flags=re.IGNORECASE)
        return text

    def _told_channels(self) -> Select[Any]:
        told = channels.c.described | channels.c.name.is_not(None)
        query = select(channels.c.channel_id, channels.c.name)
        return query.where(channels.c.team_id == self._team_id, told, ~channels.c.deleted, ~channels.c.erased)

    def _tallied(self, label: str, condition: Any) -> set[str]:
        """The values that some readable document has."""
        query = select(tallies.c.value, tallies.c.visibility, tallies.c.channel_id)
        rows = self._db.rows(query.where(tallies.c.team_id == self._team_id, tallies.c.label == label, condition))
        return {row.value for row in self._reach.counted(rows)}

    def authors(self, given: Collection[str]) -> dict[str, set[str]]:
        """For each id or name, those who have written something readable: by id, else whole name, else a part of it."""
        bare = {each: each.removeprefix("@") for each in given}
        known = self._having_written({*given, *bare.values()})
        found = {each: known & {each} or known & {bare[each]} for each in given}
        if not (wanted := {each: words for each in given if not found[each] and (words := name_words(each))}):
            return found
        query = select(tallies.c.value).where(tallies.c.team_id == self._team_id, tallies.c.label == AUTHOR)
        signatures = {
            each: name_words(each.rpartition(AUTHOR_SEPARATOR)[2]) for each in self._db.values(query.distinct())
        }
        firsts = {words[0] for words in wanted.values()}
        # A name that somebody has only in what the reader may not read is no name of theirs.
        names = [
            (each.rpartition(AUTHOR_SEPARATOR)[0], signatures[each])
            for some in batched(each for each, words in signatures.items() if not firsts.isdisjoint(words))
            for each in self._tallied(AUTHOR, tallies.c.value.in_(some))
        ]
        people = [each for some in batched(firsts, 100) for each in self.people(some)]
        writers = self._having_written({each.user_id for each in people})
        names += [(each.user_id, name_words(name)) for each in people if each.user_id in writers for name in each.names]
        for each, words in wanted.items():
            whole = {user_id for user_id, name in names if name == words}
            found[each] = whole or {user_id for user_id, name in names if set(words) <= set(name)}
        return found

    def _having_written(self, user_ids: Collection[str]) -> set[str]:
        signed = (tallies.c.value.startswith(each + AUTHOR_SEPARATOR, autoescape=True) for each in user_ids)
        found = (each for some in batched(signed, 100) for each in self._tallied(AUTHOR, or_(*some)))
        return {each.rpartition(AUTHOR_SEPARATOR)[0] for each in found}

    def people(self, beginnings: Collection[str]) -> list[Person]:
        return self._users.called(self._team_id, beginnings)

    def messages(self, where: SearchFilter, *, newest_first: bool = False) -> Iterator[list[DocumentKey]]:
        """Pages of readable messages and voice notes, in the order sent. Of the filter it knows only the most."""
        place, conditions = documents.c.turn, [self._reach.condition]
        conditions += [_COLUMNS[name].in_(ids) for name, ids in where.ids.items() if name in _COLUMNS]
        conditions += sent_within(where.since, where.until)
        query = select(documents.c.kind, documents.c.source_id).where(place.is_not(None), *conditions).limit(_PAGE)
        query = query.order_by(place.desc() if newest_first else place, documents.c.id)
        read = 0
        while page := self._db.rows(query.offset(read)):
            yield [DocumentKey(self._team_id, *row) for row in page]
            read += len(page)
