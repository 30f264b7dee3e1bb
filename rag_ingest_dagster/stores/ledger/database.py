"""Connections and transactions, the same on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, Executable, Table, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.stores.ledger.locks import Lock, advisory_key, advisory_lock, file_lock

T = TypeVar("T")

_BUSY_SECONDS = 120


def batched(items: Iterable[T], size: int = 2000) -> Iterator[list[T]]:
    """The default size stays well under either database's limit on parameters."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


class Database:
    """Write transactions run one at a time on both databases, so code in one may read and then decide."""

    def __init__(self, url: str) -> None:
        self.engine = _engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._open = threading.local()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OperationalError, InterfaceError) as error:
            raise TransientError(f"the ledger cannot be used: {_cause(error)}") from None
        except DBAPIError as error:
            if error.connection_invalidated:
                raise TransientError("the ledger's connection broke") from None
            if type(error.orig) is sqlite3.DatabaseError:
                raise SetupError(
                    f"the ledger is damaged ({_cause(error)}); delete it and run `rag-ingest rebuild`"
                ) from None
            raise

    @contextmanager
    def _transaction(self, opening: str) -> Iterator[Connection]:
        if connection := getattr(self._open, "connection", None):
            yield connection
            return
        with self._reaching(), self.engine.connect() as connection:
            connection.exec_driver_sql(opening)
            self._open.connection = connection
            try:
                yield connection
                connection.commit()
            finally:
                self._open.connection = None

    def write(self) -> Any:
        """A context manager. Inside another transaction of this thread it joins that one."""
        serialize = f"SELECT pg_advisory_xact_lock({advisory_key('ledger')})"
        return self._transaction("BEGIN IMMEDIATE" if self.is_sqlite else serialize)

    def snapshot(self) -> Any:
        """A context manager, inside which all reads see one moment."""
        return self._transaction("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    def rows(self, query: Executable) -> Sequence[Any]:
        with self.snapshot() as connection:
            return connection.execute(query).all()

    def values(self, query: Executable) -> list[Any]:
        return [row[0] for row in self.rows(query)]

    def value(self, query: Executable) -> Any:
        return next(iter(self.values(query)), None)

    def change(self, statement: Executable, rows: Sequence[Mapping[str, Any]] | None = None) -> int:
        if rows is not None and not rows:
            return 0
        with self.write() as connection:
            return connection.execute(statement.execution_options(preserve_rowcount=True), rows).rowcount

    def insert(self, table: Table) -> Any:
        """An INSERT that can say what to do on a conflict."""
        if self.is_sqlite:
            from sqlalchemy.dialects.sqlite import insert as sqlite_insert

            return sqlite_insert(table)
        from sqlalchemy.dialects.postgresql import insert

        return insert(table)

    def upsert(self, table: Table, rows: Sequence[Mapping[str, Any]], update: Iterable[str] | None = None) -> None:
        """A row that exists takes the columns in `update`, by default all. No key may come twice."""
        if not rows:
            return
        insert = self.insert(table)
        changed = {name: insert.excluded[name] for name in (rows[0] if update is None else update)}
        if changed:
            self.change(insert.on_conflict_do_update(index_elements=table.primary_key.columns, set_=changed), rows)
        else:
            self.change(insert.on_conflict_do_nothing(), rows)

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[Lock | None]:
        """Dies with its holder, who may take it again. Gives None when another holds it and `wait` is false."""
        mine: dict[str, Lock | None] = vars(self._open).setdefault("locks", {})
        if mine.get(name):
            yield mine[name]
            return
        if self.is_sqlite:
            held = file_lock(Path(f"{self.engine.url.database}.{name}.lock"), wait)
        else:
            held = advisory_lock(self.engine, name, wait)
        with self._reaching(), held as mine[name]:
            try:
                yield mine[name]
            finally:
                del mine[name]

    def scrub(self, tables: Iterable[Table]) -> None:
        """Removes deleted rows from the database's files too, as far as it lets us."""
        with self._reaching(), self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql(f"VACUUM {', '.join(table.name for table in tables)}")
                return
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                raise TransientError("a long read keeps the ledger's log from being emptied")


def _cause(error: DBAPIError) -> str:
    """Only the first line: the rest may quote a row."""
    return str(error.orig).strip().partition("\n")[0]


def _engine(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise SetupError("RAG_LEDGER_URL is not a URL such as postgresql://user:password@host/database") from None
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        # Without keepalives, a holder on a machine that has vanished would keep its locks for hours.
        options = "-c tcp_keepalives_idle=20 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=4"
        return create_engine(
            parsed.set(drivername="postgresql+psycopg2"),
            hide_parameters=True,
            pool_pre_ping=True,
            max_overflow=-1,
            executemany_mode="values_plus_batch",
            connect_args={"connect_timeout": 5, "options": f"{options} {parsed.query.get('options', '')}"},
        )
    if parsed.get_backend_name() != "sqlite" or not parsed.database:
        raise SetupError("RAG_LEDGER_URL must name a PostgreSQL database or an SQLite file")
    Path(parsed.database).parent.mkdir(parents=True, exist_ok=True)
    engine = create_engine(parsed, hide_parameters=True, max_overflow=-1, connect_args={"timeout": _BUSY_SECONDS})

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        # Changing the journal mode does not wait for others as statements do.
        with file_lock(Path(f"{parsed.database}.open.lock"), wait=True):
            connection.execute("PRAGMA journal_mode=WAL")
        # FULL, because a commit is what lets a message be acknowledged.
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA cache_size=-65536")
        connection.execute("PRAGMA wal_autocheckpoint=8000")

    return engine
