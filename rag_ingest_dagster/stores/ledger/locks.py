"""Locks that die with their holder."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.ids import sha256


@dataclass(frozen=True)
class Lock:
    still_held: Callable[[], bool]

    def check(self) -> None:
        if not self.still_held():
            raise TransientError("a lock was lost with its connection to the ledger")


def advisory_key(name: str) -> int:
    return int(sha256(f"rag-ingest:{name}")[:15], 16)


@contextmanager
def file_lock(path: Path, wait: bool) -> Iterator[Lock | None]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            taken = False
        else:
            taken = True
        try:
            yield Lock(lambda: True) if taken else None
        finally:
            # A forked child shares the descriptor, so closing ours would not be enough.
            fcntl.flock(file, fcntl.LOCK_UN)


@contextmanager
def advisory_lock(engine: Engine, name: str, wait: bool) -> Iterator[Lock | None]:
    """PostgreSQL frees the lock when its connection ends, so the lock is held for as long as that one answers."""
    connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    def answers(statement: str = "SELECT 1") -> bool:
        try:
            return not connection.invalidated and bool(connection.exec_driver_sql(statement).scalar())
        except SQLAlchemyError:
            return False

    key = advisory_key(name)
    try:
        function = "pg_advisory_lock" if wait else "pg_try_advisory_lock"
        taken = connection.exec_driver_sql(f"SELECT {function}({key})").scalar() is not False
        yield Lock(answers) if taken else None
    finally:
        if not answers("SELECT pg_advisory_unlock_all() IS NOT NULL"):
            connection.invalidate()
        connection.close()
