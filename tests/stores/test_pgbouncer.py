from contextlib import closing

import pytest
from sqlalchemy import text

from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact
from tests.support.servers import PgBouncer

pytestmark = pytest.mark.services


def test_the_ledger_and_its_locks_work_through_pgbouncer_in_session_mode(postgres_server):
    with (
        PgBouncer(postgres_server.new_database()) as pooler,
        closing(Ledger(pooler.url)) as one,
        closing(Ledger(pooler.url)) as other,
    ):
        one.facts.set(Fact("kept"), 1)
        with one.lock(LockName.VECTORS) as lock, other.lock(LockName.VECTORS, wait=False) as second:
            assert (lock.still_held(), second, other.facts.get(Fact("kept"))) == (True, None, 1)
        with other.lock(LockName.VECTORS, wait=False) as second:
            assert second.still_held()


def test_keepalives_are_on_unless_the_url_sets_its_own(postgres_server):
    with closing(Ledger(f"{postgres_server.new_database()}?options=-c%20tcp_keepalives_idle%3D33")) as ledger:
        assert [ledger.database.value(text(f"SHOW tcp_keepalives_{name}")) for name in ("idle", "count")] == ["33", "4"]
