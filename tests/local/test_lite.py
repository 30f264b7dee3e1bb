"""Our collection class against the one that Lite ships with."""

import random
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from milvus_lite import CollectionSchema, DataType, FieldSchema, Function, FunctionType
from milvus_lite.engine.collection import Collection

from rag_ingest_dagster.local.lite.collection import ColumnarCollection

WORDS = ["pear", "plum", "quince", "fig", "lime", "sloe", "date", "kiwi"]
FILTERS = [
    None,
    'team == "a"',
    'team != "a" and n >= 3',
    'text like "%fig%"',
    'text like "%r fig pl%" or text like "% kiwi l_me %" or text like "% sloe date %"',
    'array_contains(tags, "lime")',
    'id in ["k1", "k2", "k3", "absent"] and n < 4',
    'id == "k4" and array_contains(tags, "fig") or team in [] or n is null',
    'not (id in ["k1", "k2"]) and (note == "x" or note in ["y", "z"])',
    'not (note == "x")',
    'note not in ["x"] and "a" == team',
]


def open_collection(kind, folder):
    columns = [
        FieldSchema("id", DataType.VARCHAR, is_primary=True, max_length=9),
        FieldSchema("team", DataType.VARCHAR, max_length=9, is_partition_key=True),
        FieldSchema("n", DataType.INT64, nullable=True),
        FieldSchema("note", DataType.VARCHAR, max_length=9, nullable=True),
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
        "note": chance.choice([None, "x", "y"]),
        "text": " ".join(chance.choices(WORDS, k=chance.randint(1, 9))),
        "tags": chance.sample(WORDS, 2),
        "dense": [chance.gauss(0, 1) for _ in range(4)],
    }


def write_as_columns(collection, rows):
    schema = collection._wal_data_schema
    collection.write_columns({name: pa.array([row[name] for row in rows], schema.field(name).type) for name in rows[0]})


def crashed(collection, kind, folder):
    """Opens what a kill would leave on disk now."""
    with collection._maintenance_lock:
        shutil.copytree(collection.data_dir, folder)
    return open_collection(kind, folder)


def keyword_scores(collection, query, expr=None):
    (hits,) = collection.search([query], top_k=99, anns_field="sparse", expr=expr, output_fields=["n"])
    return {hit["id"]: hit["distance"] for hit in hits}


def assert_same_answers(ours, stock, chance):
    expr, vector = chance.choice(FILTERS), [chance.gauss(0, 1) for _ in range(4)]
    assert ours.num_entities == stock.num_entities
    for paging in ({}, {"limit": 4, "offset": 2}):
        assert ours.query(expr, order_by_pk=True, **paging) == stock.query(expr, order_by_pk=True, **paging)
    assert ours.get(["k3", "absent", "k1"]) == stock.get(["k3", "absent", "k1"])
    for options in ({}, {"offset": 1}, {"radius": 0.1})[: 3 if chance.random() < 0.1 else 2]:
        (mine,), (theirs,) = (
            each.search([vector], top_k=5, expr=expr, output_fields=["text"], **options) for each in (ours, stock)
        )
        assert [(hit["id"], hit["entity"]["text"]) for hit in mine] == [(h["id"], h["entity"]["text"]) for h in theirs]
        np.testing.assert_allclose([hit["distance"] for hit in mine], [hit["distance"] for hit in theirs], atol=1e-5)
    # By way of a query, since Lite's keyword search alone takes null otherwise under `not in`.
    with_words = {row["id"] for row in stock.query(expr) if {"fig", "sloe"} & set(row["text"].split())}
    assert keyword_scores(ours, "fig sloe", expr).keys() == with_words


