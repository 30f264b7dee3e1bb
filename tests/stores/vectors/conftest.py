"""The contract's fixtures. `TEST_MILVUS_URI` adds a server of yours to each."""

import pytest
from milvus_lite.adapter.grpc.server import start_server_in_thread

from tests.support.milvus import SERVERS, YOURS, MilvusIndex


@pytest.fixture(scope="module")
def stock_uri(tmp_path_factory):
    """Lite as it ships, as a user may run it."""
    server, database, port = start_server_in_thread(str(tmp_path_factory.mktemp("stock")), max_workers=1)
    yield f"http://127.0.0.1:{port}"
    server.stop(grace=None).wait()
    database.close()


def _prepared(request):
    if request.param == "yours":
        index = MilvusIndex(lambda: YOURS["uri"], token=YOURS["token"], database=YOURS["database"])
    else:
        stock = request.param == "stock"
        uri = request.getfixturevalue("stock_uri") if stock else request.getfixturevalue("milvus_uris")[request.param]
        index = MilvusIndex(lambda: uri)
    request.addfinalizer(index.remove)
    assert index.store.prepare(index.generation)
    return index


@pytest.fixture(params=["embedded", "stock", "2.5", *SERVERS])
def index(request):
    """On every kind of Milvus."""
    return _prepared(request)


@pytest.fixture(params=SERVERS)
def milvus_index(request):
    return _prepared(request)
