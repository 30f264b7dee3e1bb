"""PostgreSQL's advisory locks, which end with their connection."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.locks import Lock


def advisory_key(name: str) -> int:
    return int(sha256(f"rag-ingest:{name}")[:15], 16)


@contextmanager
def advisory_lock(
    engine: Engine, name: str, wait: bool, shares: Collection[str] | None = None
) -> Iterator[Lock | None]:
    """PostgreSQL frees the lock when its connection ends, so the lock is held for as long as that one answers.

    With `shares` it keeps out only those who ask for one of the same shares, or for the whole.
    """
    connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    def answers(statement: str = "SELECT 1") -> bool:
        try:
            return not connection.invalidated and bool(connection.exec_driver_sql(statement).scalar())
        except SQLAlchemyError:
            return False

    key = advisory_key(name)
    try:
        function = "pg_advisory_lock" if wait else "pg_try_advisory_lock"
        kind = "" if shares is None else "_shared"
        taken = connection.exec_driver_sql(f"SELECT {function}{kind}({key})").scalar() is not False
        if shares:
            # In one order for everybody, so that no two wait for each other.
            keys = sorted(advisory_key(f"{name}:{share}") for share in shares)
            connection.exec_driver_sql(f"SELECT pg_advisory_lock(key) FROM unnest(ARRAY{keys}::bigint[]) AS key")
        yield Lock(answers) if taken else None
    finally:
        if not answers("SELECT pg_advisory_unlock_all() IS NOT NULL"):
            connection.invalidate()
        connection.close()
