"""Our short ways of packing and answering requests, against pymilvus's and Lite's own."""

import ast
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pymilvus
import pytest
from pymilvus import MilvusException
from pymilvus.client.prepare import Prepare

import rag_ingest_dagster
from rag_ingest_dagster.stores.vectors.packing import search_request, upsert_request
from rag_ingest_dagster.stores.vectors.rows import to_row
from tests.support.milvus import MilvusIndex, make_chunk

on_our_lite = pytest.mark.parametrize("index", ["embedded"], indirect=True)

CHUNKS = [
    make_chunk("a", "pear", title="Груші", page=0, tags=["x", "y"], metadata={"k": ["é", 1.5, True]}),
    make_chunk("b", "pear plum", channel_id="", sent_at=datetime(2026, 1, 1, tzinfo=UTC)),
    make_chunk("c", "", team_id="vineyard", title="Quince", page=7),
]
VECTORS = np.random.default_rng(0).standard_normal((len(CHUNKS), 64), dtype=np.float32)
ROWS = [to_row(chunk, vector)[0] for chunk, vector in zip(CHUNKS, VECTORS, strict=True)]


@on_our_lite
def test_an_upsert_is_packed_as_pymilvus_packs_it(index):
    fields = index.plain.describe_collection(index.generation.name)["fields"]
    ours, theirs = upsert_request("c", fields, ROWS), Prepare.row_upsert_param("c", ROWS, "", fields)
    assert str(ours) == str(theirs)


@pytest.mark.parametrize(("queries", "metric"), [(VECTORS.tolist(), "COSINE"), (["pear", "груша"], "BM25")])
def test_a_search_is_packed_as_pymilvus_packs_it(queries, metric):
    theirs = Prepare.search_requests_with_expr(
        collection_name="c", anns_field="f", param={"metric_type": metric}, limit=3, data=queries, expr="page > 0"
    )
    theirs.use_default_consistency = False
    assert search_request("c", "f", queries, "page > 0", 3) == theirs


def test_only_the_public_names_of_pymilvus_and_its_wire_protocol_are_used():
    """A patch release may change any other."""
    package, used = Path(rag_ingest_dagster.__file__).parent, set()
    for file in (each for each in package.rglob("*.py") if "pymilvus" in each.read_text()):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                used |= {f"{getattr(node, 'module', '')}.{each.name}".lstrip(".") for each in node.names}
            elif isinstance(node, ast.Attribute) and node.attr.startswith("_") and "lite" not in file.parts[-2]:
                assert ast.unparse(node.value) in ("self", "other") or node.attr.endswith("__"), ast.unparse(node)
    theirs = {name for name in used if name.startswith("pymilvus") and not name.startswith("pymilvus.grpc_gen.")}
    assert "pymilvus.MilvusClient" in theirs
    assert theirs <= {f"pymilvus.{name}" for name in pymilvus.__all__}


@on_our_lite
def test_our_lite_answers_and_refuses_as_the_stock_one_does(index, stock_uri):
    stock = MilvusIndex(lambda: stock_uri)
    stock.store.prepare(stock.generation)
    columns, ids = list(ROWS[0]), [chunk.chunk_id for chunk in CHUNKS]
    dense = {"anns_field": "embedding", "data": VECTORS[:2].tolist(), "output_fields": columns}

    def answers(each):
        client, name = each.plain, each.generation.name

        def hits(**options):
            found = client.search(name, **dense | options)
            return [
                [(hit["chunk_id"], round(hit["distance"], 4), dict(hit["entity"])) for hit in some] for some in found
            ]

        def refusal(call, *arguments, **options):
            with pytest.raises(MilvusException) as refused:
                call(name, *arguments, **options)
            return refused.value.code

        client.upsert(name, ROWS)
        client.upsert(name, [{"chunk_id": ids[0], "page": 9}], partial_update=True)
        return [
            hits(),
            hits(limit=1, offset=1, output_fields=["page"]),
            hits(filter='team_id == "nobody"'),
            hits(group_by_field="team_id", output_fields=["team_id"]),
            list(client.get(name, ids[::-1], columns)),
            list(client.query(name, "page > 0", ["title"], limit=1, offset=1, iterator="True")),
            list(client.query(name, 'team_id == "orchard"', ["count(*)"])),
            refusal(client.upsert, [ROWS[0] | {"kind": "x" * 17}]),
            refusal(client.upsert, [ROWS[0] | {"embedding": [1.0] * 32}]),
            refusal(client.query, "no_such_column == 1", ["text"]),
            refusal(client.search, **dense | {"data": [[1.0] * 32]}),
        ]

    assert answers(index) == answers(stock)
    stock.store.close()


@on_our_lite
def test_several_writers_of_different_documents_lose_nothing(index):
    def write(writer):
        store = index.another_store()
        for length in (3, 1, 2):
            chunks = [make_chunk(f"d{writer}", f"version {length}", place) for place in range(length)]
            store.upsert(index.generation, chunks, VECTORS[:length])
            store.trim(index.generation, {chunks[0].key: length})
            assert store.chunks_of(index.generation, chunks[0].key) == chunks
        store.close()

    with ThreadPoolExecutor(4) as writers:
        list(writers.map(write, range(4)))
    assert [row.chunk.text for page in index.store.scan(index.generation) for row in page] == ["version 2"] * 8
