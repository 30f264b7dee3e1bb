"""The store is a guest in the user's Milvus."""

from dataclasses import replace

import pytest

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.stores.vectors import schema
from tests.support.milvus import count_rows, make_chunk


@pytest.fixture
def plain(milvus_index):
    return milvus_index.plain


def users_collection(plain, name):
    plain.create_collection(name, schema=schema.collection_schema(4))
    return name


def test_generations_are_made_once_swapped_and_dropped(milvus_index, plain):
    store, first, alias = milvus_index.store, milvus_index.generation, milvus_index.alias
    second = replace(first, name=f"{alias}_g2")
    assert (store.prepare(first), store.exists(second), store.prepare(second)) == (False, False, True)
    assert store.collections() == [first.name, second.name]
    for generation in (first, first, second):
        store.point_alias(generation)
        assert plain.describe_alias(alias)["collection_name"] == generation.name

    with pytest.raises(SetupError, match="is an alias"):
        store.drop(alias)
    store.drop(first.name)
    store.drop(first.name)
    assert store.collections() == [second.name]
    with pytest.raises(TransientError, match="no collection"):
        count_rows(store, first)
    store.drop(second.name)
    assert not plain.has_collection(alias)


def test_a_collection_that_a_users_alias_points_to_is_kept(milvus_index, plain):
    plain.create_alias(milvus_index.generation.name, f"{milvus_index.alias}_mine")
    with pytest.raises(SetupError, match="_mine"):
        milvus_index.store.drop(milvus_index.generation.name)


def test_another_installation_is_refused_everything(milvus_index):
    generation, chunk = milvus_index.generation, make_chunk("d", "pear")
    milvus_index.write(chunk)
    other = milvus_index.another_store(installation_id="other", alias="other")
    for call in (
        lambda: other.prepare(generation),
        lambda: other.upsert(generation, [chunk], milvus_index.embedder.embed_queries(["plum"])),
        lambda: other.trim(generation, {chunk.key: 0}),
        lambda: other.delete(generation, [chunk.chunk_id]),
        lambda: other.search_keyword(generation, "pear", SearchFilter("orchard"), 1),
        lambda: other.point_alias(generation),
        lambda: other.drop(generation.name),
    ):
        with pytest.raises(SetupError, match="not made by this installation"):
            call()
    assert other.collections() == []
    assert count_rows(milvus_index.store, generation) == 1


@pytest.mark.parametrize("as_alias", [False, True])
def test_a_users_collection_or_alias_of_our_name_is_left_alone(milvus_index, plain, as_alias):
    alias = milvus_index.alias
    name = users_collection(plain, f"{alias}_theirs" if as_alias else alias)
    if as_alias:
        plain.create_alias(name, alias)
    with pytest.raises(SetupError, match="RAG_MILVUS_ALIAS"):
        milvus_index.store.point_alias(milvus_index.generation)
    with pytest.raises(SetupError):
        milvus_index.store.drop(alias)
    assert name in plain.list_collections()
    assert plain.list_aliases(name)["aliases"] == [alias] * as_alias


def test_another_model_and_a_newer_format_are_refused(milvus_index, plain):
    generation = milvus_index.generation
    with pytest.raises(SetupError, match="another model"):
        milvus_index.store.prepare(replace(generation, model=replace(generation.model, identity="other")))
    plain.alter_collection_properties(generation.name, {"rag.index_format": "99"})
    with pytest.raises(SetupError, match="upgrade"):
        milvus_index.another_store().trim(generation, {make_chunk("d", "pear").key: 0})


def test_a_creation_cut_short_is_finished(milvus_index, plain):
    name = milvus_index.generation.name
    plain.release_collection(name)
    plain.drop_index(name, "sparse")
    assert "sparse" not in plain.list_indexes(name)

    assert not milvus_index.another_store().prepare(milvus_index.generation)
    assert "sparse" in plain.list_indexes(name)
    assert plain.get_load_state(name)["state"].name == "Loaded"
