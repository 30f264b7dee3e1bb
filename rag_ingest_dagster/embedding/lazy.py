"""A costly value that is made on first use."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_ALL: "weakref.WeakSet[Lazy[Any]]" = weakref.WeakSet()


class Lazy(Generic[T]):
    """Made once however many threads ask. A forked child inherits it, unless it is `per_process`, as threads are."""

    def __init__(self, make: Callable[[], T], *, per_process: bool = False) -> None:
        self._make = make
        self._per_process = per_process
        self._made: list[T] = []
        self._lock = threading.Lock()
        _ALL.add(self)

    @property
    def ready(self) -> bool:
        return bool(self._made)

    def __call__(self) -> T:
        with self._lock:
            if not self._made:
                self._made.append(self._make())
            return self._made[0]


def _after_fork() -> None:
    for lazy in _ALL:
        # The thread that held the lock does not exist in the child.
        lazy._lock = threading.Lock()
        if lazy._per_process:
            lazy._made = []


os.register_at_fork(after_in_child=_after_fork)
