"""Our collection class against the one that Lite ships with."""

import random

import numpy as np
import pytest
from milvus_lite import CollectionSchema, DataType, FieldSchema, Function, FunctionType
from milvus_lite.engine.collection import Collection

from rag_ingest_dagster.local.lite.collection import ColumnarCollection

WORDS = ["pear", "plum", "quince", "fig", "lime", "sloe", "date", "kiwi"]
FILTERS = [None, 'team == "a"', 'team != "a" and n >= 3', 'text like "%fig%"', 'array_contains(tags, "lime")']


def open_collection(kind, folder):
    columns = [
        FieldSchema("id", DataType.VARCHAR, is_primary=True, max_length=9),
        FieldSchema("team", DataType.VARCHAR, max_length=9, is_partition_key=True),
        FieldSchema("n", DataType.INT64, nullable=True),
        FieldSchema("text", DataType.VARCHAR, max_length=999, enable_analyzer=True),
        FieldSchema("tags", DataType.ARRAY, element_type=DataType.VARCHAR, max_capacity=9, max_length=9),
        FieldSchema("dense", DataType.FLOAT_VECTOR, dim=4),
        FieldSchema("sparse", DataType.SPARSE_FLOAT_VECTOR, is_function_output=True),
    ]
    bm25 = Function("bm25", FunctionType.BM25, input_field_names=["text"], output_field_names=["sparse"])
    return kind("c", str(folder), CollectionSchema(columns, functions=[bm25]))


def random_row(chance, key):
    return {
        "id": key,
        "team": chance.choice("ab"),
        "n": chance.choice([None, *range(6)]),
        "text": " ".join(chance.choices(WORDS, k=chance.randint(1, 9))),
        "tags": chance.sample(WORDS, 2),
        "dense": [chance.gauss(0, 1) for _ in range(4)],
    }


def keyword_scores(collection, query, expr=None):
    (hits,) = collection.search([query], top_k=99, anns_field="sparse", expr=expr, output_fields=["n"])
    return {hit["id"]: hit["distance"] for hit in hits}


def assert_same_answers(ours, stock, chance):
    expr, vector = chance.choice(FILTERS), [chance.gauss(0, 1) for _ in range(4)]
    assert ours.num_entities == stock.num_entities
    for paging in ({}, {"limit": 4, "offset": 2}):
        assert ours.query(expr, order_by_pk=True, **paging) == stock.query(expr, order_by_pk=True, **paging)
    for options in ({}, {"offset": 1}):
        (mine,), (theirs,) = (
            each.search([vector], top_k=5, expr=expr, output_fields=["text"], **options) for each in (ours, stock)
        )
        assert [(hit["id"], hit["entity"]["text"]) for hit in mine] == [(h["id"], h["entity"]["text"]) for h in theirs]
        np.testing.assert_allclose([hit["distance"] for hit in mine], [hit["distance"] for hit in theirs], atol=1e-5)
    assert keyword_scores(ours, "fig sloe", expr).keys() == keyword_scores(stock, "fig sloe", expr).keys()


@pytest.mark.parametrize("seed", range(3))
def test_both_answer_alike_through_upserts_deletes_compactions_and_restarts(tmp_path, seed):
    chance, keys = random.Random(seed), [f"k{number}" for number in range(25)]
    ours, stock = (
        open_collection(ColumnarCollection, tmp_path / "ours"),
        open_collection(Collection, tmp_path / "stock"),
    )
    for step in range(1, 61):
        chosen = chance.sample(keys, chance.randint(1, 6))
        rows = [random_row(chance, key) for key in chosen] if chance.random() < 0.7 else None
        for collection in (ours, stock):
            collection.upsert(rows) if rows else collection.delete(chosen)
        if chance.random() < 0.4:
            ours.flush()
        if step % 25 == 0:
            ours.close()
            ours = open_collection(ColumnarCollection, tmp_path / "ours")
        if chance.random() < 0.5:
            assert_same_answers(ours, stock, chance)
    ours.close()
    stock.close()


def test_bm25_scores_as_if_the_matching_rows_had_been_written_alone_and_at_once(tmp_path):
    chance = random.Random(0)
    rows = [random_row(chance, f"k{number}") | {"team": "a"} for number in range(30)]
    ours, stock = (
        open_collection(ColumnarCollection, tmp_path / "ours"),
        open_collection(Collection, tmp_path / "stock"),
    )
    stock.upsert(rows)
    stock.flush()
    ours.upsert([row | {"text": "fig"} for row in rows])
    ours.upsert([random_row(chance, f"other{number}") | {"team": "b"} for number in range(9)])
    for batch in (rows[:20], rows[20:29], rows[29:]):
        ours.flush()
        ours.upsert(batch)
    expected = keyword_scores(stock, "fig fig sloe")
    assert expected
    assert keyword_scores(ours, "fig fig sloe", 'team == "a"') == pytest.approx(expected, rel=1e-5)
    ours.close()
    stock.close()


def test_a_flush_that_fails_ends_the_server_and_loses_no_row(tmp_path, monkeypatch):
    def full_disk(*_args):
        raise OSError(28, "No space left on device")

    def end(status):
        raise SystemExit(status)

    collection = open_collection(ColumnarCollection, tmp_path)
    collection.upsert([random_row(random.Random(0), "kept")])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("milvus_lite.engine.flush.write_data_file", full_disk)
        patch.setattr("os._exit", end)
        collection.flush()
    restarted = open_collection(ColumnarCollection, tmp_path)
    assert restarted.query(output_fields=["id"]) == [{"id": "kept"}]
    restarted.close()
