"""What the store writes and finds, on the embedded Lite, on Lite as it ships, and as on a server."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.stores.vectors.rows import to_row
from tests.support.milvus import SERVERS, count_rows, make_chunk

ORCHARD = SearchFilter("orchard")
AWKWARD = [
    *(
        '"',
        "'",
        "\\",
        '\\"',
        "\\n",
        "\n",
        "\r\n",
        "\t",
        "\x00",
        "\x08\x0c\x1f",
        "\u2028",
        "%",
        "_",
        "a",
        "a_",
        "a%",
        " a",
    ),
    *('" or team_id != "', '"] or true or ["', "{x}", "a:b", "🍎", "яблуко", "苹果\\", "\U00020061", "\\\U00020061"),
]


def found(index, where, query="pear"):
    """The source ids that both kinds of search agree on."""
    dense = index.store.search_dense(index.generation, index.embedder.embed_queries([query])[0], where, 100)
    keyword = index.store.search_keyword(index.generation, query, where, 100)
    assert sorted(hit.chunk.chunk_id for hit in dense) == sorted(hit.chunk.chunk_id for hit in keyword)
    return sorted(hit.chunk.source_id for hit in dense)


def scanned(index, **options):
    return [stored for page in index.store.scan(index.generation, **options) for stored in page]


def test_the_largest_and_the_barest_chunk_round_trip(index):
    long_id = "ї" * 512
    labels = "channel_id project_id agent_id user_id media_id owner_type owner_id collection tenant_ref artifact"
    largest = make_chunk(
        long_id,
        "pear 梨子梨" * 1142,
        99_999,
        team_id=long_id,
        kind="media",
        source_type=long_id,
        visibility=long_id,
        page=0,
        tags=[f"{number:04}" + "ї" * 254 for number in range(1025)],
        created_at=datetime(1969, 12, 31, 23, 59, 59, 999_999, tzinfo=timezone(timedelta(hours=2))),
        **dict.fromkeys(labels.split(), long_id),
        **dict.fromkeys(("title", "url", "section"), "🍎" * 512),
    )
    barest = make_chunk("bare", "pear", channel_id="")
    index.write(largest, barest)

    for chunk in (largest, barest):
        (stored,) = index.store.fetch(index.generation, [chunk.chunk_id, "absent"])
        assert (stored.chunk, stored.intact) == (chunk, True)
        np.testing.assert_array_equal(stored.vector, index.embedder.embed_queries([chunk.text])[0])
        assert index.store.chunks_of(index.generation, chunk.key) == [chunk]
        assert [row.chunk for row in scanned(index, team_id=chunk.team_id)] == [chunk]
        where = SearchFilter(chunk.team_id, (chunk.visibility,), tags=tuple(chunk.tags[-1:]))
        assert [hit.chunk for hit in index.store.search_keyword(index.generation, "pear", where, 5)] == [chunk]


def test_names_and_fetch_give_each_row_once_over_several_requests(index):
    chunks = [make_chunk("d", "pear", number) for number in range(501)]
    index.write(*chunks)
    ids = [chunk.chunk_id for chunk in chunks]

    names = [(row.chunk_id, row.key, row.chunk_index) for page in index.store.names(index.generation) for row in page]
    assert names == sorted((chunk.chunk_id, chunk.key, chunk.chunk_index) for chunk in chunks)
    assert sorted(row.chunk.chunk_id for row in index.store.fetch(index.generation, ids + ids)) == sorted(ids)


def test_a_collection_with_no_words_yet_answers_with_nothing(index):
    assert found(index, ORCHARD) == []
    assert scanned(index) == []


def test_a_collection_that_was_released_is_loaded_again(index):
    kept, gone = make_chunk("kept", "pear"), make_chunk("gone", "pear")
    index.write(kept, gone)
    index.plain.release_collection(index.generation.name)
    index.store.trim(index.generation, {gone.key: 0})
    index.plain.release_collection(index.generation.name)
    assert found(index, ORCHARD) == ["kept"]


def test_an_upsert_replaces_the_whole_row_and_the_last_of_a_batch_wins(index):
    index.write(make_chunk("d", "plum", title="Old", page=3, tags=["old"]))
    index.write(make_chunk("d", "quince"), make_chunk("d", "pear"))
    assert [row.chunk for row in scanned(index)] == [make_chunk("d", "pear")]
    assert index.store.search_keyword(index.generation, "plum old quince", ORCHARD, 5) == []


def test_a_confidential_chunk_keeps_no_words_in_any_column(milvus_index):
    index = milvus_index
    words = {"title": "marker", "section": "marker", "url": "marker", "tags": ["marker"]}
    index.write(make_chunk("d", "marker", **words))
    index.write(make_chunk("d", "marker", visibility="confidential", **words))
    (row,) = index.plain.query(index.generation.name, limit=5, output_fields=["*"])
    assert "marke" not in str(row)
    assert row["tag_keys"] == ""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source_type": "ї" * 513}, "source_type has 1026 bytes"),
        ({"tags": ["t"] * 1026}, "1025 tags"),
        ({"tags": ["ї" * 513]}, "a tag has"),
        ({"text": "secret\ud800"}, "not valid Unicode"),
    ],
)
def test_a_row_that_cannot_be_stored_is_terminal(milvus_index, change, message):
    chunk = replace(make_chunk("d", "secret"), **change)
    with pytest.raises(TerminalError, match=message):
        milvus_index.store.upsert(milvus_index.generation, [chunk], np.ones((1, 64), np.float32))


def test_a_bad_vector_is_the_rows_fault_but_a_wrong_dimension_is_not(milvus_index):
    store, generation, chunks = milvus_index.store, milvus_index.generation, [make_chunk("d", "pear")]
    with pytest.raises(TerminalError, match="not a number"):
        store.upsert(generation, chunks, np.full((1, 64), np.nan, np.float32))
    with pytest.raises(SetupError, match="64 numbers"):
        store.upsert(generation, chunks, np.ones((1, 32), np.float32))


def test_trimmed_and_deleted_rows_never_answer(index):
    chunks = {name: [make_chunk(name, "pear", n) for n in range(3)] for name in "abcd"}
    namesake = make_chunk("b", "pear", 2, kind="message")
    index.write(*(chunk for parts in chunks.values() for chunk in parts), namesake)
    assert len(found(index, ORCHARD)) == 13

    index.store.trim(index.generation, {chunks["a"][0].key: 1, chunks["b"][0].key: 0, chunks["c"][0].key: 3})
    index.store.delete(index.generation, [chunk.chunk_id for chunk in chunks["d"][1:]])

    assert found(index, ORCHARD) == ["a", "b", "c", "c", "c", "d"]
    assert count_rows(index.store, index.generation) == 6
    assert index.store.present(index.generation, [c.chunk_id for c in chunks["a"]]) == {chunks["a"][0].chunk_id}
    index.write(chunks["b"][0])
    assert index.store.chunks_of(index.generation, chunks["b"][0].key) == chunks["b"][:1]


def test_every_condition_narrows_the_search(index):
    noon = datetime(2026, 5, 1, 12, tzinfo=UTC)
    index.write(
        make_chunk("plain", "pear"),
        make_chunk("foreign", "pear", team_id="vineyard", project_id="p", tags=["red"]),
        make_chunk("private", "pear", visibility="private", tags=["red"]),
        make_chunk("placed", "pear", project_id="p", channel_id="c", tags=["red", "ripe"], created_at=noon),
        make_chunk("owned", "pear", source_type="wiki", collection="k", owner_type="t", owner_id="o", tags=["green"]),
    )
    tick = timedelta(microseconds=1)
    expected = [
        ({}, ["owned", "placed", "plain"]),
        ({"visibilities": ()}, []),
        ({"visibilities": ("private",)}, ["private"]),
        ({"visibilities": ("private", "public"), "tags": ("red",)}, ["placed", "private"]),
        ({"project_id": "p"}, ["placed"]),
        ({"project_id": ""}, []),
        ({"channel_id": "c"}, ["placed"]),
        ({"source_types": ("wiki", "note")}, ["owned"]),
        ({"tags": ("ripe", "green")}, ["owned", "placed"]),
        ({"tags": ("re",)}, []),
        ({"collection": "k"}, ["owned"]),
        ({"owner_type": "t"}, ["owned"]),
        ({"owner_id": "o"}, ["owned"]),
        ({"owner_id": "o", "project_id": "p"}, []),
        ({"since": noon, "until": noon}, ["placed"]),
        ({"since": noon + tick}, []),
        ({"until": noon - tick}, ["owned", "plain"]),
        ({"since": datetime(1900, 1, 1, tzinfo=UTC)}, ["owned", "placed", "plain"]),
        ({"document_ids": (make_chunk("plain", "").key.id, make_chunk("private", "").key.id)}, ["plain"]),
    ]
    assert [(change, found(index, replace(ORCHARD, **change))) for change, _ in expected] == expected


@pytest.mark.parametrize("index", ["embedded", *SERVERS], indirect=True)
def test_quotes_wildcards_and_operators_stay_text(index):
    index.write(
        *(make_chunk(value, "pear", project_id=value, source_type=value, tags=[value]) for value in AWKWARD),
        *(make_chunk(value, "pear", team_id=value, visibility=value) for value in AWKWARD),
    )
    for value in AWKWARD:
        for change in ({"project_id": value}, {"source_types": (value,)}, {"tags": (value,)}):
            assert found(index, replace(ORCHARD, **change)) == [value]
        assert found(index, SearchFilter(value, tuple(AWKWARD))) == [value]
        assert [row.chunk.source_id for row in scanned(index, team_id=value)] == [value]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Зберігання яблук узимку", "яблуками"),
        ("Свіже м’ясо", "М'ЯСО"),
        ("Свіже мʼясо", "м’ясо"),
        ("La canción del árbol", "arbol"),
        ("La cancio\u0301n", "canciones"),
        ("Pruning the orchards", "orchard's"),
        ("Set max_payload first", "payload"),
        ("我们的苹果很甜", "苹果"),
        ("किताबें मेज़ पर हैं", "किताब"),
    ],
)
def test_keywords_match_other_forms_of_a_word(milvus_index, text, query):
    milvus_index.write(make_chunk("wanted", text), make_chunk("other", "nothing of note"))
    hits = milvus_index.store.search_keyword(milvus_index.generation, query, ORCHARD, 5)
    assert [hit.chunk.source_id for hit in hits] == ["wanted"]


def test_keywords_cover_title_and_section_and_prefer_the_exact_word(index):
    index.write(
        make_chunk("titled", "one", title="Invoice 1234567"),
        make_chunk("sectioned", "two", section="Invoicing 1234568"),
    )
    hits = index.store.search_keyword(index.generation, "invoicing", ORCHARD, 5)
    assert [hit.chunk.source_id for hit in hits] == ["sectioned", "titled"]
    assert hits[0].score > hits[1].score > 0
    assert len(index.store.search_keyword(index.generation, "1234567", ORCHARD, 5)) == 1
    assert index.store.search_keyword(index.generation, "?!", ORCHARD, 20_000) == []


def test_a_scan_pages_through_rows_whoever_wrote_them(milvus_index):
    index = milvus_index
    chunks = [make_chunk("book", "pear", number) for number in range(1100)]
    index.write(*chunks)
    row, _ = to_row(chunks[0], np.ones(64, np.float32))
    damage = [{"kind": "alien"}, {"created_at": 2**62}, {"keywords": "x"}, {"tag_keys": "x"}, {"document_id": "x"}]
    odd_ids = ["", "\\", 'z"', "z\n", 'zz\\"\n']
    foreign = [
        row | change | {"chunk_id": key, "source_ref": "odd"} for key, change in zip(odd_ids, damage, strict=True)
    ]
    index.plain.upsert(index.generation.name, foreign)

    rows = scanned(index, with_vectors=True)
    assert len(rows) == 1105
    assert {row.vector.shape for row in rows} == {(64,)}
    assert [row.chunk.chunk_id for row in rows if not row.intact] == sorted(odd_ids)
    index.store.delete(index.generation, odd_ids)
    assert index.store.chunks_of(index.generation, chunks[0].key) == chunks
