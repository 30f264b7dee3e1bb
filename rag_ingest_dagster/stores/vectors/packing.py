"""Rows into requests and out of answers, a column at a time. pymilvus goes a cell at a time, several times slower."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue
from pymilvus import DataType
from pymilvus.grpc_gen import common_pb2 as common
from pymilvus.grpc_gen.milvus_pb2 import SearchRequest, UpsertRequest
from pymilvus.grpc_gen.schema_pb2 import FieldData

from rag_ingest_dagster.stores.vectors.rows import Row

Field = Mapping[str, Any]
"""As `describe_collection` gives it."""

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def upsert_request(collection: str, fields: Sequence[Field], rows: Sequence[Row]) -> UpsertRequest:
    request = UpsertRequest(collection_name=collection, num_rows=len(rows))
    for field in fields:
        if (name := field["name"]) in rows[0]:
            column = request.fields_data.add(field_name=name, type=field["type"])
            values = [row[name] for row in rows]
            if field.get("nullable"):
                # In both places, as pymilvus does.
                for flags in (column.valid_data, column.scalars.valid_data):
                    flags.extend([value is not None for value in values])
                values = [value for value in values if value is not None]
            _fill(column, values)
    return request


def search_request(collection: str, column: str, queries: Sequence[Any], condition: str, limit: int) -> SearchRequest:
    """The queries are all texts, for BM25, or all vectors."""
    if isinstance(queries[0], str):
        metric, kind, values = "BM25", common.VarChar, [each.encode() for each in queries]
    else:
        metric, kind, values = "COSINE", common.FloatVector, [np.asarray(each, "<f4").tobytes() for each in queries]
    group = common.PlaceholderGroup(placeholders=[{"tag": "$0", "type": kind, "values": values}])
    options = {"topk": limit, "round_decimal": -1, "ignore_growing": False, "metric_type": metric, "anns_field": column}
    return SearchRequest(
        collection_name=collection,
        dsl=condition,
        dsl_type=common.BoolExprV1,
        placeholder_group=group.SerializeToString(),
        nq=len(queries),
        search_params=pairs(**options, params=_to_json({"metric_type": metric})),
    )


def pairs(**options: object) -> list[dict[str, str]]:
    return [{"key": key, "value": str(value)} for key, value in options.items()]


def _fill(column: FieldData, values: list[Any]) -> None:
    if column.type == DataType.VARCHAR:
        column.scalars.string_data.data.extend(values)
    elif column.type == DataType.INT64:
        column.scalars.long_data.data.extend(values)
    elif column.type == DataType.JSON:
        column.scalars.json_data.data.extend([_to_json(value).encode() for value in values])
    elif column.type == DataType.ARRAY:
        for texts in values:
            column.scalars.array_data.data.add().string_data.data.extend(texts)
    else:
        vectors = np.array(values, dtype="<f4")
        column.vectors.dim = vectors.shape[1]
        # Bytes in field 1 are encoded just as packed floats in field 1 are, and need no Python object for each number.
        column.vectors.float_vector.MergeFromString(BytesValue(value=vectors.tobytes()).SerializeToString())


def rows_of(columns: Sequence[FieldData]) -> list[Row]:
    names = [column.field_name for column in columns]
    return [dict(zip(names, values, strict=True)) for values in zip(*map(_values, columns), strict=True)]


def _values(column: FieldData) -> Sequence[Any]:
    scalars = column.scalars
    if column.type == DataType.FLOAT_VECTOR:
        floats = column.vectors.float_vector
        packed = BytesValue.FromString(floats.SerializeToString()).value
        return list(np.frombuffer(bytearray(packed), dtype="<f4").reshape(-1, column.vectors.dim)) if packed else []
    # In an answer, unlike a request, a null has a place among the values.
    if (valid := column.valid_data[:] or scalars.valid_data[:]) and not any(valid):
        return [None] * len(valid)
    if column.type == DataType.ARRAY:
        values = [row.string_data.data[:] for row in scalars.array_data.data]
    elif column.type == DataType.JSON:
        values = [{} if each == b"{}" else json.loads(each) for each in scalars.json_data.data]
    else:
        values = (scalars.long_data if column.type == DataType.INT64 else scalars.string_data).data[:]
    return values if all(valid) else [value if given else None for value, given in zip(values, valid, strict=True)]
