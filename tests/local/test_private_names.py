import ast
import pkgutil
from pathlib import Path

import pytest
from milvus_lite.adapter.grpc.servicer import MilvusServicer
from milvus_lite.engine.collection import Collection

from rag_ingest_dagster.local import lite
from rag_ingest_dagster.local.lite.private_names import PRIVATE_NAMES
from tests.local.test_lite import open_collection

LISTED = {name for names in PRIVATE_NAMES.values() for name in names.split()}


@pytest.fixture
def owners(tmp_path):
    """Objects and not classes, since most of the names are given to an instance."""
    collection = open_collection(Collection, tmp_path)
    instances = {type(each): each for each in (collection, collection._memtable, collection._wal, MilvusServicer(None))}
    yield {path: instances.get(owner := pkgutil.resolve_name(path), owner) for path in PRIVATE_NAMES}
    collection.close()


def test_lite_has_every_private_name_that_we_need(owners):
    gone = [
        f"{path}.{name}"
        for path, names in PRIVATE_NAMES.items()
        for name in names.split()
        if not hasattr(owners[path], name)
    ]
    assert gone == []


def test_the_list_has_just_the_names_that_we_use(owners):
    nodes = [node for file in Path(lite.__file__).parent.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.alias)}
    lites = {name for owner in owners.values() for name in dir(owner) if name[0] == "_" != name[1:2]}
    assert used & (lites | LISTED) == LISTED
