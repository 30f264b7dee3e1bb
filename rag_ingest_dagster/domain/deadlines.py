"""How long the work for one request may wait for a store or a lock, and what it is waiting for.

Outside a request, as in a worker or a command, none of this has any effect.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from rag_ingest_dagster.domain.errors import TransientError


@dataclass
class Errand:
    """The work for one request. Its thread writes these fields, and others read them."""

    seconds: float
    """What each single wait may take."""
    give_way: Callable[[], None] | None = None
    waiting: tuple[str, float] | None = None
    """For what, and since when."""
    waited_long_for: str | None = None
    given_up_on: set[str] = field(default_factory=set)

    def overdue(self, times: float) -> str | None:
        """What it has now been waiting for, for so many times what a wait may take."""
        waiting = self.waiting
        return waiting[0] if waiting and time.monotonic() - waiting[1] > times * self.seconds else None

    @property
    def held_up_by(self) -> str | None:
        return self.overdue(0.5) or self.waited_long_for


_CURRENT: ContextVar[Errand | None] = ContextVar("errand", default=None)


@contextmanager
def on_errand(errand: Errand) -> Iterator[None]:
    before = _CURRENT.set(errand)
    try:
        yield
    finally:
        _CURRENT.reset(before)


def allowed(usual: float = math.inf) -> float:
    """The seconds that a wait may take: the usual ones, or fewer in a request."""
    errand = _CURRENT.get()
    return min(usual, errand.seconds) if errand else usual


def timeout() -> float | None:
    """The same, for a call to which None means no limit."""
    errand = _CURRENT.get()
    return errand.seconds if errand else None


def give_way() -> None:
    """Marks a place where long work holds no lock, and may pause for another team's request."""
    if (errand := _CURRENT.get()) and errand.give_way and not errand.waiting:
        errand.give_way()


@contextmanager
def waiting_for(what: str) -> Iterator[None]:
    """Names a wait. The API answers with that name if it overruns, even where no timeout can end it."""
    if not (errand := _CURRENT.get()):
        yield
        return
    if what in errand.given_up_on:
        raise gave_up_on(what)
    give_way()
    outer, errand.waiting = errand.waiting, (what, time.monotonic())
    try:
        yield
    except TransientError:
        if errand.overdue(0.9):
            # Asking it again would only double the wait.
            errand.given_up_on.add(what)
        raise
    finally:
        errand.waited_long_for = errand.held_up_by
        errand.waiting = outer and (outer[0], time.monotonic())


def gave_up_on(what: str) -> TransientError:
    return TransientError(f"gave up waiting for {what} (RAG_API_WAIT_SECONDS); try again")
