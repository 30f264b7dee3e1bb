"""The vector index on Milvus, be it a server or Lite."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

import grpc
import numpy as np
from more_itertools import chunked, constrained_batches
from numpy.typing import NDArray
from pymilvus import MilvusException
from pymilvus.grpc_gen.common_pb2 import Bounded, Strong

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.sharing import SharedCalls
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.vectors import calls, filters, refusals, schema
from rag_ingest_dagster.stores.vectors.connection import CALL_SECONDS, LOAD_SECONDS, Connection, Session
from rag_ingest_dagster.stores.vectors.protocol import Hit, RowName, StoredChunk, VectorReader
from rag_ingest_dagster.stores.vectors.rows import (
    ALL_COLUMNS,
    CHUNK_COLUMNS,
    NAME_COLUMNS,
    Row,
    to_chunk,
    to_name,
    to_row,
    to_stored,
)
from rag_ingest_dagster.text.keywords import keywords_of_query

T = TypeVar("T")

_PAGE_ROWS = 500
# A server takes 64 MiB in a request. Lite answers nobody while it writes, so the rows are bounded too.
_WRITE_BYTES = 16 * 1024 * 1024
_WHOLE_ROWS = 250
# One is packed or unpacked here while the store works on the other.
_REQUESTS_AT_ONCE = 2
_MAX_HITS = 16_384
_SHARED_HITS = 3200


class MilvusStore:
    """Implements `VectorStore`. `uri` is asked at each connection, so it may start a server."""

    def __init__(
        self,
        uri: Callable[[], str],
        *,
        installation_id: str,
        alias: str,
        token: str | None = None,
        database: str | None = None,
    ) -> None:
        self._connection = Connection(uri, token, database)
        self._installation_id = installation_id
        self._alias = alias
        self._searches = SharedCalls("Milvus")
        self._level = Strong

    def relaxed(self) -> VectorReader:
        """For callers' searches, whose rows the ledger checks. On a server it waits for no time tick, and may lag."""
        other = copy(self)
        other._level = Bounded
        return other

    def beside(self, *, installation_id: str, alias: str) -> "MilvusStore":
        """Another installation's store, on this one's connection."""
        other = copy(self)
        other._installation_id, other._alias = installation_id, alias
        return other

    def prepare(self, generation: Generation) -> bool:
        # Asked apart from the creation, which may be repeated on a new connection and then find its own work.
        missing = not self.exists(generation)

        def make_ready(session: Session) -> None:
            if missing and not self._verify(session, generation):
                session.client.create_collection(
                    generation.name,
                    schema=schema.collection_schema(generation.model.dimension),
                    properties=schema.properties(generation, self._installation_id),
                    # For the users' own readers, who name no level.
                    consistency_level="Strong",
                    timeout=CALL_SECONDS,
                )
            _load(session, generation.name)

        self._connection.run(make_ready)
        return missing

    def exists(self, generation: Generation) -> bool:
        return self._connection.run(lambda session: self._verify(session, generation))

    def upsert(self, generation: Generation, chunks: Sequence[IngestChunk], vectors: NDArray[np.float32]) -> None:
        if chunks and vectors.shape != (len(chunks), generation.model.dimension):
            raise SetupError(
                f"{generation.name} needs a vector of {generation.model.dimension} numbers for each of "
                f"{len(chunks)} chunks, and got an array of shape {vectors.shape}"
            )
        # A server refuses one key twice in a batch.
        last = {chunk.chunk_id: position for position, chunk in enumerate(chunks)}
        rows = (to_row(chunks[position], vectors[position]) for position in last.values())
        requests = constrained_batches(rows, _WRITE_BYTES, _WHOLE_ROWS, get_len=itemgetter(1), strict=False)
        _side_by_side(partial(self._write, generation), requests, several=len(last) > _WHOLE_ROWS)

    def trim(self, generation: Generation, keep: Mapping[DocumentKey, int]) -> None:
        for page in chunked(keep.items(), _PAGE_ROWS):
            self._call(generation, calls.delete, filters.surplus(page))

    def delete(self, generation: Generation, chunk_ids: Sequence[str]) -> None:
        for page in chunked(chunk_ids, _PAGE_ROWS):
            self._call(generation, calls.delete, filters.one_of("chunk_id", page))

    def finish(self, generation: Generation) -> None:
        def flush(session: Session) -> None:
            if session.needs_flush:
                session.client.flush(generation.name, timeout=CALL_SECONDS)

        self._use(generation, flush)

    def compact(self, generation: Generation) -> None:
        def ask(session: Session) -> None:
            # A server compacts only what it has flushed, and does both by itself in the end. So its refusal, for a
            # rate limit or for want of a privilege, stops no erasure.
            for call in (session.client.flush, session.client.compact):
                try:
                    call(generation.name, timeout=LOAD_SECONDS, retry_on_rate_limit=False)
                except (MilvusException, grpc.RpcError):
                    if session.lite:
                        raise
                    log("milvus_refused", logging.WARNING, call=call.__name__, generation=generation.name)

        self._use(generation, ask)

    def scan(
        self, generation: Generation, team_id: str | None = None, *, with_vectors: bool = False
    ) -> Iterator[list[StoredChunk]]:
        columns = ALL_COLUMNS + (["embedding"] if with_vectors else [])
        condition = None if team_id is None else f"team_id == {filters.literal(team_id)}"
        for page in self._iterate(generation, condition, columns):
            yield [to_stored(row, outdated=generation.outdated) for row in page]

    def names(self, generation: Generation) -> Iterator[list[RowName]]:
        for page in self._iterate(generation, None, NAME_COLUMNS):
            yield [to_name(row) for row in page]

    def fetch(self, generation: Generation, chunk_ids: Sequence[str]) -> list[StoredChunk]:
        def read(page: Sequence[str]) -> list[StoredChunk]:
            columns = [*ALL_COLUMNS, "embedding"]
            return [to_stored(row, outdated=generation.outdated) for row in self._get(generation, page, columns)]

        pages = chunked(dict.fromkeys(chunk_ids), _WHOLE_ROWS)
        return [row for page in _side_by_side(read, pages, several=len(chunk_ids) > _WHOLE_ROWS) for row in page]

    def count(self, generation: Generation) -> int:
        return self._call(generation, calls.count)

    def present(self, generation: Generation, chunk_ids: Sequence[str]) -> set[str]:
        return {row["chunk_id"] for row in self._get(generation, chunk_ids, ["chunk_id"])}

    def chunks_of(self, generation: Generation, key: DocumentKey) -> list[IngestChunk]:
        condition = f"team_id == {filters.literal(key.team_id)} and document_id == {filters.literal(key.id)}"
        pages = self._iterate(generation, condition, CHUNK_COLUMNS)
        chunks = [to_chunk(row) for page in pages for row in page]
        return sorted(chunks, key=lambda chunk: chunk.chunk_index)

    def search_dense(
        self,
        generation: Generation,
        vector: NDArray[np.float32],
        where: SearchFilter,
        limit: int,
        without: Sequence[str] = (),
    ) -> list[Hit]:
        return self._search(generation, "embedding", vector, where, limit, without)

    def search_keyword(
        self, generation: Generation, query: str, where: SearchFilter, limit: int, without: Sequence[str] = ()
    ) -> list[Hit]:
        return self._search(generation, "sparse", keywords_of_query(query), where, limit, without)

    def point_alias(self, generation: Generation) -> None:
        def point(session: Session) -> None:
            current = _describe(session, self._alias)
            if current is None:
                session.client.create_alias(generation.name, self._alias, timeout=CALL_SECONDS)
                return
            # A server describes an alias under the alias's own name, so the list has to tell the two apart.
            if self._alias in session.client.list_collections(timeout=CALL_SECONDS) or not self._is_ours(current):
                raise SetupError(
                    f"the name {self._alias} is taken in Milvus by a collection or alias that this installation did "
                    "not make; set RAG_MILVUS_ALIAS to another name"
                )
            if session.client.describe_alias(self._alias, timeout=CALL_SECONDS)["collection_name"] != generation.name:
                session.client.alter_alias(generation.name, self._alias, timeout=CALL_SECONDS)

        self._use(generation, point, verify=True)

    def collections(self) -> list[str]:
        def ours(session: Session) -> list[str]:
            names = sorted(session.client.list_collections(timeout=CALL_SECONDS))
            return [name for name in names if self._is_ours(_describe_if_allowed(session, name) or {})]

        return self._connection.run(ours)

    def drop(self, name: str) -> None:
        def drop_if_ours(session: Session) -> None:
            marks = _describe(session, name)
            if marks is None:
                return
            # Lite would drop the collection that an alias points to.
            if name not in session.client.list_collections(timeout=CALL_SECONDS):
                raise SetupError(f"{name} is an alias in Milvus, not a collection, and is not dropped")
            self._require_ours(name, marks)
            aliases = session.client.list_aliases(name, timeout=CALL_SECONDS)["aliases"]
            if others := sorted(set(aliases) - {self._alias}):
                raise SetupError(f"the Milvus alias {others[0]} points to {name}; move or drop that alias first")
            if aliases:
                session.client.drop_alias(self._alias, timeout=CALL_SECONDS)
            session.client.drop_collection(name, timeout=CALL_SECONDS)

        self._connection.run(drop_if_ours)

    def ping(self) -> None:
        self._connection.run(lambda session: session.client.get_server_version(timeout=CALL_SECONDS))

    def close(self) -> None:
        self._connection.close()

    def _is_ours(self, marks: Mapping[str, str]) -> bool:
        return marks.get(schema.INSTALLATION) == self._installation_id

    def _require_ours(self, name: str, marks: Mapping[str, str]) -> None:
        if not self._is_ours(marks):
            raise SetupError(
                f"the Milvus collection {name} was not made by this installation, and is left alone; "
                "set RAG_MILVUS_ALIAS or RAG_MILVUS_DATABASE to another name"
            )
        schema.check_format(name, marks)

    def _verify(self, session: Session, generation: Generation) -> bool:
        """Says whether the collection exists, and refuses one that is not this generation's."""
        if (description := _description(session, generation.name)) is None:
            return False
        marks = description["properties"]
        self._require_ours(generation.name, marks)
        if marks.get(schema.MODEL_IDENTITY) != generation.model.identity:
            raise SetupError(f"the Milvus collection {generation.name} holds another model's vectors; run a reindex")
        session.checked[self._claim(generation)] = description["fields"]
        return True

    def _claim(self, generation: Generation) -> tuple[str, ...]:
        return self._installation_id, generation.name, generation.model.identity

    def _use(self, generation: Generation, action: Callable[[Session], T], *, verify: bool = False) -> T:
        """Runs the action on a collection that is known to be ours, and loads it if a restart has released it.

        Its name holds our installation's id, so one look for each connection is enough.
        """

        def guarded(session: Session) -> T:
            if (not verify and self._claim(generation) in session.checked) or self._verify(session, generation):
                try:
                    return action(session)
                except MilvusException as error:
                    if refusals.is_not_loaded(error):
                        _load(session, generation.name)
                        return action(session)
                    if not refusals.is_missing_collection(error):
                        raise
            raise TransientError(f"Milvus has no collection {generation.name}; `rag-ingest audit --repair` restores it")

        return self._connection.run(guarded)

    def _write(self, generation: Generation, sized: Sequence[tuple[Row, int]]) -> None:
        claim, rows = self._claim(generation), [row for row, _ in sized]
        self._use(generation, lambda session: calls.upsert(session, generation.name, session.checked[claim], rows))

    def _call(self, generation: Generation, call: Callable[..., T], *arguments: Any) -> T:
        return self._use(generation, lambda session: call(session, generation.name, *arguments))

    def _among(self, generation: Generation, columns: list[str]) -> list[str]:
        """Those that the collection has. One that is being replaced may lack some, and removals still reach it."""
        fields = self._use(generation, lambda session: session.checked[self._claim(generation)])
        return [field["name"] for field in fields if field["name"] in columns]

    def _get(self, generation: Generation, chunk_ids: Sequence[str], columns: list[str]) -> Iterator[Row]:
        for page in chunked(dict.fromkeys(chunk_ids), _PAGE_ROWS):
            yield from self._call(generation, calls.get, page, self._among(generation, columns), self._level)

    def _iterate(self, generation: Generation, condition: str | None, columns: list[str]) -> Iterator[list[Row]]:
        """Pages in key order, as pymilvus's iterator gives them, but free to go on after a reconnect."""
        columns = self._among(generation, columns)
        within, after, more = f"{condition} and " if condition else "", 'chunk_id >= ""', True
        while more:
            page, more = self._call(generation, calls.first_by_key, within + after, columns, _PAGE_ROWS)
            if page:
                after = f"chunk_id > {filters.literal(page[-1]['chunk_id'])}"
                yield page

    def _search(
        self,
        generation: Generation,
        column: str,
        query: object,
        where: SearchFilter,
        limit: int,
        without: Sequence[str],
    ) -> list[Hit]:
        if where.matches_nothing:
            return []
        condition, limit = filters.matching(where, without), min(limit, _MAX_HITS)
        return self._searches(
            (self._claim(generation), column, condition, limit, self._level),
            query,
            lambda queries: self._call(generation, calls.search, column, queries, condition, limit, self._level),
            most=max(1, _SHARED_HITS // max(1, limit)),
        )


def _side_by_side(call: Callable[[Any], T], requests: Iterable[Any], *, several: bool) -> list[T]:
    if not several:
        return list(map(call, requests))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(call, requests))


