"""Connections and transactions, the same on SQLite and PostgreSQL."""

import json
import math
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from more_itertools import chunked
from sqlalchemy import Connection, Engine, Executable, Table, create_engine, event, make_url, null
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from rag_ingest_dagster.domain.deadlines import allowed, gave_up_on, timeout, waiting_for
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.locks import Lock, LockName, file_lock
from rag_ingest_dagster.stores.ledger.advisory import LEDGER, advisory_lock, transaction_locks
from rag_ingest_dagster.stores.ledger.lists import for_each
from rag_ingest_dagster.stores.ledger.lock_watch import LockWatch

T = TypeVar("T")

_BUSY_SECONDS = 120
_BEGIN_WRITING = "BEGIN IMMEDIATE"
_OPTIONS: dict[str, Any] = {
    "hide_parameters": True,
    "max_overflow": -1,
    # The connection that was used last has the pages in its cache.
    "pool_use_lifo": True,
    "json_serializer": json.JSONEncoder(separators=(",", ":"), check_circular=False).encode,
}


def batched(items: Iterable[T], size: int = 2000) -> Iterator[list[T]]:
    """The default size stays well under either database's limit on parameters."""
    return chunked(items, size)


class Database:
    """No two write transactions about the same team run at once, so code in one may read and then decide."""

    def __init__(self, url: str) -> None:
        self.engine = _engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._open = threading.local()
        self._writing = threading.RLock()
        self._glancing = threading.Lock() if self.is_sqlite else nullcontext()
        self._in_line = {name: threading.Lock() for name in LockName}
        self.lock_watch = LockWatch(self.lock)
        self._upserting, self._compiled = cache(self._upsert_statement), cache(self._compile)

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
            with waiting_for(LEDGER):
                yield connection
            return
        with waiting_for(LEDGER), self._reaching(), self.engine.connect() as connection:
            self._begin(connection, opening)
            self._open.connection = connection
            try:
                yield connection
                connection.commit()
            finally:
                self._open.connection = None

    def _begin(self, connection: Connection, opening: str) -> None:
        if opening != _BEGIN_WRITING or not timeout():
            connection.exec_driver_sql(opening)
            return
        connection.exec_driver_sql(f"PRAGMA busy_timeout={math.ceil(1000 * allowed(_BUSY_SECONDS))}")
        try:
            connection.exec_driver_sql(opening)
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * _BUSY_SECONDS}")

    @contextmanager
    def write(self, teams: Collection[str] | None = None, guard: str | None = None) -> Iterator[Connection]:
        """Inside another transaction of this thread it joins that one.

        One that names `teams` promises to change only their rows, rows that nobody else changes, and those that its
        `guard` stands for. On PostgreSQL it then runs beside those of other teams. A transaction names its teams once:
        the guard of the queues comes before them, and any other after.
        """
        joining = bool(getattr(self._open, "connection", None))
        if self.is_sqlite or (teams is None and not joining):
            opening = _BEGIN_WRITING if self.is_sqlite else transaction_locks(None, None, begins=True)
            with self._in_turn(), self._transaction(opening) as connection:
                yield connection
            return
        with self._transaction("" if joining else transaction_locks(teams, guard, begins=True)) as connection:
            if joining and (teams or guard):
                connection.exec_driver_sql(transaction_locks(teams, guard, begins=False))
            yield connection

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        """SQLite's own waiting is a series of ever longer sleeps, in which a busy thread would starve the others."""
        with waiting_for(LEDGER):
            if not self._writing.acquire(timeout=timeout() or -1):
                raise gave_up_on(LEDGER)
        try:
            yield
        finally:
            self._writing.release()

    def snapshot(self) -> Any:
        """A context manager, inside which all reads see one moment."""
        return self._transaction("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        """It begins no transaction, since one statement sees one moment by itself."""
        if connection := getattr(self._open, "connection", None):
            yield connection
            return
        with self._reaching(), self.engine.connect() as connection:
            yield connection

    def rows(self, query: Executable, values: Mapping[str, Any] | None = None) -> Sequence[Any]:
        with waiting_for(LEDGER), self._reading() as connection:
            return connection.execute(query, values).all()

    def glance(self, query: Executable, each: Iterable[Mapping[str, Any]]) -> list[Sequence[Any]]:
        """The rows for each set of values, of a query that takes no time to speak of. On SQLite they take turns.

        Its driver lets go of the interpreter at every cell, so threads that read side by side do little but swap.
        """
        with waiting_for(LEDGER), self._glancing, self._reading() as connection:
            return [connection.execute(query, values).all() for values in each]

    def among(self, query: Any, column: Any, values: Iterable[Any], **given: Any) -> list[Any]:
        """The query's rows that have one of these values in the column, however many values there are."""
        return [
            row for batch in batched(values) for row in self.rows(for_each(query, column), {"among": batch, **given})
        ]

    def values(self, query: Executable) -> list[Any]:
        return [row[0] for row in self.rows(query)]

    def value(self, query: Executable) -> Any:
        return next(iter(self.values(query)), None)

    def change(self, statement: Executable, rows: Sequence[Mapping[str, Any]] | Mapping[str, Any] | None = None) -> int:
        if rows is not None and not rows:
            return 0
        with self.write() as connection:
            return connection.execute(statement, rows, execution_options={"preserve_rowcount": True}).rowcount

    def change_among(self, statement: Any, column: Any, values: Iterable[Any], **given: Any) -> None:
        for batch in batched(values):
            self.change(for_each(statement, column), {"among": batch, **given})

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
        self.change_each(self._upserting(table, tuple(rows[0] if update is None else update)), rows)

    def change_each(self, statement: Any, rows: Sequence[Mapping[str, Any]]) -> None:
        """For a statement that is built once, and whose parameters are all in the rows."""
        if not (self.is_sqlite and rows):
            self.change(statement, rows)
            return
        # SQLAlchemy would spend longer on each row than SQLite does.
        sql, names, converters = self._compiled(statement, tuple(rows[0]))
        columns = [[row[name] for row in rows] for name in names]
        converted = (
            map(convert, values) if convert else values for convert, values in zip(converters, columns, strict=True)
        )
        with self.write() as connection:
            connection.exec_driver_sql(sql, list(zip(*converted, strict=True)))

    def _compile(self, statement: Any, given: tuple[str, ...]) -> tuple[str, list[str], list[Any]]:
        dialect = self.engine.dialect
        compiled = statement.compile(dialect=dialect, column_keys=list(given))
        types = (compiled.binds[name].type.dialect_impl(dialect) for name in compiled.positiontup)
        return str(compiled), compiled.positiontup, [each.bind_processor(dialect) for each in types]

    def _upsert_statement(self, table: Table, update: tuple[str, ...]) -> Any:
        insert = self.insert(table)
        if not self.is_sqlite:
            # Only then does SQLAlchemy send many rows in one statement.
            insert = insert.returning(null())
        if not update:
            return insert.on_conflict_do_nothing()
        changed = {name: insert.excluded[name] for name in update}
        return insert.on_conflict_do_update(index_elements=table.primary_key.columns, set_=changed)

    @contextmanager
    def lock(
        self, name: LockName, *, wait: bool = True, shares: Collection[str] | None = None
    ) -> Iterator[Lock | None]:
        """Dies with its holder, who may take it again. Gives None when another holds it and `wait` is false.

        On PostgreSQL, holders of different `shares` do not wait for each other. On SQLite a share is the whole.
        In a request the wait has a deadline.
        """
        mine: dict[LockName, Lock | None] = vars(self._open).setdefault("locks", {})
        if mine.get(name):
            yield mine[name]
            return
        assert not (wait and any(map(name.precedes, mine))), f"{name} must be taken before {list(mine)}"
        with self._reaching(), ExitStack() as held:
            with waiting_for(f"the {name} lock" if wait else LEDGER):
                if self.is_sqlite:
                    lock = self._file_lock(name, allowed() if wait else 0, held)
                else:
                    lock = held.enter_context(advisory_lock(self.engine, name, wait, shares))
                if wait and not lock:
                    self.lock_watch.missed(name, allowed())
                    raise gave_up_on(f"the {name} lock")
            mine[name] = lock
            try:
                yield lock
            finally:
                del mine[name]

    def _file_lock(self, name: LockName, seconds: float, held: ExitStack) -> Lock | None:
        end = time.monotonic() + seconds
        if 0 < seconds < math.inf:
            # A wait with a deadline has to poll, and would lose again and again to whoever comes at the right moment.
            if not self._in_line[name].acquire(timeout=seconds):
                return None
            held.callback(self._in_line[name].release)
        return held.enter_context(file_lock(Path(f"{self.engine.url.database}.{name}.lock"), end - time.monotonic()))

    def scrub(self, tables: Iterable[Table]) -> None:
        """Removes deleted rows from the database's files too, as far as it lets us."""
        with self._reaching(), self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql(f"VACUUM {', '.join(table.name for table in tables)}")
                return
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                raise TransientError("a long read keeps the ledger's log from being emptied")


class LedgerPart:
    """The queries on a few related tables."""

    def __init__(self, database: Database) -> None:
        self._db = database


def _cause(error: DBAPIError) -> str:
    """Only the first line: the rest may quote a row."""
    return str(error.orig).strip().partition("\n")[0]


_translation = lru_cache(maxsize=64)(lambda old, new: str.maketrans(old, new))


def _translate(text: str | None, old: str, new: str) -> str | None:
    """PostgreSQL's function of this name, for SQLite."""
    return text and text.translate(_translation(old, new))


def _set_up_session(connection: Any, _: object) -> None:
    """Without keepalives, a holder on a machine that has vanished would keep its locks for hours.

    They are set by a statement, since PgBouncer refuses them as startup options. Those of the URL stay.
    """
    with connection, connection.cursor() as cursor:
        cursor.execute(
            "SELECT set_config(name, ours, false) FROM pg_settings JOIN (VALUES ('tcp_keepalives_idle', '20'), "
            "('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '4')) AS wanted (name, ours) USING (name) "
            "WHERE source <> 'client'"
        )
        # The default suits spinning disks, and has all of a backlog read in order to find one batch's rows by key.
        cursor.execute(
            "SELECT set_config(name, '1.1', false) FROM pg_settings "
            "WHERE name = 'random_page_cost' AND source = 'default'"
        )


def _engine(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise SetupError("RAG_LEDGER_URL is not a URL such as postgresql://user:password@host/database") from None
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        engine = create_engine(
            parsed.set(drivername="postgresql+psycopg2"),
            **_OPTIONS,
            pool_pre_ping=True,
            executemany_mode="values_plus_batch",
            connect_args={"connect_timeout": 5},
        )
        event.listen(engine, "connect", _set_up_session)
        return engine
    if parsed.get_backend_name() != "sqlite" or not parsed.database:
        raise SetupError("RAG_LEDGER_URL must name a PostgreSQL database or an SQLite file")
    Path(parsed.database).parent.mkdir(parents=True, exist_ok=True)
    engine = create_engine(parsed, **_OPTIONS, connect_args={"timeout": _BUSY_SECONDS})

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        # Changing the journal mode does not wait for others as statements do.
        with file_lock(Path(f"{parsed.database}.open.lock")):
            # Only a new file heeds it. A page of half this size has room for four vectors, and wastes a seventh.
            connection.execute("PRAGMA page_size=8192")
            connection.execute("PRAGMA journal_mode=WAL")
        # FULL, because a commit is what lets a message be acknowledged.
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA cache_size=-65536")
        connection.execute("PRAGMA wal_autocheckpoint=4000")
        connection.create_function("translate", 3, _translate, deterministic=True)

    return engine
