"""One Milvus Lite server for the whole session, and a client that holds it to a real server's rules."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.local.servers import ensure_milvus, stop_servers
from rag_ingest_dagster.settings import load_settings
from tests.support.fakes import FakeEmbedder

MAX_WINDOW = 16_384
MAX_REQUEST_BYTES = 64 * 1024 * 1024
INVALID_PARAMETER = 1100
NOT_LOADED = 101


def _refuse(message, code=INVALID_PARAMETER):
    from pymilvus import MilvusException

    raise MilvusException(code, message)


class StrictMilvusClient:
    """Refuses what a Milvus server refuses and Lite lets pass. Takes `MilvusClient`'s arguments."""

    def __init__(self, *args, **kwargs):
        from pymilvus import MilvusClient

        self._client = MilvusClient(*args, **kwargs)

    def __getattr__(self, name):
        return getattr(self._client, name)

    def create_collection(self, collection_name, *, schema, **kwargs):
        for column in schema.fields:
            if column.params.get("max_length", 0) > 65_535 or column.params.get("max_capacity", 0) > 4096:
                _refuse(f"{column.name} is too large")
            if column.nullable and (column.is_primary or column.is_partition_key):
                _refuse(f"{column.name} cannot be nullable")
        return self._client.create_collection(collection_name, schema=schema, **kwargs)

    def upsert(self, collection_name, data, **kwargs):
        columns = self._client.describe_collection(collection_name, timeout=kwargs.get("timeout"))["fields"]
        key = next(column["name"] for column in columns if column.get("is_primary"))
        if len({row[key] for row in data}) < len(data):
            _refuse("duplicate primary keys are not allowed in the same batch")
        total = 0
        for column in columns:
            limits = column["params"]
            for row in data:
                value = row.get(column["name"])
                if isinstance(value, list) and len(value) > int(limits.get("max_capacity", len(value))):
                    _refuse(f"{column['name']} exceeds max capacity")
                if "max_length" in limits:
                    sizes = [len(text.encode()) for text in ([value] if isinstance(value, str) else value or [])]
                    total += sum(sizes)
                    if max(sizes, default=0) > int(limits["max_length"]):
                        _refuse(f"{column['name']} exceeds max length")
        if total > MAX_REQUEST_BYTES:
            _refuse("the request is too large")
        return self._client.upsert(collection_name, data, **kwargs)

    def query(self, collection_name, filter="", output_fields=None, **kwargs):
        self._check_read(kwargs)
        if not filter and "limit" not in kwargs and output_fields != ["count(*)"]:
            _refuse("empty expression should be used with limit")
        rows = self._client.query(collection_name, filter, output_fields, **kwargs)
        if len(rows) > MAX_WINDOW:
            _refuse("too many rows: use an iterator")
        return rows

    def search(self, collection_name, data, **kwargs):
        self._check_read(kwargs)
        return self._client.search(collection_name, data, **kwargs)

    def delete(self, collection_name, **kwargs):
        state = self._client.get_load_state(collection_name, timeout=kwargs.get("timeout"))["state"]
        if kwargs.get("filter") and state.name != "Loaded":
            _refuse("collection not loaded", NOT_LOADED)
        return self._client.delete(collection_name, **kwargs)

    def drop_collection(self, collection_name, **kwargs):
        if self._client.list_aliases(collection_name)["aliases"]:
            _refuse("cannot drop an alias, or a collection that has one")
        return self._client.drop_collection(collection_name, **kwargs)

    @staticmethod
    def _check_read(options):
        if not 0 < options.get("offset", 0) + options.get("limit", 1) <= MAX_WINDOW:
            _refuse(f"offset + limit must be in [1, {MAX_WINDOW}]")
        assert "filter_params" not in options, "Lite would ignore filter parameters"


class ServerLikeClient(StrictMilvusClient):
    """Also answers as a server does: with its version, with positive BM25 scores, and with no flushes."""

    def get_server_version(self, **kwargs):
        self._client.get_server_version(**kwargs)
        return "2.6.4"

    def flush(self, *_args, **_kwargs):
        raise AssertionError("a server limits the rate of flushes")

    def search(self, collection_name, data, **kwargs):
        results = super().search(collection_name, data, **kwargs)
        if kwargs.get("anns_field") != "sparse":
            return results
        return [[{**hit, "distance": abs(hit["distance"])} for hit in hits] for hits in results]


def make_chunk(source_id, text, index=0, *, team_id="orchard", kind="doc", **fields):
    chunk = IngestChunk(
        chunk_id=DocumentKey(team_id, kind, source_id).chunk_id(index),
        kind=kind,
        team_id=team_id,
        source_type=kind,
        source_id=source_id,
        chunk_index=index,
        source_ref=f"{source_id}#{index}",
        text=text,
        created_at=datetime(2026, 3, 2, 9, 15, tzinfo=UTC),
    )
    return replace(chunk, **fields)


class MilvusIndex:
    """A store and one generation of a new installation."""

    def __init__(self, uri, client_factory=StrictMilvusClient, embedder=None):
        from rag_ingest_dagster.stores.vectors.milvus import MilvusStore

        self.installation_id = uuid.uuid4().hex
        self.alias = f"rag_chunks_{self.installation_id[:8]}"
        self.embedder = embedder or FakeEmbedder()
        self.generation = Generation(f"{self.alias}_g1", self.embedder.info, chunk_tokens=256)
        self.store = MilvusStore(
            uri, installation_id=self.installation_id, alias=self.alias, client_factory=client_factory
        )

    def write(self, *chunks):
        vectors = np.asarray(self.embedder.embed_documents([chunk.text for chunk in chunks]))
        self.store.upsert(self.generation, chunks, vectors)
        self.store.finish(self.generation)


@pytest.fixture(scope="session")
def milvus_uri(tmp_path_factory):
    settings = load_settings(home=tmp_path_factory.mktemp("milvus"), _env_file=None)
    yield ensure_milvus(settings)
    stop_servers(settings)


@pytest.fixture
def milvus_index(milvus_uri):
    index = MilvusIndex(lambda: milvus_uri)
    index.store.prepare(index.generation)
    yield index
    index.store.close()