def _describe(session: Session, name: str) -> dict[str, str] | None:
    """The properties of the collection, or of the one that an alias points to."""
    description = _description(session, name)
    return description and description["properties"]


def _description(session: Session, name: str) -> dict[str, Any] | None:
    try:
        return session.client.describe_collection(name, timeout=CALL_SECONDS)
    except MilvusException as error:
        if refusals.is_missing_collection(error):
            return None
        raise


def _describe_if_allowed(session: Session, name: str) -> dict[str, str] | None:
    """A server lists every collection on which its user has any privilege, and describing takes one of its own."""
    try:
        return _describe(session, name)
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.PERMISSION_DENIED:
            return None
        raise


def _load(session: Session, name: str) -> None:
    """Also adds the indexes that are missing, as they are when a creation was interrupted."""
    built = session.client.list_indexes(name, timeout=CALL_SECONDS)
    for column, index in schema.indexes(lite=session.lite).items():
        if column not in built:
            # Loading needs an index to be declared, not built, and pymilvus would wait half a second for each.
            session.client.create_index(name, index, timeout=LOAD_SECONDS, sync=False)
    # A server refuses a second load if its owner has chosen another number of replicas.
    if session.client.get_load_state(name, timeout=CALL_SECONDS)["state"].name != "Loaded":
        session.client.load_collection(name, timeout=LOAD_SECONDS)
