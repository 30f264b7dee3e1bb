"""Milvus's columns as Arrow's, and back, for the types that our collections have. Lite goes by way of rows."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.wrappers_pb2 import BytesValue
from milvus_lite.schema.types import CollectionSchema, DataType, FieldSchema, FunctionType
from pymilvus.grpc_gen import schema_pb2 as wire

_KINDS = {
    DataType.VARCHAR: wire.VarChar,
    DataType.INT64: wire.Int64,
    DataType.JSON: wire.JSON,
    DataType.ARRAY: wire.Array,
    DataType.FLOAT_VECTOR: wire.FloatVector,
}


def is_plain(field: FieldSchema) -> bool:
    if field.dtype in (DataType.VARCHAR, DataType.INT64):
        return True
    return field.dtype in _KINDS and not field.nullable and field.element_type in (None, DataType.VARCHAR)


def read_columns(request: Any, schema: CollectionSchema) -> dict[str, pa.Array] | None:
    """None unless these are whole, valid rows: then Lite has to fill them in, or to say what is wrong."""
    made = {name for function in schema.functions for name in function.output_field_names}
    fields = {field.name: field for field in schema.fields if field.name not in made}
    if (
        schema.enable_dynamic_field
        or request.partition_name
        or not request.num_rows
        or any(function.function_type != FunctionType.BM25 for function in schema.functions)
        or fields.keys() != {sent.field_name for sent in request.fields_data}
    ):
        return None
    columns = {}
    for sent in request.fields_data:
        field = fields[sent.field_name]
        if not is_plain(field) or field.auto_id or field.default_value is not None or sent.type != _KINDS[field.dtype]:
            return None
        if (column := _read(sent, field)) is None or len(column) != request.num_rows:
            return None
        columns[field.name] = column
    return columns


def _read(sent: wire.FieldData, field: FieldSchema) -> pa.Array | None:
    if field.dtype == DataType.FLOAT_VECTOR:
        # Packed floats in field 1 are encoded just as bytes in field 1 are.
        numbers = np.frombuffer(BytesValue.FromString(sent.vectors.float_vector.SerializeToString()).value, "<f4")
        fits = sent.vectors.dim == field.dim and not len(numbers) % field.dim
        return pa.FixedSizeListArray.from_arrays(numbers, field.dim) if fits else None
    if field.dtype == DataType.ARRAY:
        lists = [row.string_data.data[:] for row in sent.scalars.array_data.data]
        fits = max(map(len, lists), default=0) <= (field.max_capacity or np.inf)
        return pa.array(lists, pa.list_(pa.string())) if fits else None
    if field.dtype == DataType.JSON:
        objects = [each.decode() for each in sent.scalars.json_data.data]
        return pa.array(objects, pa.string()) if all(each.startswith("{") for each in objects) else None
    is_text = field.dtype == DataType.VARCHAR
    values = (sent.scalars.string_data if is_text else sent.scalars.long_data).data[:]
    if is_text and max(map(len, values), default=0) > (field.max_length or np.inf):
        return None
    if not all(valid := sent.valid_data[:]):
        if not field.nullable or sum(valid) != len(values):
            return None
        given = iter(values)
        values = [next(given) if each else None for each in valid]
    return pa.array(values, pa.string() if is_text else pa.int64())


def write_column(answer: wire.FieldData, field: FieldSchema, column: pa.Array) -> None:
    answer.field_name, answer.type = field.name, _KINDS[field.dtype]
    if field.dtype == DataType.FLOAT_VECTOR:
        answer.vectors.dim = field.dim
        packed = BytesValue(value=column.flatten().to_numpy().tobytes())
        answer.vectors.float_vector.MergeFromString(packed.SerializeToString())
    elif field.dtype == DataType.ARRAY:
        answer.scalars.array_data.element_type = wire.VarChar
        for texts in column.to_pylist():
            answer.scalars.array_data.data.add().string_data.data.extend(texts)
    elif field.dtype == DataType.JSON:
        answer.scalars.json_data.data.extend(map(str.encode, _values(column)))
    else:
        is_text = field.dtype == DataType.VARCHAR
        values, blank = (answer.scalars.string_data, "") if is_text else (answer.scalars.long_data, 0)
        if not len(column):
            values.SetInParent()
        elif not column.null_count:
            values.data.extend(_values(column))
        elif column.null_count == len(column):
            answer.MergeFromString(_nulls(len(column), is_text=is_text))
        else:
            answer.valid_data.extend(_values(pc.is_valid(column)))
            values.data.extend(_values(column.fill_null(blank)))


@lru_cache(maxsize=64)
def _nulls(count: int, *, is_text: bool) -> bytes:
    """Most columns of an answer are these, and bytes are read far sooner than a list."""
    scalars = {"string_data": {"data": [""] * count}} if is_text else {"long_data": {"data": [0] * count}}
    return wire.FieldData(valid_data=[False] * count, scalars=scalars).SerializeToString()


def _values(column: pa.Array) -> list[Any]:
    return column.to_numpy(zero_copy_only=False).tolist()
