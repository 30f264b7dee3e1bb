"""Lite's gRPC service, with a short way for plain upserts, searches and queries. All else takes Lite's own way."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
from milvus_lite.adapter.grpc.errors import to_status_kwargs
from milvus_lite.adapter.grpc.servicer import MilvusServicer
from milvus_lite.adapter.grpc.translators.search import parse_search_request
from milvus_lite.exceptions import MilvusLiteError
from pymilvus.grpc_gen import milvus_pb2 as milvus

from rag_ingest_dagster.local.lite.blocks import Place
from rag_ingest_dagster.local.lite.collection import SEARCH_REFINEMENTS, ColumnarCollection
from rag_ingest_dagster.local.lite.wire import is_plain, read_columns, write_column

_SEARCH_EXTRAS = (*SEARCH_REFINEMENTS, "rerank", "order_by_fields")


class ColumnarServicer(MilvusServicer):
    def GetVersion(self, request: Any, context: Any) -> Any:
        """The suffix tells our client that this Lite needs no flush."""
        response = super().GetVersion(request, context)
        response.version += "+columnar"
        return response

    def Upsert(self, request: Any, context: Any) -> Any:
        return self._shortly(self._upsert, request, context) or super().Upsert(request, context)

    def Search(self, request: Any, context: Any) -> Any:
        return self._shortly(self._search, request, context) or super().Search(request, context)

    def Query(self, request: Any, context: Any) -> Any:
        return self._shortly(self._query, request, context) or super().Query(request, context)

    def ManualCompaction(self, request: Any, context: Any) -> Any:
        """Lite only says that it is done. Here no file holds a deleted or replaced row once this has answered."""
        try:
            self._get_collection(request, context).compact()
        except MilvusLiteError as error:
            return milvus.ManualCompactionResponse(status=to_status_kwargs(error))
        return super().ManualCompaction(request, context)

    def _shortly(self, answer: Callable[[ColumnarCollection, Any], Any], request: Any, context: Any) -> Any:
        """A bad request goes the long way too, where Lite words the error."""
        with suppress(MilvusLiteError, ValueError):
            return answer(self._get_collection(request, context), request)

    def _upsert(self, collection: ColumnarCollection, request: Any) -> Any:
        if not (columns := read_columns(request, collection.schema)):
            return None
        collection.write_columns(columns)
        keys = self._build_ids_proto(columns[collection.pk_field].to_pylist(), collection)
        return milvus.MutationResult(IDs=keys, upsert_cnt=request.num_rows, succ_index=range(request.num_rows))

    def _search(self, collection: ColumnarCollection, request: Any) -> Any:
        asked = parse_search_request(request)
        if (
            not (asked["query_vectors"] and _are_plain(collection, request.output_fields))
            or any(asked[name] is not None for name in _SEARCH_EXTRAS)
            or asked["function_chains"]
            or asked["has_function_score"]
            or asked["round_decimal"] >= 0
        ):
            return None
        field = collection._resolve_anns_field(asked["anns_field"])
        metric, offset = collection.resolve_search_metric(field, asked["metric_type"]), asked["offset"]
        if not (rankings := collection.rank(asked["query_vectors"], offset + asked["top_k"], field, metric, **asked)):
            return None
        places = [place for ranking in rankings for place, _ in ranking[offset:]]
        response = milvus.SearchResults(collection_name=collection.name)
        results = response.results
        results.num_queries, results.top_k = len(rankings), asked["top_k"]
        results.primary_field_name = collection.pk_field
        results.topks.extend(len(ranking[offset:]) for ranking in rankings)
        results.ids.CopyFrom(self._build_ids_proto([block.keys[row] for block, row in places], collection))
        # Lite gives BM25 scores negated.
        sign = -1 if metric == "BM25" else 1
        results.scores.extend(sign * score for ranking in rankings for _, score in ranking[offset:])
        _fill(results, collection, places, set(request.output_fields))
        return response

    def _query(self, collection: ColumnarCollection, request: Any) -> Any:
        options = {each.key: each.value for each in request.query_params}
        if request.expr and request.output_fields == ["count(*)"]:
            collection._require_loaded()
            count = collection._num_entities(list(request.partition_names), request.expr, options.get("timezone"))
            column = {"field_name": "count(*)", "type": "Int64", "scalars": {"long_data": {"data": [count]}}}
            return milvus.QueryResults(fields_data=[column], output_fields=request.output_fields)
        if not _are_plain(collection, request.output_fields) or request.partition_names:
            return None
        by_key, offset = "iterator" in options, int(options.get("offset", 0))
        if not by_key and (keys := self._extract_pks_from_expr(request.expr, collection)) is not None:
            collection._require_loaded()
            places = collection.blocks.find(keys)
        else:
            end = offset + int(options["limit"]) if "limit" in options else None
            places = collection.places(request.expr, None, options.get("timezone"), end, by_key=by_key)[offset:]
        response = milvus.QueryResults(collection_name=collection.name, primary_field_name=collection.pk_field)
        _fill(response, collection, places, {collection.pk_field, *request.output_fields})
        return response

    @staticmethod
    def _extract_pks_from_expr(expr: str, col: Any) -> list[Any] | None:
        """Lite would parse every long filter a second time, only to see that it is no list of keys."""
        return MilvusServicer._extract_pks_from_expr(expr, col) if expr.lstrip("( ").startswith(col.pk_field) else None


def _are_plain(collection: ColumnarCollection, names: Sequence[str]) -> bool:
    plain = {field.name for field in collection.schema.fields if is_plain(field)}
    return bool(names) and plain.issuperset(names) and not collection.schema.enable_dynamic_field


def _fill(answer: Any, collection: ColumnarCollection, places: Sequence[Place], names: set[str]) -> None:
    fields = [field for field in collection.schema.fields if field.name in names]
    answer.output_fields.extend(field.name for field in fields)
    # Most columns of a message are null, and taking a few rows costs by the column.
    filled = set[str]().union(*(block.filled for block in {block for block, _ in places}))
    batch = collection.blocks.take(places, [each.name for each in fields if each.name in filled or not each.nullable])
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    nulls = pa.nulls(len(places))
    for field in fields:
        write_column(answer.fields_data.add(), field, columns.get(field.name, nulls))
