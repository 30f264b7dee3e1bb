"""The private names of Dagster's that we use."""

import inspect
import re
from pathlib import Path

import pytest

import rag_ingest_dagster
from rag_ingest_dagster.orchestration import internals

NAMES = [internals.CODE_SERVER, internals.DAEMON, internals.CHECK_TARGET, internals.API_SERVER, *internals.RUN_MODULES]


@pytest.mark.parametrize("name", NAMES)
def test_dagster_still_has_it(name):
    assert internals.internal(name)


def test_dagster_still_uses_what_we_replace():
    assert "self._mp_ctx.Process(" in inspect.getsource(internals.internal(internals.API_SERVER))
    for module in map(internals.internal, internals.SQLITE_STORAGES):
        assert re.search(r"engine = create_engine\(", inspect.getsource(module))


def test_one_module_names_them_and_none_imports_them():
    sources = {str(path): path.read_text() for path in Path(rag_ingest_dagster.__file__).parent.rglob("*.py")}
    named = re.findall(r'"(dagster\._[\w.:]+)"', sources.pop(internals.__file__))
    assert sorted(named) == sorted(NAMES)
    assert [name for name, source in sources.items() if re.search(r"\bdagster\w*\._|\bdg\._", source)] == []
