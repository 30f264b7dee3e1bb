"""Writes a batch's marked documents to a store, under that store's lock or their share of it."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.engine.outcomes import announce
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.work import Task

# The lock is given up after each page, so this bounds how long a backfill keeps a live run waiting.
_PAGE_BYTES = 1024 * 1024
_PAGE_DOCUMENTS = 1000
# Each is then a lock of its own, and PostgreSQL has room for 6,400 of those by default.
_SHARED_PAGE_DOCUMENTS = 250


class Turn(NamedTuple):
    """What one hold of the lock achieved. A task in neither list stays marked."""

    finished: Sequence[Task] = ()
    continuing: Sequence[Task] = ()


def write_pages(batch: Batch, target: str, lock_name: LockName, write: Callable[[Sequence[Task], int], Turn]) -> int:
    """`write` reads the ledger under the lock. A long document takes several turns, and others get theirs between."""
    ledger, lease, pages = batch.services.ledger, batch.lease.id, 0
    shared = _takes_several_writers(ledger, batch.services.parts, batch.services.settings, lock_name)
    for page in ledger.work.pages(lease, target, _SHARED_PAGE_DOCUMENTS if shared else _PAGE_DOCUMENTS, _PAGE_BYTES):
        tasks: Sequence[Task] = page
        for number in itertools.count():
            ids = [task.document for task in tasks]
            with ledger.lock(lock_name, shares=ids if shared else None) as lock:
                assert lock
                if not ledger.leases.begin_write(lease, target, ids, batch.lease.teams):
                    raise TransientError("this run's lease has lapsed, and its work has gone to another")
                # Tokens first and states after: a change in between then leaves the document marked.
                still = ledger.work.unchanged if number else ledger.work.current
                finished, tasks = write(still(lease, target, tasks), number)
                lock.check()
                with batch.write():
                    ledger.work.finish(target, finished)
                    ledger.leases.end_write(lease)
                    announce(ledger, [task.document for task in finished], batch.run_id)
            if not tasks:
                break
        pages += 1
    return pages


def _takes_several_writers(ledger: Ledger, parts: Parts, settings: Settings, store: LockName) -> bool:
    if ledger.database.is_sqlite:
        return False
    if store == LockName.GRAPH:
        return bool(settings.neo4j_uri)
    own = parts.store
    return bool(settings.milvus_uri) if own is None else getattr(own, "concurrent_writers", False)