@pytest.mark.parametrize("seed", range(3))
def test_both_answer_alike_through_upserts_deletes_compactions_restarts_and_kills(tmp_path, monkeypatch, seed):
    # So that few rows make several blocks and files.
    monkeypatch.setattr("rag_ingest_dagster.local.lite.blocks._TINY_ROWS", 0)
    monkeypatch.setattr("rag_ingest_dagster.local.lite.blocks._FULL_ROWS", 10)
    monkeypatch.setattr("rag_ingest_dagster.local.lite.durable._LOG_BYTES", 8000)
    monkeypatch.setattr("rag_ingest_dagster.local.lite.ranking._ROWS_FOR_ONE_CORE", 15)
    chance, keys = random.Random(seed), [f"k{number}" for number in range(25)]
    ours, stock = (
        open_collection(ColumnarCollection, tmp_path / "ours"),
        open_collection(Collection, tmp_path / "stock"),
    )
    for step in range(1, 61):
        chosen = chance.choices(keys, k=chance.randint(1, 6))
        if chance.random() < 0.7:
            rows = [random_row(chance, key) | {"team": "ab"[keys.index(key) % 2]} for key in chosen]
            stock.upsert(rows)
            write_as_columns(ours, rows) if chance.random() < 0.7 else ours.upsert(rows)
        else:
            stock.delete(chosen)
            ours.delete(chosen)
        if step % 9 == 0:
            ours.compact()
            files = Path(ours.data_dir).glob("partitions/*/data/*")
            assert sum(pq.read_metadata(file).num_rows for file in files) == stock.num_entities
        if step % 25 == 0:
            ours.close()
            ours = open_collection(ColumnarCollection, ours.data_dir)
        elif step % 11 == 0:
            killed, ours = ours, crashed(ours, ColumnarCollection, tmp_path / f"after{step}")
            killed.close()
        if chance.random() < 0.6:
            assert_same_answers(ours, stock, chance)
    # Our log and files are Lite's own.
    assert_same_answers(ours, stock_on_our_files := crashed(ours, Collection, tmp_path / "copy"), chance)
    for each in (ours, stock, stock_on_our_files):
        each.close()


def test_reads_and_writes_go_on_while_files_are_written_and_leave_few_blocks(tmp_path):
    chance, collection = random.Random(0), open_collection(ColumnarCollection, tmp_path / "ours")
    written, disk_is_free = [], threading.Event()

    def slow_disk():
        with collection._maintenance_lock:
            disk_is_free.wait(30)
            written.append(True)

    collection._bg_executor.submit(slow_disk)
    for number in range(300):
        write_as_columns(collection, [random_row(chance, f"k{number}")])
        if number % 100 == 0:
            collection._trigger_flush()
    assert len(keyword_scores(collection, " ".join(WORDS), 'id in ["k0", "k299"]')) == 2
    assert len(collection.blocks.all) <= 3
    assert not written
    disk_is_free.set()
    collection.close()
    reopened = open_collection(ColumnarCollection, tmp_path / "ours")
    assert reopened.num_entities == 300
    reopened.close()


def test_equal_scores_go_by_key_however_many_are_asked_for(tmp_path):
    chance, collection = random.Random(0), open_collection(ColumnarCollection, tmp_path)
    keys = [f"k{number:02}" for number in range(40)]
    collection.upsert([random_row(chance, key) | {"text": "fig"} for key in chance.sample(keys, 40)])
    for top_k in (1, 7):
        (hits,) = collection.search(["fig"], top_k=top_k, anns_field="sparse")
        assert [hit["id"] for hit in hits] == keys[:top_k]
    collection.close()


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
        write_as_columns(ours, batch)
    expected = keyword_scores(stock, "fig fig sloe")
    assert expected
    assert keyword_scores(ours, "fig fig sloe", 'team == "a"') == pytest.approx(expected, rel=1e-5)
    ours.close()
    stock.close()


@pytest.mark.parametrize("failing", ["engine.flush.write_data_file", "storage.wal.WAL.write_delete"])
def test_a_disk_that_fails_ends_the_server_and_loses_no_row(tmp_path, monkeypatch, failing):
    def full_disk(*_args):
        raise OSError(28, "No space left on device")

    def end(status):
        statuses.append(status)
        raise SystemExit(status)

    collection, statuses = open_collection(ColumnarCollection, tmp_path), []
    collection.upsert([random_row(random.Random(0), "kept")])
    with monkeypatch.context() as patch, suppress(SystemExit):
        patch.setattr(f"milvus_lite.{failing}", full_disk)
        patch.setattr("os._exit", end)
        collection.delete(["absent"])
        collection.flush()
    assert statuses == [1]
    restarted = open_collection(ColumnarCollection, tmp_path)
    assert restarted.query(output_fields=["id"]) == [{"id": "kept"}]
    restarted.close()
