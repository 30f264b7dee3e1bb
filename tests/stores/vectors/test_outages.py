import os
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.local.processes import recorded, wait_for_release
from rag_ingest_dagster.local.servers import ensure_milvus, stop_servers
from rag_ingest_dagster.stores.vectors.milvus import MilvusStore
from tests.support.milvus import MilvusIndex, make_chunk


def kill_milvus(settings):
    os.kill(recorded(settings, "milvus").pid, signal.SIGKILL)
    wait_for_release(settings, "milvus")


# Shorter than a call's deadline, which a client that kept retrying the dead address would wait out.
@pytest.mark.timeout(55)
def test_the_store_fails_while_the_server_is_away_and_then_works_again(settings, capfd):
    uri = ensure_milvus(settings)
    address = {"of": lambda: uri}
    index = MilvusIndex(lambda: address["of"]())
    kept, gone = make_chunk("kept", "pear"), make_chunk("gone", "pear")

    def search(_=None):
        return [hit.chunk for hit in index.store.search_keyword(index.generation, "pear", SearchFilter("orchard"), 5)]

    try:
        index.store.prepare(index.generation)
        index.write(gone)
        index.store.upsert(index.generation, [kept], index.embedder.embed_queries(["pear"]))
        index.store.delete(index.generation, [gone.chunk_id])
        kill_milvus(settings)
        for call in (search, index.store.ping, lambda: index.write(kept)):
            with pytest.raises(TransientError) as failure:
                call()
            assert urlsplit(uri).password not in str(failure.value)
        assert capfd.readouterr().err == ""

        address["of"] = lambda: ensure_milvus(settings)
        assert search() == [kept]
        assert ensure_milvus(settings) == uri

        kill_milvus(settings)
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(search, range(8))) == [[kept]] * 8
    finally:
        index.store.close()
        stop_servers(settings)


@pytest.mark.parametrize("uri", ["milvus.db", "127.0.0.1", "http://127.0.0.1:port", "http://"])
def test_an_address_that_is_no_url_names_the_setting(uri):
    with pytest.raises(SetupError, match="RAG_MILVUS_URI"):
        MilvusStore(lambda: uri, installation_id="i", alias="a").ping()


def test_an_unknown_database_names_the_setting(milvus_uri):
    with pytest.raises(SetupError, match="RAG_MILVUS_DATABASE"):
        MilvusStore(lambda: milvus_uri, installation_id="i", alias="a", database="absent").collections()
