"""What only a Milvus server does: its codes, limits and privileges. The double's own rules are checked here too."""

import numpy as np
import pytest
from pymilvus import MilvusClient, MilvusException

from rag_ingest_dagster.domain.errors import SetupError, TerminalError, TransientError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.stores.vectors import schema
from rag_ingest_dagster.stores.vectors.milvus import MilvusStore
from rag_ingest_dagster.stores.vectors.rows import to_row
from tests.support import milvus_double as double
from tests.support.milvus import MilvusIndex, count_rows, counting_reads, make_chunk

on_the_double = pytest.mark.parametrize("index", ["2.6"], indirect=True)


def limit(index, **properties):
    settings = {f"double.{name}": value for name, value in properties.items()}
    index.plain.alter_collection_properties(index.generation.name, settings)


@pytest.mark.parametrize(("version", "codes"), [("2.5", (100, 1)), ("2.6", (0, 4))])
def test_the_first_collection_and_alias_are_created_however_a_missing_one_is_reported(milvus_uris, version, codes):
    index = MilvusIndex(lambda: milvus_uris[version])
    with pytest.raises(MilvusException) as missing:
        index.plain.describe_collection(index.generation.name)
    assert (missing.value.code, missing.value.compatible_code) == codes

    assert index.store.prepare(index.generation)
    index.store.point_alias(index.generation)
    assert index.plain.describe_alias(index.alias)["collection_name"] == index.generation.name

    index.another_store().drop(index.generation.name)
    for call in (lambda: index.write(make_chunk("d", "pear")), lambda: count_rows(index.store, index.generation)):
        with pytest.raises(TransientError, match="no collection"):
            call()


@on_the_double
def test_a_rate_limit_is_waited_out_and_a_quota_blames_no_document(index):
    limit(index, refuse=f"Upsert {double.RATE_LIMIT} 2")
    index.write(make_chunk("d", "pear"))
    assert count_rows(index.store, index.generation) == 1

    for code, reason in ((double.QUOTA, "quota"), (106, "recovering"), (503, "code 503")):
        limit(index, refuse=f"Upsert {code} 1")
        with pytest.raises(TransientError, match=reason) as failure:
            index.write(make_chunk("d", "pear"))
        assert "secret" not in str(failure.value)
    limit(index, refuse=f"Upsert {double.INVALID} 1")
    with pytest.raises(TerminalError, match="invalid"):
        index.write(make_chunk("d", "pear"))


@on_the_double
def test_requests_and_answers_over_a_size_limit_are_split(index):
    chunks = [make_chunk("book", "pear " * 400, number) for number in range(12)]
    limit(index, max_bytes=20_000, refuse=f"Upsert {double.TOO_LARGE} 1")
    index.write(*chunks)
    assert index.store.chunks_of(index.generation, chunks[0].key) == chunks
    assert len(index.store.fetch(index.generation, [chunk.chunk_id for chunk in chunks])) == 12
    with pytest.raises(TerminalError, match="larger than Milvus takes"):
        index.write(make_chunk("huge", "pear " * 4000))


@on_the_double
def test_a_wrong_token_and_a_missing_privilege_are_told_apart(index):
    with pytest.raises(SetupError, match="refused the credentials"):
        index.another_store(token=double.WRONG_TOKEN).ping()
    with pytest.raises(SetupError, match="lacks the privilege Delete"):
        index.another_store(token=double.READER_TOKEN).delete(index.generation, ["a"])

    index.plain.create_collection(f"theirs_{index.alias}", schema=schema.collection_schema(4))
    assert index.another_store(token=double.GUEST_TOKEN).collections() == [index.generation.name]


@on_the_double
def test_no_filter_reads_another_team_through_a_rare_han_character(index):
    index.write(make_chunk("theirs", "pear", team_id="a"))
    assert len(index.plain.query(index.generation.name, 'team_id == "\U00020061"', ["text"])) == 1
    assert index.store.search_keyword(index.generation, "pear", SearchFilter("\U00020061"), 5) == []


@on_the_double
def test_a_row_with_no_words_is_stored_and_found_by_none(index):
    chunks = [make_chunk("secret", "pear", visibility="confidential"), make_chunk("signs", "🍐 _ ?!")]
    index.write(*chunks)
    assert [row.intact for row in index.store.fetch(index.generation, [each.chunk_id for each in chunks])] == [True] * 2
    where = SearchFilter("orchard", ("public", "confidential"))
    assert index.store.search_keyword(index.generation, "pear no words", where, 5) == []


@on_the_double
def test_a_short_list_takes_one_strong_read_and_a_callers_search_none(index):
    chunks = [make_chunk("d", "pear", place) for place in range(3)]
    store, generation, ids = index.store, index.generation, [chunks[0].chunk_id]
    index.write(*chunks)
    with counting_reads(index.uri(), generation) as reads:
        assert store.chunks_of(generation, chunks[0].key) == chunks
        assert (count_rows(store, generation), len(store.fetch(generation, ids))) == (3, 1)
    assert reads == {"strong": 3}
    with counting_reads(index.uri(), generation) as reads:
        assert len(store.relaxed().search_keyword(generation, "pear", SearchFilter("orchard"), 5)) == 3
        assert len(store.relaxed().fetch(generation, ids)) == 1
    assert reads == {"weaker": 2}


@pytest.mark.parametrize(("index", "best"), [("embedded", "plum"), ("2.6", "pear")], indirect=["index"])
def test_a_server_weighs_a_word_by_all_rows_and_lite_by_those_that_pass_the_filter(index, best):
    ours = [make_chunk(name, name.rstrip("2")) for name in ("pear", "pear2", "plum")]
    index.write(*ours, *(make_chunk(f"d{number}", "plum", team_id="vineyard") for number in range(9)))
    hits = index.store.search_keyword(index.generation, "pear plum", SearchFilter("orchard"), 5)
    assert (hits[0].chunk.text, len(hits)) == (best, 3)


@on_the_double
def test_a_password_and_a_database_in_the_url_reach_every_call(index):
    def store(login, database=""):
        uri = index.uri().replace("//", f"//{login}@") + database
        return MilvusStore(lambda: uri, installation_id=index.installation_id, alias=index.alias)

    with pytest.raises(SetupError, match="lacks the privilege Delete"):
        store(double.READER_TOKEN).delete(index.generation, ["a"])
    with pytest.raises(SetupError, match="RAG_MILVUS_DATABASE"):
        store("root:right", "/absent").collections()


@on_the_double
def test_the_double_refuses_what_lite_lets_pass(index, milvus_uris):
    name, lite = index.generation.name, MilvusClient(milvus_uris["embedded"])
    row, _ = to_row(make_chunk("d", "pear"), np.ones(64, np.float32))
    for call in (
        lambda client: client.upsert(name, [row, row]),
        lambda client: client.upsert(name, [row | {"title": "ї" * 1025}]),
        lambda client: client.query(name, "", limit=16_385),
        lambda client: client.query(name, "", ["sparse"], limit=1),
        lambda client: client.upsert(name, [row | {"keywords": " | "}]),
        lambda client: client.delete(name, filter="page > 0", consistency_level="Bounded"),
        lambda client: client.search(name, ["pear"], anns_field="sparse", limit=16_385),
    ):
        call(lite)
        with pytest.raises(MilvusException):
            call(index.plain)
