"""One Milvus for the whole session, which answers as Lite, as a 2.5 server and as a 2.6 server, each on its port."""

import os
import sys
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from tests.support.fakes import FakeEmbedder
from tests.support.servers import HOST, Server, free_port

# Not RAG_ variables: those are an installation's settings, which must never point a test at its services.
YOURS = {name: os.environ.get(f"TEST_MILVUS_{name.upper()}") for name in ("uri", "token", "database")}
SERVERS = ["2.6", "yours"] if YOURS["uri"] else ["2.6"]


class MilvusServers(Server):
    def __init__(self):
        super().__init__()
        ports = set()
        while len(ports - {self.port}) < 2:
            ports.add(free_port())
        # The last to listen is the one that `start` waits for.
        addresses = [f"{HOST}:{port}" for port in (*ports - {self.port}, self.port)]
        self.uris = {kind: f"http://{each}" for kind, each in zip(("embedded", "2.5", "2.6"), addresses, strict=True)}
        self.command = [sys.executable, "-m", "tests.support.milvus_double", self.folder / "data", *addresses]
        self.options = {"env": os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OPENBLAS_NUM_THREADS": "1"}}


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

    def __init__(self, uri, embedder=None, *, token=None, database=None):
        self.installation_id = uuid.uuid4().hex
        self.alias = f"rag_chunks_{self.installation_id[:8]}"
        self.embedder = embedder or FakeEmbedder()
        self.generation = Generation(f"{self.alias}_g1", self.embedder.info, chunk_tokens=256)
        self.uri, self._login = uri, {"token": token, "database": database}
        self.store = self.another_store()

    def another_store(self, **changes):
        from rag_ingest_dagster.stores.vectors.milvus import MilvusStore

        return MilvusStore(
            self.uri, **{"installation_id": self.installation_id, "alias": self.alias} | self._login | changes
        )

    @cached_property
    def plain(self):
        """A reader's own client."""
        from pymilvus import MilvusClient

        return MilvusClient(self.uri(), token=self._login["token"] or "", db_name=self._login["database"] or "")

    def remove(self):
        """Drops what a test made, which all bears the alias's name."""
        for name in self.plain.list_collections():
            if name.startswith(self.alias):
                for alias in self.plain.list_aliases(name)["aliases"]:
                    self.plain.drop_alias(alias)
                self.plain.drop_collection(name)
        self.store.close()

    def write(self, *chunks):
        vectors = np.asarray(self.embedder.embed_documents([chunk.text for chunk in chunks]))
        self.store.upsert(self.generation, chunks, vectors)
        self.store.finish(self.generation)


@contextmanager
def counting_reads(uri, generation):
    """Gives a counter that afterwards holds the `strong` and `weaker` reads that the double has answered."""
    from pymilvus import MilvusClient

    def so_far():
        properties = MilvusClient(uri).describe_collection(generation.name)["properties"]
        return Counter({kind: int(properties[f"double.{kind}_reads"]) for kind in ("strong", "weaker")})

    before, reads = so_far(), Counter()
    yield reads
    reads.update(so_far() - before)


def count_rows(store, generation):
    return sum(map(len, store.names(generation)))


@pytest.fixture(scope="session")
def milvus_uris():
    with MilvusServers() as servers:
        yield servers.uris


@pytest.fixture(scope="session")
def milvus_uri(milvus_uris):
    return milvus_uris["2.6"]


@pytest.fixture
def milvus_index(milvus_uri):
    index = MilvusIndex(lambda: milvus_uri)
    index.store.prepare(index.generation)
    yield index
    index.store.close()
