import numpy as np
import pytest

from rag_ingest_dagster.domain.errors import TerminalError, TransientError
from rag_ingest_dagster.embedding import cache
from rag_ingest_dagster.embedding.export import prepare
from rag_ingest_dagster.embedding.int8 import Int8Embedder
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.embedding.manifest import PACKED_GRAPH, Manifest
from rag_ingest_dagster.embedding.pytorch import DeviceEmbedder, ReferenceEmbedder, padded_batches

TEXTS = ["late apples", "a", "the cold store is shut until nine", "pears 42", "quince and medlar jam", "zz top"]
LONGER_THAN_PACKED = "the pickers start at six and rest in the shade when it is noon"
PROMPTS = {"query": "query: ", "document": "passage: "}


@pytest.fixture
def load(make_settings, tmp_path, prepared_here):
    return lambda folder, backend="onnx": load_embedder(
        make_settings(cache_dir=tmp_path / "cache", embed_backend=backend, embed_threads=1), str(folder)
    )


def assert_agrees(embedder, model, least=0.995):
    for embed, encode in (
        (embedder.embed_documents, model.encode_document),
        (embedder.embed_queries, model.encode_query),
    ):
        texts = [*TEXTS, LONGER_THAN_PACKED]
        cosines = embed(texts) @ encode(texts, normalize_embeddings=True).T
        assert cosines.diagonal().min() > least
        assert cosines.argmax(axis=1).tolist() == list(range(len(texts)))


