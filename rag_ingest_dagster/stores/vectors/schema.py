"""A generation's collection: its columns, indexes and marks. docs/milvus.md describes them for readers."""

from collections.abc import Mapping
from typing import Any

from pymilvus import CollectionSchema, DataType, FieldSchema, Function, FunctionType, MilvusClient

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import RECIPE_VERSION, Generation
from rag_ingest_dagster.stores.vectors.rows import MAX_TAG_BYTES, MAX_TAGS, OPTIONAL_STRINGS, REQUIRED_STRINGS

INSTALLATION = "rag.installation_id"
FORMAT = "rag.index_format"
MODEL_IDENTITY = "rag.model_identity"

_STRING_OPTIONS: dict[str, dict[str, object]] = {
    "chunk_id": {"is_primary": True},
    "team_id": {"is_partition_key": True},
    "keywords": {"enable_analyzer": True, "analyzer_params": {"tokenizer": "standard", "filter": ["lowercase"]}},
}


def collection_schema(dimension: int) -> CollectionSchema:
    columns = [
        *(
            FieldSchema(name, DataType.VARCHAR, max_length=limit, **_STRING_OPTIONS.get(name, {}))
            for name, limit in REQUIRED_STRINGS.items()
        ),
        *(
            FieldSchema(name, DataType.VARCHAR, max_length=size, nullable=True)
            for name, size in OPTIONAL_STRINGS.items()
        ),
        FieldSchema("chunk_index", DataType.INT64),
        FieldSchema("page", DataType.INT64, nullable=True),
        FieldSchema("created_at", DataType.INT64),
        FieldSchema(
            "tags", DataType.ARRAY, element_type=DataType.VARCHAR, max_capacity=MAX_TAGS, max_length=MAX_TAG_BYTES
        ),
        FieldSchema("embedding", DataType.FLOAT_VECTOR, dim=dimension),
        FieldSchema("sparse", DataType.SPARSE_FLOAT_VECTOR),
        FieldSchema("sent_at", DataType.INT64, nullable=True),
        FieldSchema("metadata", DataType.JSON),
    ]
    bm25 = Function("bm25", FunctionType.BM25, input_field_names=["keywords"], output_field_names=["sparse"])
    return CollectionSchema(columns, functions=[bm25])


def indexes(*, lite: bool) -> dict[str, Any]:
    """By column. Lite gets an exact search: its HNSW is rebuilt at every compaction, and loses hits under a filter."""
    kinds: dict[str, dict] = {
        "embedding": {"index_type": "FLAT" if lite else "AUTOINDEX", "metric_type": "COSINE"},
        "sparse": {
            "index_type": "SPARSE_INVERTED_INDEX",
            "metric_type": "BM25",
            "params": {"bm25_k1": 1.2, "bm25_b": 0.75},
        },
    }
    if not lite:
        kinds["document_id"] = {"index_type": "INVERTED"}
    by_column = {column: MilvusClient.prepare_index_params() for column in kinds}
    for column, index in by_column.items():
        index.add_index(column, index_name=column, **kinds[column])
    return by_column


def properties(generation: Generation, installation_id: str) -> dict[str, str]:
    return {
        INSTALLATION: installation_id,
        FORMAT: str(generation.recipe.version),
        MODEL_IDENTITY: generation.model.identity,
        "rag.model": generation.model.name,
        "rag.query_prompt": generation.model.query_prompt,
    }


def check_format(name: str, marks: Mapping[str, str]) -> None:
    if int(marks.get(FORMAT, RECIPE_VERSION)) > RECIPE_VERSION:
        raise SetupError(
            f"the Milvus collection {name} has index format {marks[FORMAT]}, and this version knows {RECIPE_VERSION}: "
            "upgrade rag-ingest"
        )
