"""Writes, reads back, replaces and deletes in a scratch space on each service, as `doctor --round-trip` does.

A scratch space has a fixed name, and is cleared before and after: so what a killed trip left goes with the next one.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
from nats.js import JetStreamContext
from nats.js.api import StreamConfig
from nats.js.errors import APIError, NotFoundError

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import DoubtError, IngestError, SetupError, TransientError
from rag_ingest_dagster.domain.generations import Generation, ModelInfo
from rag_ingest_dagster.domain.graph import Edge, Node, Spoke, Subgraph
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.embedding.protocol import Embedder
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.nats_link import NatsLink
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.stores.vectors.milvus import MilvusStore
from rag_ingest_dagster.stores.vectors.protocol import VectorStore

_SCRATCH = "round_trip"
_SCRATCH_FACT = Fact[str | None](_SCRATCH)
_TEXTS = ["The pears are ripe.", "Сидр зберігають у льоху.", "El tractor necesita aceite."]
_DIMENSION = 8
_MESSAGE_SECONDS = 60
_STREAM_BYTES = 1024 * 1024


def trips(services: Services) -> dict[str, Callable[[], str]]:
    """By the name of the check that each goes further than."""
    return {
        "lake": lambda: _lake(services.ledger, services.lake),
        "ledger": lambda: _ledger(services.ledger),
        "nats": lambda: _nats(services.ledger, services.nats),
        "milvus": lambda: _milvus(services.ledger, services.vectors, services.settings),
        "graph": lambda: _graph(services.ledger, services.graph),
        "model": lambda: _model(services.live_embedder()),
    }


def _expect(holds: object, what: str) -> None:
    if not holds:
        raise TransientError(f"it answers, but {what}")


@contextmanager
def _scratch(ledger: Ledger, clear: Callable[[], object]) -> Iterator[None]:
    with ledger.lock(LockName.ROUND_TRIP):
        clear()
        try:
            yield
        except BaseException:
            # The first failure is the one to report.
            with suppress(IngestError):
                clear()
            raise
        clear()


def _lake(ledger: Ledger, lake: Lake) -> str:
    path = f"{_SCRATCH}.json.gz"
    with _scratch(ledger, lambda: lake.delete(path)):
        for text in _TEXTS[:2]:
            lake.put(path, text)
            _expect(lake.get(path) == text, "an object is not read back as it was written")
    _expect(not lake.has(path), "a deleted object is still there")
    next(lake.paths("segments"), None)
    return "wrote, read, replaced and deleted an object, and listed the segments"


def _ledger(ledger: Ledger) -> str:

    def takes_the_lock() -> bool:
        with ledger.lock(LockName.ROUND_TRIP, wait=False) as lock:
            return lock is not None

    # Another thread has a connection of its own, as another process would.
    with _scratch(ledger, lambda: ledger.facts.remove(_SCRATCH_FACT)), ThreadPoolExecutor(1) as other:
        for text in _TEXTS[:2]:
            ledger.facts.set(_SCRATCH_FACT, text)
            _expect(other.submit(ledger.facts.get, _SCRATCH_FACT).result() == text, "a committed row is not read back")
        if other.submit(takes_the_lock).result():
            raise SetupError("two connections got the same lock; use a local disk, or a pooler in session mode")
    _expect(ledger.facts.get(_SCRATCH_FACT) is None, "a deleted row is still there")
    return "wrote, read, replaced and deleted a row, and a lock kept a second connection out"


def _nats(ledger: Ledger, nats: NatsLink) -> str:
    with ledger.lock(LockName.ROUND_TRIP):
        asyncio.run(_through_a_stream(nats, f"rag_{_SCRATCH}_{ledger.installation_id}"))
    return "made a stream, published, pulled and acknowledged, and deleted the stream"


async def _through_a_stream(link: NatsLink, name: str) -> None:
    # NATS refuses a stream whose subject another one takes, so nothing published here can reach a user's stream.
    config = StreamConfig(name=name, subjects=[name], max_age=_MESSAGE_SECONDS, max_bytes=_STREAM_BYTES)
    unneeded = "reading your streams does not need one, so this may stay as it is"
    made = False
    try:
        async with link.connect() as client:
            jetstream = link.jetstream(client)
            with suppress(NotFoundError):
                await jetstream.delete_stream(name)
            try:
                await jetstream.add_stream(config)
            except APIError as error:
                raise DoubtError(f"NATS refuses a scratch stream ({error.description}); {unneeded}") from None
            made = True
            try:
                await _publish_and_pull(jetstream, name)
            finally:
                await jetstream.delete_stream(name)
    except SetupError:
        if made:
            raise
        raise DoubtError(f"these credentials may not make a scratch stream; {unneeded}") from None


async def _publish_and_pull(jetstream: JetStreamContext, name: str) -> None:
    bodies = [text.encode() for text in _TEXTS]
    for body in bodies:
        await jetstream.publish(name, body, stream=name)
    reader = await jetstream.pull_subscribe(name, name, stream=name)
    for body in bodies:
        (message,) = await reader.fetch()
        _expect(message.data == body, "messages do not come back as they were published")
        await message.ack_sync()


def _milvus(ledger: Ledger, vectors: VectorStore, settings: Settings) -> str:
    if not isinstance(vectors, MilvusStore):
        raise DoubtError("a store of your own has no scratch space, so it was not tried; test it with your own tests")
    alias = f"{settings.milvus_alias}_{_SCRATCH}_{ledger.installation_id[:8]}"
    # Under an id of its own, so that housekeeping and a rebuild never take these collections for generations.
    store = vectors.beside(installation_id=f"{ledger.installation_id}-{_SCRATCH}", alias=alias)
    model = ModelInfo(_SCRATCH, _SCRATCH, _DIMENSION, max_tokens=settings.chunk_tokens)
    first, second = (Generation(f"{alias}_g{number}", model, model.max_tokens) for number in (1, 2))

    def clear() -> None:
        store.drop(first.name)
        store.drop(second.name)

    with _scratch(ledger, clear):
        for generation in (first, second):
            store.prepare(generation)
            store.point_alias(generation)
        _through_a_collection(store, second, replace(second, name=alias))
    return "made two collections, swapped an alias, wrote, searched and deleted, and dropped them"


def _through_a_collection(store: MilvusStore, generation: Generation, by_alias: Generation) -> None:
    team, vectors = 'a "team" \\ команда \U00020061', np.eye(len(_TEXTS), _DIMENSION, dtype=np.float32)
    chunks = [_chunk(DocumentKey(team, "doc", _SCRATCH), place, text) for place, text in enumerate(_TEXTS)]
    store.upsert(generation, chunks, vectors)
    store.upsert(generation, [_chunk(DocumentKey("another", "doc", _SCRATCH), 0, _TEXTS[1])], vectors[1:2])
    store.finish(generation)

    def found(query: str) -> list[IngestChunk]:
        return [hit.chunk for hit in store.search_keyword(by_alias, query, SearchFilter(team, tags=(_SCRATCH,)), 5)]

    nearest = [hit.chunk for hit in store.search_dense(by_alias, vectors[1], SearchFilter(team), 1)]
    _expect(nearest == [chunks[1]], "a search by meaning through the alias misses what was just written")
    _expect(found("зберігати") == [chunks[1]], "a keyword search does not give the one team's row")
    _expect(store.chunks_of(generation, chunks[0].key) == chunks, "rows are not read back as they were written")

    edited = replace(chunks[0], text="The plums are ripe.")
    store.upsert(generation, [edited], vectors[:1])
    store.trim(generation, {edited.key: 1})
    _expect(found("plums pears льоху tractor") == [edited], "replaced or trimmed rows still answer")
    store.delete(generation, [edited.chunk_id])
    _expect(not store.present(generation, [edited.chunk_id]), "a deleted row is still there")


def _chunk(key: DocumentKey, place: int, text: str) -> IngestChunk:
    document = Document(key=key, digest="", receipt=0, source_type=key.kind, created_at=0, tags=(_SCRATCH,))
    return document.chunk(place, Passage(text, 0))


def _graph(ledger: Ledger, graph: GraphStore) -> str:
    team = f"{_SCRATCH}-{ledger.installation_id}"
    one, other = keys = [DocumentKey(team, "doc", name) for name in ("one", "other")]

    def about(key: DocumentKey, topic: str) -> Subgraph:
        edge = Edge(Node("Doc", key.source_id), "MENTIONS", Node("Topic", topic))
        return Subgraph(key, PUBLIC, _TEXTS[1], frozenset([edge]))

    def neighbours() -> list[DocumentKey]:
        return graph.some_with(team, Spoke("MENTIONS", Node("Topic", "pears")), [PUBLIC], 5)

    with _scratch(ledger, lambda: graph.write([], keys)):
        written = {key: about(key, "pears") for key in keys}
        graph.write(list(written.values()))
        _expect(graph.read(keys) == written, "nodes and edges are not read back as they were written")
        _expect(neighbours() == keys, "two documents with one topic are not related")
        graph.write([about(other, "plums")])
        _expect(neighbours() == [one], "a replaced edge is still there")
    _expect(not any(graph.documents(team)), "deleted nodes are still there")
    return "wrote two documents, followed and replaced their edges, and deleted them"


def _model(embedder: Embedder) -> str:
    documents, queries = embedder.embed_documents(_TEXTS), embedder.embed_queries(_TEXTS[::-1])[::-1]
    nearest = np.argmax(queries @ documents.T, axis=1).tolist()
    _expect(nearest == list(range(len(_TEXTS))), "a text, as a query, is nearer to another text than to itself")
    return f"embedded {len(_TEXTS)} texts, and found each of them by its query"
