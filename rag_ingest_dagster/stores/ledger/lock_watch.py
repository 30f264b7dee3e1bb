"""Tells a lock that is busy from one that is never let go."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.locks import LockName


class LockWatch:
    """A lock that was not to be had gets one thread that waits for it, and only notes when it came."""

    def __init__(self, lock: Callable[[LockName], AbstractContextManager[object]]) -> None:
        self._lock, self._changing = lock, threading.Lock()
        self._wanted_since: dict[LockName, float] = {}

    def missed(self, name: LockName, seconds: float = 0) -> float:
        """Notes that somebody has waited so long in vain. Gives the seconds for which that has been so."""
        with self._changing:
            now = time.monotonic()
            if name not in self._wanted_since:
                threading.Thread(target=self._wait, args=[name], name=f"{name}-lock", daemon=True).start()
            since = self._wanted_since[name] = min(self._wanted_since.get(name, now), now - seconds)
            return now - since

    def _wait(self, name: LockName) -> None:
        with suppress(IngestError, OSError), self._lock(name):
            pass
        with self._changing:
            del self._wanted_since[name]
