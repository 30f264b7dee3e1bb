"""Reads channels' histories a page at a time, newest first. A cursor moves only after its page is captured."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import Any

from rag_ingest_dagster.capture.absent import versions_of
from rag_ingest_dagster.connections.access import Access
from rag_ingest_dagster.connections.messages import take
from rag_ingest_dagster.connections.session import Session
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.connections import Followed
from rag_ingest_dagster.sources.connections.protocol import UnreadableChannelError
from rag_ingest_dagster.sources.exports.records import Deletion, Entry, Message, Unreadable

_DELETES_AT_ONCE = 2000


class Unseen:
    """The messages that the ledger has and a comparison has not yet met. They are on disk, so memory stays flat."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE unseen (channel TEXT, id TEXT, PRIMARY KEY (channel, id)) WITHOUT ROWID")

    def add(self, channel_id: str, ids: Iterable[str]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO unseen VALUES (?, ?)", ((channel_id, each) for each in ids))

    def discard(self, channel_id: str, ids: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM unseen WHERE channel = ? AND id = ?", ((channel_id, each) for each in ids))

    def of(self, channel_id: str) -> Iterator[list[str]]:
        rows = self._db.execute("SELECT id FROM unseen WHERE channel = ?", (channel_id,))
        while some := rows.fetchmany(_DELETES_AT_ONCE):
            yield [name for (name,) in some]

    def close(self) -> None:
        self._db.close()


def take_described(session: Session, entries: Iterable[Entry], read_at: int | None) -> set[str]:
    """As `take`, once the ledger knows who may read each message. Those of a closed channel are left out."""
    entries = list(entries)
    named = {each.channel_id for each in entries if isinstance(each, Message)}
    if unknown := set(filterfalse(session.is_open, named)):
        Access(session).look(unknown)
    closed = set(filterfalse(session.is_open, unknown))
    kept = [each for each in entries if not (isinstance(each, Message) and each.channel_id in closed)]
    return take(session, kept, read_at)


class Reading:
    """One pass through a channel's history, back to the mark `since`. With `unseen`, it deletes what it never met."""

    def __init__(self, session: Session, channel_id: str, since: str | None, unseen: Unseen | None = None) -> None:
        self.channel_id, self.messages = channel_id, 0
        self.doubts = False
        """Whether it met a sign that older messages have changed."""
        self._session, self._since, self._unseen = session, since, unseen
        self._page: str | None = None
        self._mark: str | None = None
        self._began_at, self._seconds, self._hidden_before = 0, 0.0, 0

    @classmethod
    def resumed(cls, session: Session, channel_id: str, cursor: Followed) -> "Reading":
        reading = cls(session, channel_id, cursor.since)
        reading._page, reading._mark = cursor.page, cursor.next_since
        return reading

    def step(self) -> bool:
        """Reads and captures one page, and says whether there are more."""
        session, started, read_at = self._session, time.monotonic(), now()
        if self._unseen and not self._began_at:
            self._began_at = read_at
            for ids in session.records.messages_in(session.team_id, session.with_parts(self.channel_id)):
                self._unseen.add(self.channel_id, ids)
        try:
            page = session.ask(session.chat.history, self.channel_id, self._since, self._page)
        except UnreadableChannelError as error:
            Access(session).close(self.channel_id, str(error))
            return False
        self.doubts |= bool(take_described(session, page.entries, read_at)) and self._since is not None
        self.messages += sum(isinstance(each, Message) for each in page.entries)
        self._page, self._mark = page.older, page.mark if self._mark is None else self._mark
        self._hidden_before = max(self._hidden_before, page.hidden_before)
        if any(isinstance(each, Unreadable) for each in page.entries):
            # It may be any of those that seem to be missing.
            self._hidden_before = now()
        if self._unseen:
            self._unseen.discard(self.channel_id, (e.id for e in page.entries if isinstance(e, Message | Deletion)))
            if page.older is None:
                self._delete_unseen(self._unseen)
        self._seconds += time.monotonic() - started
        self._move_cursor(has_all_new=page.has_all_new)
        return page.older is not None

    def _delete_unseen(self, unseen: Unseen) -> None:
        session = self._session
        for ids in unseen.of(self.channel_id):
            absent = versions_of(session.ledger, session.team_id, ids)
            # A reply is hidden with its thread's first message.
            threads = {each[0].thread_id or "" for each in absent.values() if self._hidden_before}
            openers = versions_of(session.ledger, session.team_id, threads)
            gone = [
                Deletion(name, versions[-1].channel_id or self.channel_id, self._began_at, missed=True)
                for name, versions in absent.items()
                if openers.get(versions[0].thread_id or "", versions)[0].occurred_at >= self._hidden_before
                and versions[-1].receipt < self._began_at
            ]
            take(session, gone, self._began_at)

    def _move_cursor(self, *, has_all_new: bool) -> None:
        """Others may read the channel too, so it only says what holds whatever they have written meanwhile."""
        session, moved = self._session, dict[str, Any]({"compared_at": 0} if self.doubts else {})
        with session.ledger.write():
            if not (cursor := session.channel(self.channel_id)):
                return
            if self._page is None and self._since in (None, cursor.since):
                moved |= {"since": self._mark, "page": None, "next_since": None}
            elif self._page is None and self._since == cursor.next_since:
                moved |= {"next_since": self._mark}
            elif self._since == cursor.since and cursor.next_since in (None, self._mark):
                moved |= {"page": self._page, "next_since": self._mark, "has_all_new": has_all_new}
            if self._page is None and self._unseen:
                moved |= {"compared_at": self._began_at, "compare_seconds": round(self._seconds, 3)}
            session.records.advance(session.connection.id, self.channel_id, **moved)
