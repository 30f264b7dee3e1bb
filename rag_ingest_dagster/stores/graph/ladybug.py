"""The embedded graph: a Ladybug database in one file, with a table for each label and relation."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ladybug

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.stores.graph.base import PAGE_SIZE, T, TransactionalGraph
from rag_ingest_dagster.stores.graph.ladybug_file import KEEPER
from rag_ingest_dagster.stores.graph.ladybug_transaction import LadybugTransaction
from rag_ingest_dagster.stores.graph.schema import (
    ID_PROPERTIES,
    KINDS,
)


class LadybugGraph(TransactionalGraph):
    def __init__(self, path: Path, installation_id: str) -> None:
        super().__init__(installation_id)
        self._path = path

    def close(self) -> None:
        KEEPER.let_go()

    def _transact(self, work: Callable[[LadybugTransaction], T], *, write: bool = False) -> T:
        try:
            with KEEPER.connection(self._path, self._installation_id, self._check_marker) as connection:
                transaction = LadybugTransaction(connection, self._installation_id)
                if not write:
                    return work(transaction)
                transaction.run("BEGIN TRANSACTION")
                result = work(transaction)
                transaction.run("COMMIT")
                return result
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
