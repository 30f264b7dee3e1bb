"""PostgreSQL's advisory locks, which end with their connection."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from sqlalchemy import Engine
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from rag_ingest_dagster.domain.deadlines import timeout, waiting_for
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.locks import Lock

LEDGER = "the ledger"
_LOCK_NOT_AVAILABLE = "55P03"
# Teams share these, since PostgreSQL has room for only so many locks.
_TEAM_LOCKS = 64


def advisory_key(name: str) -> int:
    return int(sha256(f"rag-ingest:{name}")[:15], 16)


def transaction_locks(teams: Collection[str] | None, guard: str | None, *, begins: bool) -> str:
    """The statement that takes a write transaction's locks: the whole ledger's, or else the guard's and the teams'."""
    if teams is None:
        return with_deadline(f"SELECT pg_advisory_xact_lock({advisory_key('ledger')})")
    # In one order for everybody, so that no two wait for each other.
    keys = [advisory_key(f"ledger:guard:{guard}")] if guard else []
    keys += sorted({advisory_key("ledger:team") + advisory_key(team) % _TEAM_LOCKS for team in teams})
    locks = [f"pg_advisory_xact_lock_shared({advisory_key('ledger')})"] if begins else []
    locks += [f"pg_advisory_xact_lock({key})" for key in keys]
    return with_deadline("; ".join(f"SELECT {lock}" for lock in locks))


def with_deadline(statement: str) -> str:
    """In a request it fails if it has to wait too long for a lock. The setting ends with its transaction."""
    return f"SET LOCAL lock_timeout = {math.ceil(1000 * seconds)}; {statement}" if (seconds := timeout()) else statement


@contextmanager
def advisory_lock(
    engine: Engine, name: str, wait: bool, shares: Collection[str] | None = None
) -> Iterator[Lock | None]:
    """PostgreSQL frees the lock when its connection ends, so the lock is held for as long as that one answers.

    With `shares` it keeps out only those who ask for one of the same shares, or for the whole.
    Gives None if it was not to be had at once, or with `wait` by a request's deadline.
    """
    connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    def answers(statement: str = "SELECT 1") -> bool:
        try:
            with waiting_for(LEDGER):
                return not connection.invalidated and bool(connection.exec_driver_sql(statement).scalar())
        except (SQLAlchemyError, TransientError):
            return False

    def take() -> bool:
        function = ("pg_advisory_lock" if wait else "pg_try_advisory_lock") + ("" if shares is None else "_shared")
        # In one order for everybody, so that no two wait for each other.
        keys = sorted(advisory_key(f"{name}:{share}") for share in shares or ())
        statements = [f"SELECT {function}({advisory_key(name)})"]
        statements += [f"SELECT pg_advisory_lock(key) FROM unnest(ARRAY{keys}::bigint[]) AS key"] if keys else []
        try:
            return all(connection.exec_driver_sql(with_deadline(each)).scalar() is not False for each in statements)
        except OperationalError as error:
            if getattr(error.orig, "pgcode", None) == _LOCK_NOT_AVAILABLE:
                return False
            raise

    try:
        yield Lock(answers) if take() else None
    finally:
        if not answers("SELECT pg_advisory_unlock_all() IS NOT NULL"):
            connection.invalidate()
        connection.close()
