"""Shares out threads and memory among teams. A request that waits its turn here holds no thread."""

import asyncio
import threading
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from rag_ingest_dagster.domain.deadlines import Errand, gave_up_on
from rag_ingest_dagster.web.errors import Refusal

_RETRY_SECONDS = 2

HEAVY_LOAD = 8
_TIMES_LIGHTER = 4
# A request that has run for longer is waiting for a store, and gains nothing from the processor.
_BRIEF_SECONDS = 2
_FIRST_PAUSE_SECONDS = 0.1
_PAUSE_FOR_EACH_SECOND = 3
_POLL_SECONDS = 0.005


@dataclass(eq=False)
class _Ticket:
    errand: Errand
    cost: int
    granted: Future[None] = field(default_factory=Future)
    since: float = 0


class Lane:
    """Room for one kind of request. A team may use its `share` of the `total`, and have `queue` more that wait.

    Threads may share it, whatever event loops they run.
    """

    def __init__(self, what: str, share: int, total: int, queue: int, *, load: int = 1) -> None:
        """`load` is what one of its requests counts for when teams are compared."""
        self.what, self.share, self.total, self._queue, self._load = what, share, total, queue, load
        self._lock = threading.Lock()
        self._running: dict[str, list[_Ticket]] = {}
        self._waiting: dict[str, deque[_Ticket]] = {}
        """In the order of the teams' turns."""
        self._used: Counter[str] = Counter()
        self._last_held_up_by: str | None = None

    @asynccontextmanager
    async def turn(self, team: str, errand: Errand, cost: int = 1) -> AsyncIterator[None]:
        """What costs more than a share takes all of it."""
        ticket = _Ticket(errand, min(cost, self.share))
        try:
            with self._lock:
                self._waiting.setdefault(team, deque()).append(ticket)
                self._admit()
                has_place = len(self._waiting.get(team, ())) <= self._queue
            if has_place and not ticket.granted.done():
                await asyncio.wait([asyncio.wrap_future(ticket.granted)], timeout=errand.seconds)
            if not ticket.granted.done():
                raise self._refusal()
            yield
        finally:
            self._leave(team, ticket)

    def _admit(self) -> None:
        """Of the teams that are within their share, the one that uses least goes next."""
        while ready := [team for team, line in self._waiting.items() if self._used[team] + line[0].cost <= self.share]:
            team = min(ready, key=self._used.__getitem__)
            if self._used.total() + self._waiting[team][0].cost > self.total:
                return
            line = self._waiting.pop(team)
            ticket = line.popleft()
            if line:
                self._waiting[team] = line
            self._running.setdefault(team, []).append(ticket)
            self._used[team] += ticket.cost
            ticket.since = time.monotonic()
            ticket.granted.set_result(None)

    def _leave(self, team: str, ticket: _Ticket) -> None:
        with self._lock:
            tickets = self._running if ticket.granted.done() else self._waiting
            tickets[team].remove(ticket)
            if not tickets[team]:
                del tickets[team]
            if ticket.granted.done():
                self._used -= Counter({team: ticket.cost})
                self._last_held_up_by = ticket.errand.held_up_by
            self._admit()

    def _refusal(self) -> Exception:
        """A line that stands still because a store does is not the team's doing."""
        with self._lock:
            causes = [each.errand.held_up_by for tickets in self._running.values() for each in tickets]
        if cause := next(filter(None, [*causes, self._last_held_up_by]), None):
            return gave_up_on(cause)
        detail = f"too many {self.what} are under way for this team; send it again after Retry-After"
        return Refusal(429, detail, headers={"Retry-After": str(_RETRY_SECONDS)})

    def in_flight(self) -> tuple[Counter[str], Counter[str]]:
        """By team, how many run and how many wait."""
        with self._lock:
            return _lengths(self._running), _lengths(self._waiting)

    def loads(self) -> tuple[Counter[str], set[str]]:
        """Each team's load, and the teams with a request that has just begun."""
        lately = time.monotonic() - _BRIEF_SECONDS
        with self._lock:
            counts = _lengths(self._running) + _lengths(self._waiting)
            served = {team for team, tickets in self._running.items() if tickets[-1].since > lately}
        return Counter({team: count * self._load for team, count in counts.items()}), served


def _lengths(tickets: dict[str, list[_Ticket]] | dict[str, deque[_Ticket]]) -> Counter[str]:
    return Counter({team: len(theirs) for team, theirs in tickets.items()})


class GivingWay:
    """Pauses one request of a heavily loaded team while a much lighter team is being served.

    Python runs one thread at a time, so beside a busy one each of a search's hundreds of small steps must wait.
    The pauses are bounded by the processor time that the request has used: its team keeps a quarter of a core.
    """

    def __init__(self, lanes: Sequence[Lane], own: Lane, team: str) -> None:
        self._lanes, self._own, self._team = lanes, own, team
        self._credit, self._next_look = _FIRST_PAUSE_SECONDS, 0.0
        self._used_before: dict[int, float] = {}

    def __call__(self) -> None:
        if time.monotonic() < self._next_look:
            return
        thread, used = threading.get_ident(), time.thread_time()
        threads = self._own.in_flight()[0][self._team]
        self._credit += _PAUSE_FOR_EACH_SECOND * threads * (used - self._used_before.get(thread, used))
        while self._credit > 0 and self._is_in_the_way():
            started = time.monotonic()
            time.sleep(_POLL_SECONDS)
            self._credit -= time.monotonic() - started
        self._used_before[thread], self._next_look = time.thread_time(), time.monotonic() + _POLL_SECONDS

    def _is_in_the_way(self) -> bool:
        loads: Counter[str] = Counter()
        served: set[str] = set()
        for lane_loads, lane_served in (lane.loads() for lane in self._lanes):
            loads.update(lane_loads)
            served |= lane_served
        own = loads[self._team]
        return own >= HEAVY_LOAD and any(loads[team] * _TIMES_LIGHTER <= own for team in served)
