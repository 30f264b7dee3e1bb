"""Catches connections up and compares them, each in a thread, so that one's rate limit holds up no other."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from queue import Empty, Full, Queue

from rag_ingest_dagster.capture.segments import Captured
from rag_ingest_dagster.connections.access import FAILURES_IN_A_ROW, Access
from rag_ingest_dagster.connections.history import Reading, Unseen
from rag_ingest_dagster.connections.session import Problem, Session, StoppedError
from rag_ingest_dagster.domain.clock import HOUR, SECOND, now
from rag_ingest_dagster.domain.connections import Connection, Followed, Standing
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.connections import RemovedError

Choice = Callable[[Standing, Mapping[str, Followed]], Collection[str]]
"""Says which of a connection's channels to compare."""

PULL_SECONDS, _COMPARE_SECONDS = 300, 3600
# Pages that may wait for whoever indexes them. Memory depends on this alone.
_WAITING_PAGES = 20
# Comparing takes at most this share of the time, and so of the service's rate limits.
_COMPARING_SHARE = 0.1
# The schedule ticks each minute, and a pull that is due a moment later would wait another.
_EARLY_SECONDS = 30


def note_failure(session: Session, source: str, error: Exception) -> IngestError:
    shown = without_text(error)
    if not isinstance(shown, StoppedError | RemovedError):
        log("connection_failed", logging.WARNING, connection=session.connection.id, reason=str(shown))
        with suppress(IngestError):
            session.note_outcome(source, shown)
            Access(session).after_failure(shown)
    return shown


def overdue(standing: Standing, channels: Mapping[str, Followed]) -> list[str]:
    """The channels whose comparison is due."""
    read = {name: each for name, each in channels.items() if each.has_history}
    pause = max(_COMPARE_SECONDS, sum(each.compare_seconds for each in read.values()) / _COMPARING_SHARE)
    return [name for name, each in read.items() if each.compared_at < max(now() - pause * SECOND, standing.gap_at)]


def _purpose(connection: Connection) -> str:
    return f"pull:{connection.id}"


def due_connections(ledger: Ledger) -> list[Connection]:
    """Those that want a pull, and have none under way. One that keeps failing is tried ever more rarely."""

    def is_due(connection: Connection) -> bool:
        standing, channels = ledger.connections.standing(connection.id), ledger.connections.channels(connection.id)
        waited, pause = now() - standing.tried_at, (PULL_SECONDS - _EARLY_SECONDS) * SECOND
        if "pull" in standing.problems:
            return waited > min(standing.tried_at - standing.failing_since, HOUR)
        behind = any(each.is_behind for each in channels.values())
        return waited > pause or behind or bool(overdue(standing, channels))

    busy = {lease.purpose for lease in ledger.leases.all() if lease.expires_at >= now()}
    return [each for each in ledger.connections.all() if _purpose(each) not in busy and is_due(each)]


@dataclass
class Wave:
    """What was captured since the one before."""

    captured: Captured = field(default_factory=Captured)
    problems: list[Problem] = field(default_factory=list)

    def add(self, captured: Captured, problems: Sequence[Problem]) -> None:
        self.captured.counts.update(captured.counts)
        self.captured.subjects |= captured.subjects
        self.captured.dead_letters += captured.dead_letters
        self.problems += problems


class Pull:
    def __init__(
        self, services: Services, connections: Sequence[Connection], compare: Choice, run_id: str | None = None
    ) -> None:
        self.failures: dict[str, IngestError] = {}
        self.counts = {each.id: Counter(channels=0, channels_read=0, messages=0) for each in connections}
        self._compare, self._run_id, self._stop = compare, run_id, threading.Event()
        self._pages: Queue[tuple[Captured, Sequence[Problem]]] = Queue(_WAITING_PAGES)
        self._sessions = [Session(services, each, self._stop, self._hand_on) for each in connections]

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self.counts.values())

    def waves(self) -> Iterator[Wave]:
        """One comes at least twice a second, if only an empty one. The reading pauses while nobody takes them."""
        threads = [threading.Thread(target=self._pull, args=[each], daemon=True) for each in self._sessions]
        for thread in threads:
            thread.start()
        try:
            while (alive := [each for each in threads if each.is_alive()]) or not self._pages.empty():
                if alive and self._pages.empty():
                    alive[0].join(0.5)
                wave = Wave()
                with suppress(Empty):
                    for _ in range(_WAITING_PAGES):
                        wave.add(*self._pages.get_nowait())
                yield wave
        finally:
            self._stop.set()
            for thread in threads:
                thread.join(1)

    def _hand_on(self, captured: Captured, problems: Sequence[Problem]) -> None:
        while not self._stop.is_set():
            with suppress(Full):
                return self._pages.put((captured, problems), timeout=0.5)
        return None

    def _pull(self, session: Session) -> None:
        connection, began_at = session.connection, now()
        try:
            with (
                closing(session),
                closing(Unseen()) as unseen,
                leased(session.ledger, session.services.settings, _purpose(connection), self._run_id),
            ):
                session.note(tried_at=began_at)
                session.check()
                self._read(session, unseen)
                session.note(pulled_at=began_at)
                session.note_outcome("pull", None)
        except Exception as error:
            self.failures[connection.id] = note_failure(session, "pull", error)

    def _read(self, session: Session, unseen: Unseen) -> None:
        """The channels take turns, so that the newest messages of all of them come first."""
        name, failures = session.connection.id, list[TransientError]()
        members_due = self._compare_members(session, failures)
        channels, counts, in_a_row = session.channels(), self.counts[name], 0
        whole = set(self._compare(session.records.standing(name), channels))
        turns = deque(
            _steps(session, each, unseen, counts, whole=each in whole)
            for each in sorted(channels, key=lambda each: channels[each].compared_at)
            if channels[each].has_history
        )
        counts["channels"] = len(turns)
        while turns and in_a_row < FAILURES_IN_A_ROW:
            try:
                if next(steps := turns.popleft(), False):
                    turns.append(steps)
                in_a_row = 0
            except TransientError as error:
                failures.append(error)
                in_a_row += 1
            if now() > members_due:
                members_due = self._compare_members(session, failures)
        if failures:
            raise failures[0]

    def _compare_members(self, session: Session, failures: list[TransientError]) -> float:
        """Gives the time for the next comparison, since a history may take hours."""
        try:
            Access(session).compare()
        except TransientError as error:
            failures.append(error)
        return now() + PULL_SECONDS * SECOND


def _steps(session: Session, channel_id: str, unseen: Unseen, counts: Counter[str], *, whole: bool) -> Iterator[bool]:
    """Finishes the reading that was cut short, and then reads what is new, or all. It pauses after each page."""

    def through(reading: Reading) -> Iterator[bool]:
        more = True
        while more:
            before, more = reading.messages, reading.step()
            counts["messages"] += reading.messages - before
            yield True

    if (cursor := session.channel(channel_id)) and cursor.page is not None:
        yield from through(Reading.resumed(session, channel_id, cursor))
    if (cursor := session.channel(channel_id)) and cursor.has_history:
        whole = whole or cursor.since is None
        if not whole:
            yield from through(reading := Reading(session, channel_id, cursor.since))
            whole = reading.doubts
        if whole:
            yield from through(Reading(session, channel_id, None, unseen))
    counts["channels_read"] += 1
