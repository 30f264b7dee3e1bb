"""The embedded graph: a Ladybug database in one file, with a table for each label and relation."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ladybug

from rag_ingest_dagster.domain.deadlines import waiting_for
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.stores.graph.ladybug_file import KEEPER, open_database
from rag_ingest_dagster.stores.graph.ladybug_transaction import LadybugTransaction
from rag_ingest_dagster.stores.graph.protocol import PAGE_SIZE, GraphStore, T
from rag_ingest_dagster.stores.graph.schema import ID_PROPERTIES, KINDS, NEIGHBOURS, property_names, table_ends

_ROWS_PER_BATCH = 10_000


class LadybugGraph(GraphStore):
    def __init__(self, path: Path, installation_id: str) -> None:
        super().__init__(installation_id)
        self._path = path

    def close(self) -> None:
        KEEPER.let_go()

    def compact(self) -> None:
        """Copies the graph to a new file, since Ladybug leaves deleted strings in its pages."""
        draft = self._path.with_suffix(".draft")
        with self._connection() as old:
            # No log may be left, or it would be replayed on the new file.
            old.execute("CHECKPOINT")
            draft.unlink(missing_ok=True)
            with closing(open_database(draft)) as database, closing(ladybug.Connection(database)) as new:
                self._check_marker(new)
                _copy(old, new)
                new.execute("CHECKPOINT")
            draft.replace(self._path)
        KEEPER.let_go()

    def _transact(self, work: Callable[[LadybugTransaction], T], *, write: bool = False) -> T:
        with waiting_for("the graph"), self._connection() as connection:
            transaction = LadybugTransaction(connection, self._installation_id)
            if not write:
                return work(transaction)
            transaction.run("BEGIN TRANSACTION")
            result = work(transaction)
            transaction.run("COMMIT")
            return result

    @contextmanager
    def _connection(self) -> Iterator[ladybug.Connection]:
        try:
            with KEEPER.connection(self._path, self._installation_id, self._check_marker) as connection:
                yield connection
        except (RuntimeError, OSError) as error:
            raise TransientError(
                f"The graph at {self._path} cannot be used. Check that the disk has room and that no other program has "
                "the file open. If it is damaged, move it away and run `rag-ingest audit --repair`."
            ) from error

    def _check_marker(self, connection: ladybug.Connection) -> None:
        LadybugTransaction(connection, self._installation_id).check_marker(self._path)

    def _scan(self, *, documents_only: bool, team_id: str | None = None) -> Iterator[list[Any]]:
        labels, after = sorted(KINDS if documents_only else ID_PROPERTIES), None
        while page := self._transact(partial(LadybugTransaction.page, labels=labels, team_id=team_id, after=after)):
            yield page
            if len(page) < PAGE_SIZE:
                break
            after = page[-1]


def _copy(old: ladybug.Connection, new: ladybug.Connection) -> None:
    """A table at a time. Ladybug's own export refuses a relation that joins several pairs of labels."""

    def transfer(query: str, table: str, options: str = "") -> None:
        result: Any = old.execute(query)
        with closing(result):
            if result.has_next():
                new.execute(f"COPY `{table}` FROM $rows {options}", {"rows": result.get_as_arrow(_ROWS_PER_BATCH)})

    for label in ID_PROPERTIES:
        transfer(f"MATCH (n:`{label}`) RETURN {', '.join(f'n.{name}' for name in property_names(label))}", label)
    for relation in NEIGHBOURS:
        for start, end in table_ends(relation):
            query = f"MATCH (a:`{start}`)-[:{relation}]->(b:`{end}`) RETURN a.rag_key AS a, b.rag_key AS b"
            transfer(query, relation, f"(from='{start}', to='{end}')")
