"""Hosts the connections' streams in the leading live run.

Each has a lease, so that a new leader begins, with its catch-up, only after the one before has stopped.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from rag_ingest_dagster.connections.access import Access
from rag_ingest_dagster.connections.history import Reading, Unseen, take_described
from rag_ingest_dagster.connections.messages import delete_file, take
from rag_ingest_dagster.connections.pulling import note_failure
from rag_ingest_dagster.connections.session import Session
from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.connections import Connection
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TransientError
from rag_ingest_dagster.domain.work import back_off
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.sources.connections.protocol import (
    ChannelChanged,
    ChannelDeleted,
    FileDeleted,
    Left,
    Missed,
    News,
    UserChanged,
)
from rag_ingest_dagster.sources.exports.records import Deletion, Message

T = TypeVar("T")

LOOK_SECONDS = 1.0
_HEARTBEAT_SECONDS = 10
_STEADY_SECONDS = 60
_REFUSED_SECONDS = 30
_GRACE_SECONDS = 3
# A hand-over is over in seconds. After a longer silence, edits and deletes of old messages are looked for.
_GAP_SECONDS = 90
_POLL_SECONDS, _POLL_SECONDS_PER_CHANNEL, _POLL_MEMBERS_SECONDS = 5, 2, 30


@contextmanager
def listening(worker: Worker, leading: threading.Event) -> Iterator[None]:
    """Meanwhile this process follows every connection, whenever `leading` is set."""
    ended = threading.Event()
    host = threading.Thread(target=_host, args=(worker, leading, ended), name="connections", daemon=True)
    host.start()
    try:
        yield
    finally:
        ended.set()
        host.join()


def _host(worker: Worker, leading: threading.Event, ended: threading.Event) -> None:
    ledger, settings = worker.services.ledger, worker.services.settings
    held: dict[Connection, tuple[str, ExitStack]] = {}

    def holder(connection: Connection) -> str | None:
        """The oldest that has not missed two heartbeats."""
        alive = now() + settings.lease_seconds * SECOND / 2
        beating = [each for each in ledger.leases.of_purpose(f"listen:{connection.id}") if each.expires_at > alive]
        return min(beating, key=lambda each: (each.started_at, each.id)).id if beating else None

    while not ended.is_set():
        with suppress(IngestError):
            wanted = ledger.connections.all() if leading.is_set() else []
            for connection in [each for each in held if each not in wanted or holder(each) != held[each][0]]:
                held.pop(connection)[1].close()
            for connection in (each for each in wanted if each not in held and not holder(each)):
                with ExitStack() as stack:
                    lease = stack.enter_context(leased(ledger, settings, f"listen:{connection.id}", worker.run_id))
                    if holder(connection) == lease.id:
                        stack.enter_context(_kept_up(worker, connection, ended))
                        held[connection] = lease.id, stack.pop_all()
        ended.wait(LOOK_SECONDS)
    for _, stack in held.values():
        stack.close()


@contextmanager
def _kept_up(worker: Worker, connection: Connection, ended: threading.Event) -> Iterator[None]:
    """Begins again after any failure, with new credentials and a catch-up."""
    dropped = threading.Event()

    def is_over() -> bool:
        return dropped.is_set() or ended.is_set()

    def keep() -> None:
        failures = 0
        while not is_over():
            began = time.monotonic()
            session = Session(worker.services, connection, threading.Event(), lambda *_: worker.look())
            error = _Listener(session).run(is_over)
            failures = failures + 1 if time.monotonic() - began < _STEADY_SECONDS else 1
            dropped.wait(_REFUSED_SECONDS if isinstance(error, SetupError) else back_off(failures))

    thread = threading.Thread(target=keep, name=connection.id, daemon=True)
    thread.start()
    try:
        yield
    finally:
        dropped.set()
        thread.join(_GRACE_SECONDS)


def _waiting(lane: "SimpleQueue[T]") -> list[T]:
    items: list[T] = []
    with suppress(Empty):
        items.append(lane.get(timeout=LOOK_SECONDS))
        while True:
            items.append(lane.get_nowait())
    return items


class _Listener:
    """Deletes, leavers and plain messages are captured as they come. What needs a request waits in one of three lanes.

    The lanes keep nothing that matters, since the stream moves no cursor.
    """

    def __init__(self, session: Session) -> None:
        self._session, self._access = session, Access(session)
        self._looks: SimpleQueue[ChannelChanged | UserChanged | Message] = SimpleQueue()
        self._files: SimpleQueue[Message] = SimpleQueue()
        self._gaps: SimpleQueue[Missed] = SimpleQueue()
        self._doubted: list[str] = []
        """A channel's messages wait while it is being looked at, since it may have become private."""
        self._ends: SimpleQueue[IngestError] = SimpleQueue()
        self._caught_up, self._next_heartbeat = False, 0.0

    def run(self, is_over: Callable[[], bool]) -> IngestError | None:
        session, error = self._session, None
        stream = self._start(self._listen)
        while not (is_over() or error):
            with suppress(Empty):
                error = self._ends.get(timeout=LOOK_SECONDS / 4)
        session.stop.set()
        stream.join(0 if error else _GRACE_SECONDS / 3)
        with suppress(Exception):
            session.close()
        return error

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                while not self._session.stop.is_set():
                    work()
            except Exception as error:
                if not self._session.stop.is_set():
                    self._ends.put(note_failure(self._session, "stream", error))

        thread = threading.Thread(target=guarded, name=self._session.connection.id, daemon=True)
        thread.start()
        return thread

    def _listen(self) -> None:
        session = self._session
        session.check()
        log("connection_listening", connection=session.connection.id, polls=not session.chat.streams)
        for lane in (self._look, self._download, self._fill_gaps):
            self._start(lane)
        if session.chat.streams:
            session.chat.listen(self._deliver, session.stop)
            raise TransientError("the stream has ended")
        members_due = 0.0
        while True:
            if time.monotonic() >= members_due:
                self._access.compare()
                members_due = time.monotonic() + _POLL_MEMBERS_SECONDS
            began_at, channels = now(), self._read_new()
            self._heard(began_at)
            session.wait(max(_POLL_SECONDS, _POLL_SECONDS_PER_CHANNEL * channels))

    def _deliver(self, news: Sequence[News]) -> None:
        entries: list[Message | Deletion] = []
        for each in news:
            match each:
                case Left(channel_id, user_id):
                    self._access.remove_member(channel_id, user_id)
                    # The event may be late, and they may be back.
                    self._doubt(channel_id)
                case ChannelChanged(channel_id):
                    self._doubt(channel_id)
                case ChannelDeleted(channel_id):
                    self._access.delete(channel_id)
                case FileDeleted(file_id):
                    delete_file(self._session, file_id)
                case UserChanged():
                    self._looks.put(each)
                case Missed():
                    self._gaps.put(each)
                case Message() if each.channel_id in self._doubted or not self._session.is_open(each.channel_id):
                    self._looks.put(each)
                case Message() if each.files:
                    self._files.put(each)
                case _:
                    entries.append(each)
        for channel_id in take(self._session, entries, None) if entries else ():
            self._gaps.put(Missed(channel_id, whole=True))
        if self._caught_up and time.monotonic() >= self._next_heartbeat:
            self._heard(now())

    def _doubt(self, channel_id: str) -> None:
        self._doubted.append(channel_id)
        self._looks.put(ChannelChanged(channel_id))

    def _heard(self, at: int) -> None:
        session, self._next_heartbeat = self._session, time.monotonic() + _HEARTBEAT_SECONDS
        with session.ledger.write():
            standing = session.records.standing(session.connection.id)
            noted: dict[str, Any] = {"heard_at": at, "polls": not session.chat.streams}
            if not self._caught_up and standing.heard_at and at - standing.heard_at > _GAP_SECONDS * SECOND:
                noted["gap_at"] = at
            session.note(**noted)
            session.note_outcome("stream", None)
        self._caught_up = True

    def _look(self) -> None:
        waiting = _waiting(self._looks)
        changed = [each.channel_id for each in waiting if isinstance(each, ChannelChanged)]
        closed = {name for name in changed if not self._session.is_open(name)}
        if changed:
            self._access.look(set(changed))
        for user_id in {each.user_id for each in waiting if isinstance(each, UserChanged)}:
            self._access.look_at_user(user_id)
        for channel_id in changed:
            self._doubted.remove(channel_id)
        for channel_id in filter(self._session.is_open, closed):
            self._gaps.put(Missed(channel_id))
        messages = [each for each in waiting if isinstance(each, Message)]
        if plain := [each for each in messages if not each.files]:
            take_described(self._session, plain, None)
        for message in (each for each in messages if each.files):
            self._files.put(message)

    def _download(self) -> None:
        for message in _waiting(self._files):
            with self._left_to_the_pull():
                take_described(self._session, [message], None)

    def _fill_gaps(self) -> None:
        session, gaps = self._session, set(_waiting(self._gaps))
        # Somebody may have closed the channels, having other credentials than ours.
        is_due = self._caught_up and not session.records.standing(session.connection.id).members_at
        if is_due or any(each.channel_id is None for each in gaps):
            self._access.compare()
            self._read_new()
            self._heard(now())
        if Missed(whole=True) in gaps:
            session.note(gap_at=now())
        for gap in (each for each in gaps if each.channel_id):
            self._read_one(str(gap.channel_id), whole=gap.whole)

    def _read_new(self) -> int:
        names = [name for name, each in self._session.channels().items() if each.has_history]
        for name in names:
            self._read_one(name)
        return len(names)

    def _read_one(self, channel_id: str, *, whole: bool = False) -> None:
        """One page. Its cursor tells the scheduled pull of any more."""
        session = self._session
        if not (cursor := session.channel(channel_id)) or not cursor.has_history:
            return
        since = None if whole else cursor.next_since or cursor.since
        if whole:
            session.records.advance(session.connection.id, channel_id, compared_at=0)
        with self._left_to_the_pull(), closing(Unseen()) as unseen:
            reading = Reading(session, channel_id, since, unseen if since is None else None)
            reading.step()
            if reading.doubts:
                self._gaps.put(Missed(channel_id, whole=True))

    @contextmanager
    def _left_to_the_pull(self) -> Iterator[None]:
        """One channel's or file's trouble must not end the stream. The pull that this asks for mends or reports it."""
        try:
            yield
        except TransientError as error:
            log("connection_gap", logging.WARNING, connection=self._session.connection.id, reason=str(error))
            self._session.note(tried_at=0)