@pytest.mark.parametrize(
    "shape",
    [
        {"pooling": "mean"},
        {"pooling": "cls"},
        {"pooling": "cls", "architecture": "roberta"},
        pytest.param({"pooling": "max", "dense": 24}, marks=pytest.mark.slow),
        pytest.param({"architecture": "electra"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_model_keeps_its_pooling_prompts_and_limit(load, make_model, shape):
    folder, model = make_model(prompts=PROMPTS, **shape)
    embedder = load(folder)
    assert isinstance(embedder, Int8Embedder)
    assert (embedder._folder / PACKED_GRAPH).exists() == ("dense" not in shape and "electra" not in shape.values())
    assert_agrees(embedder, model)
    assert np.allclose(
        embedder.embed_documents(TEXTS), np.vstack([embedder.embed_documents([text]) for text in TEXTS]), atol=1e-6
    )
    info = embedder.info
    assert (info.dimension, info.query_prompt) == (shape.get("dense", 64), "query: ")
    assert info.max_tokens == 64 - 2 - len("passage:")
    assert len(embedder.embed_documents(["a " * info.max_tokens])) == 1
    with pytest.raises(TerminalError):
        embedder.embed_documents(["a " * (info.max_tokens + 1)])


def test_a_graph_that_disagrees_is_not_used(load, make_model, monkeypatch):
    (folder, model), (_, other) = make_model(), make_model(seed=1)
    write_graph, lines = prepare.write_graphs, []
    monkeypatch.setattr(prepare, "write_graphs", lambda _, target: write_graph(other, target))
    monkeypatch.setattr("rag_ingest_dagster.embedding.loading.log", lambda *_, **fields: lines.append(fields))
    embedder = load(folder)
    assert isinstance(embedder, ReferenceEmbedder)
    assert "does not agree" in lines[0]["reason"]
    assert_agrees(embedder, model, least=0.9999)


def test_fixed_scales_that_do_not_suit_a_model_cost_only_the_packed_graph(load, make_model, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.embedding.export.packed._HEADROOM", 0.01)
    folder, model = make_model()
    embedder = load(folder)
    assert (type(embedder), (embedder._folder / PACKED_GRAPH).exists()) == (Int8Embedder, False)
    assert_agrees(embedder, model)


@pytest.mark.parametrize("hub", ["unchanged", "away", "changed"])
def test_an_upgrade_keeps_the_weights_that_the_first_release_prepared(load, make_model, monkeypatch, tmp_path, hub):
    from rag_ingest_dagster.embedding.export import source

    folder, model = make_model()
    with monkeypatch.context() as patch:
        patch.setattr(cache, "RECIPE", 4)
        earlier = cache.prepared_folder(tmp_path / "cache", str(folder), "int8")
    (earlier / PACKED_GRAPH).unlink()

    def download(_):
        if hub == "away":
            raise TransientError
        return model if hub == "unchanged" else make_model(seed=1)[1]

    monkeypatch.setattr(source, "load_model", download)
    embedder = load(folder)
    assert embedder.info.identity == Manifest.read(earlier).identity
    assert (embedder._folder / PACKED_GRAPH).exists() == (hub == "unchanged")
    assert_agrees(embedder, model)


def test_a_failed_export_runs_on_sentence_transformers(load, make_model, monkeypatch):
    monkeypatch.setattr(prepare, "write_graphs", lambda *_: 1 / 0)
    folder, model = make_model()
    embedder = load(folder)
    assert "ZeroDivisionError" in Manifest.read(embedder._folder).no_graph_reason
    assert_agrees(embedder, model, least=0.9999)


def test_a_prompt_left_out_of_the_pooling_runs_on_sentence_transformers(load, make_model):
    folder, model = make_model(prompts=PROMPTS, include_prompt=False)
    embedder = load(folder)
    assert isinstance(embedder, ReferenceEmbedder)
    assert_agrees(embedder, model, least=0.9999)
    with pytest.raises(TerminalError):
        embedder.embed_documents(["a " * 100])
    assert embedder.embed_queries(["a " * 100]).shape == (1, 64)


@pytest.mark.parametrize(("native", "precision"), [(True, "torch.bfloat16"), (False, "torch.float32")])
def test_a_cpu_never_emulates_bfloat16(load, make_model, monkeypatch, tmp_path, native, precision):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx2": True, "avx512_bf16": native})
    _, model = make_model()
    model.bfloat16().save(str(tmp_path / "halved"), create_model_card=False)
    embedder = load(tmp_path / "halved", "sentence-transformers")
    assert_agrees(embedder, model.float(), least=0.99)
    assert str(embedder._model().dtype) == precision


def test_identity_follows_weights_pooling_and_prompts_alone(load, make_model):
    folder, _ = make_model()
    copy, _ = make_model()
    (copy / "README.md").write_text("The same model, described anew.")
    same = [load(folder), load(folder, "sentence-transformers"), load(copy, "sentence-transformers")]
    changes = ({"seed": 1}, {"pooling": "cls"}, {"prompts": PROMPTS})
    others = [load(make_model(**change)[0], "sentence-transformers") for change in changes]
    assert [type(embedder) for embedder in same] == [Int8Embedder, ReferenceEmbedder, ReferenceEmbedder]
    assert len({embedder.info.identity for embedder in same}) == 1
    assert len({embedder.info.identity for embedder in same + others}) == 4


def test_a_model_retrained_in_place_is_prepared_again(load, make_model, tmp_path):
    folder, _ = make_model()
    before = cache.prepared_folder(tmp_path, str(folder), "original")
    make_model(seed=1)[1].save(str(folder), create_model_card=False)
    after = cache.prepared_folder(tmp_path, str(folder), "original")
    assert Manifest.read(before).identity != Manifest.read(after).identity


@pytest.mark.parametrize("pooling", ["cls", "mean", "lasttoken"])
def test_the_gpu_batching_keeps_order_and_ignores_padding_on_the_cpu_device(load, make_model, pooling):
    folder, model = make_model(pooling=pooling, prompts=PROMPTS)
    prepared = load(folder, "sentence-transformers")._folder
    embedder = DeviceEmbedder("tiny", prepared, Manifest.read(prepared), "cpu", batch_tokens=80, window=4)
    assert_agrees(embedder, model, least=0.9995)
    with pytest.raises(TerminalError):
        embedder.embed_documents([*TEXTS, "a " * 100])


def test_a_model_that_overflows_float16_goes_on_in_float32(load, make_model, tmp_path):
    _, model = make_model()
    model[0].auto_model.encoder.layer[0].intermediate.dense.weight.data *= 1e6
    model.save(str(tmp_path / "large"), create_model_card=False)
    prepared = load(tmp_path / "large", "sentence-transformers")._folder
    embedder = DeviceEmbedder("large", prepared, Manifest.read(prepared), "cpu")
    assert np.isnan(embedder._model().encode(TEXTS)).any()
    assert_agrees(embedder, model, least=0.9999)


def test_batches_are_sorted_and_bounded_by_tokens():
    inputs = [[7] * length for length in (2, 12, 3, 5, 4, 2)]
    batches = list(padded_batches(inputs, 100, 10, padding_id=1))
    assert [rows for rows, _, _ in batches] == [[101], [103, 104], [102, 100, 105]]
    _, ids, mask = batches[2]
    assert ids.tolist() == [[7, 7, 7], [7, 7, 1], [7, 7, 1]]
    assert np.array_equal(mask, ids == 7)
