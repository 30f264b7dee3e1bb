"""The calls that carry rows. Each makes do with fewer rows at a time where a server's limits ask for it."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import grpc
from pymilvus import MilvusException
from pymilvus.grpc_gen.common_pb2 import Strong
from pymilvus.grpc_gen.milvus_pb2 import DeleteRequest, QueryRequest

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.stores.vectors import filters, refusals
from rag_ingest_dagster.stores.vectors.connection import Session
from rag_ingest_dagster.stores.vectors.packing import Field, pairs, rows_of, search_request, upsert_request
from rag_ingest_dagster.stores.vectors.protocol import Hit
from rag_ingest_dagster.stores.vectors.rows import CHUNK_COLUMNS, Row, to_chunk


def upsert(session: Session, collection: str, fields: Sequence[Field], rows: list[Row]) -> None:
    try:
        session.send("Upsert", upsert_request(collection, fields, rows))
    except (MilvusException, grpc.RpcError) as error:
        if refusals.is_bad_row(error, lite=session.lite):
            raise TerminalError("Milvus refused the chunk as invalid") from None
        if not refusals.is_too_large(error):
            raise
        if len(rows) == 1:
            raise TerminalError("the chunk is larger than Milvus takes in one request") from None
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
            upsert(session, collection, fields, half)


def delete(session: Session, collection: str, condition: str) -> None:
    # Strong, so that a trim sees the upsert before it.
    request = DeleteRequest(collection_name=collection, expr=session.spelled(condition), consistency_level=Strong)
    session.send("Delete", request)


def get(session: Session, collection: str, chunk_ids: Sequence[str], columns: list[str], level: int) -> list[Row]:
    try:
        return _query(session, collection, filters.one_of("chunk_id", chunk_ids), columns, level)
    except MilvusException as error:
        if len(chunk_ids) == 1 or not refusals.is_too_large(error):
            raise
        halves = chunk_ids[: len(chunk_ids) // 2], chunk_ids[len(chunk_ids) // 2 :]
        return [row for half in halves for row in get(session, collection, half, columns, level)]


def count(session: Session, collection: str) -> int:
    return int(_query(session, collection, "chunk_index >= 0", ["count(*)"])[0]["count(*)"])


def first_by_key(
    session: Session, collection: str, condition: str, columns: list[str], limit: int
) -> tuple[list[Row], bool]:
    """Also says whether more may follow, since asking costs a server's time tick."""
    try:
        # Without the `reduce_stop_for_best` of pymilvus's iterator, with which a server would ignore the limit.
        rows = _query(session, collection, condition, columns, limit=limit, iterator=True)
        return rows, len(rows) >= limit
    except MilvusException as error:
        if limit == 1 or not refusals.is_too_large(error):
            raise
        return first_by_key(session, collection, condition, columns, limit // 2)


def search(
    session: Session, collection: str, column: str, queries: list[Any], condition: str, limit: int, level: int
) -> list[list[Hit]]:
    request = search_request(collection, column, queries, session.spelled(condition), limit)
    request.output_fields.extend(CHUNK_COLUMNS)
    request.consistency_level = level
    try:
        results = session.send("Search", request).results
    except MilvusException as error:
        if not refusals.is_bm25_without_words(error):
            raise
        return [[] for _ in queries]
    if not (ids := results.ids.str_id.data[:]):
        return [[] for _ in queries]
    rows = dict(zip(ids, rows_of(results.fields_data), strict=True))
    chunks = {key: to_chunk(row | {"chunk_id": key}) for key, row in rows.items()}
    # Lite gives BM25 scores negated.
    scores = map(abs, results.scores) if column == "sparse" else results.scores
    hits = map(Hit, map(chunks.__getitem__, ids), scores)
    return [list(islice(hits, count)) for count in results.topks]


def _query(
    session: Session, collection: str, condition: str, columns: list[str], level: int = Strong, **options: Any
) -> list[Row]:
    request = QueryRequest(
        collection_name=collection,
        expr=session.spelled(condition),
        output_fields=columns,
        query_params=pairs(**options, ignore_growing=False, reduce_stop_for_best=False),
        consistency_level=level,
    )
    return rows_of(session.send("Query", request).fields_data)
