"""The private names of Dagster's that we use."""

import inspect
import re
from contextlib import closing
from pathlib import Path

import dagster as dg
import psycopg2
import pytest

import rag_ingest_dagster
from rag_ingest_dagster.orchestration import internals

NAMES = [internals.CODE_SERVER, internals.CHECK_TARGET, internals.API_SERVER, *internals.RUN_MODULES]


@pytest.mark.parametrize("name", [*NAMES, *internals.POSTGRES_STORAGES])
def test_dagster_still_has_it(name):
    assert internals.internal(name)


def test_dagster_still_uses_what_we_replace():
    assert "self._mp_ctx.Process(" in inspect.getsource(internals.internal(internals.API_SERVER))
    for module in map(internals.internal, internals.SQLITE_STORAGES):
        assert re.search(r"engine = create_engine\(", inspect.getsource(module))
    for module in map(internals.internal, internals.POSTGRES_STORAGES):
        assert "self._engine = create_pg_engine(" in inspect.getsource(module)


@pytest.fixture
def engines_kept(monkeypatch):
    replaced = dict.fromkeys(internals.SQLITE_STORAGES, "create_engine")
    for module, name in (replaced | dict.fromkeys(internals.POSTGRES_STORAGES, "create_pg_engine")).items():
        monkeypatch.setattr(f"{module}.{name}", internals.internal(f"{module}:{name}"))
    internals.keep_engines()
    yield
    internals._engine.cache_clear()


@pytest.mark.services
def test_dagster_keeps_a_connection_to_postgres_and_outlives_its_loss(engines_kept, postgres_server, tmp_path):
    url = postgres_server.new_database()
    storage = {"storage": {"postgres": {"postgres_url": url.replace("postgresql:", "postgresql+psycopg2:")}}}
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"

    def sessions_after_adding(partition):
        with dg.DagsterInstance.local_temp(str(tmp_path), storage) as instance:
            instance.add_dynamic_partitions("some", [partition])
            assert not instance.get_runs() and not instance.all_instigator_state()
        cursor.execute("SELECT partition FROM dynamic_partitions")
        assert (partition,) in cursor.fetchall()
        cursor.execute(f"SELECT pid {others}")
        return set(cursor.fetchall())

    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit, cursor = True, connection.cursor()
        kept = sessions_after_adding("first")
        assert kept and sessions_after_adding("second") == kept
        cursor.execute(f"SELECT pg_terminate_backend(pid, 10000) {others}")
        assert sessions_after_adding("third").isdisjoint(kept)


def test_an_engine_with_a_provider_of_passwords_is_not_shared(engines_kept):
    create = internals.internal(internals.POSTGRES_STORAGES[0]).create_pg_engine
    url, provider = "postgresql+psycopg2://user@database.invalid/dagster", object()
    assert create(url, None) is create(url, None)
    assert create(url, provider) is not create(url, provider)


def test_one_module_names_them_and_none_imports_them():
    sources = {str(path): path.read_text() for path in Path(rag_ingest_dagster.__file__).parent.rglob("*.py")}
    named = re.findall(r'"(dagster\._[\w.:]+)"', sources.pop(internals.__file__))
    assert sorted(named) == sorted(NAMES)
    assert [name for name, source in sources.items() if re.search(r"\bdagster\w*\._|\bdg\._", source)] == []
