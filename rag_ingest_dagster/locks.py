"""Every lock that processes share. Each dies with its holder."""

import fcntl
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from rag_ingest_dagster.domain.errors import TransientError

_POLL_SECONDS = 0.002


class LockName(StrEnum):
    """The ledger's locks, in the order in which they are taken: the holder of one never waits for an earlier one.

    A few locks guard a file and not the ledger: `dev` itself, an embedded server's start, a model's export, the
    opening of SQLite and of Dagster's storage, and the embedded graph. Whoever holds the last four takes no other.
    """

    ROUND_TRIP = "round-trip"
    REINDEX = "reindex"
    BACKUP = "backup"
    ERASE = "erase"
    SCAN = "scan"
    CAPTURE = "capture"
    VECTORS = "vectors"
    GRAPH = "graph"
    PARTITIONS = "partitions"
    CATALOGUE = "catalogue"

    def precedes(self, other: "LockName") -> bool:
        order = list(LockName)
        return order.index(self) < order.index(other)


@dataclass(frozen=True)
class Lock:
    still_held: Callable[[], bool]

    def check(self) -> None:
        if not self.still_held():
            raise TransientError("a lock was lost with its connection to the ledger")


@contextmanager
def file_lock(path: Path, seconds: float = math.inf) -> Iterator[Lock | None]:
    """Gives None if another still holds it after that long."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline, taken = time.monotonic() + seconds, False
    with path.open("a") as file:
        while not taken:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if seconds == math.inf else fcntl.LOCK_NB))
                taken = True
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    break
                time.sleep(_POLL_SECONDS)
        try:
            yield Lock(lambda: True) if taken else None
        finally:
            # A forked child shares the descriptor, so closing ours would not be enough.
            fcntl.flock(file, fcntl.LOCK_UN)
