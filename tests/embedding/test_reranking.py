from contextlib import closing

import numpy as np
import pytest

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.embedding.export import prepare
from rag_ingest_dagster.embedding.loading import load_reranker
from rag_ingest_dagster.embedding.reranking import Int8Reranker, ReferenceReranker
from rag_ingest_dagster.installation.services import Services

TEXTS = ["late apples", "a", "the cold store is shut until nine", "pears 42", "quince and medlar jam " * 9]


@pytest.fixture
def make_cross_encoder(make_model, tmp_path):
    def make(architecture="bert", labels=1):
        import torch
        from sentence_transformers import CrossEncoder

        folder, _ = make_model(architecture=architecture)
        model = CrossEncoder(str(folder.with_name("encoder")), num_labels=labels, max_length=64, device="cpu").eval()
        # A fresh head gives every pair nearly one score.
        for weight in model.model.classifier.parameters():
            weight.data += torch.randn_like(weight) * 0.3
        model.save(str(tmp_path / "cross"), create_model_card=False)
        return tmp_path / "cross", model

    return make


@pytest.fixture
def load(make_settings, tmp_path, prepared_here):
    return lambda folder: load_reranker(
        make_settings(cache_dir=tmp_path / "cache", rerank_model=str(folder), embed_threads=1)
    )


def assert_agrees(reranker, model):
    queries = ("cold store", "when do the late apples and the early pears leave the cold store " * 2)
    expected = model.predict([(query, text) for query in queries for text in TEXTS])
    found = np.concatenate([reranker.relevance(query, TEXTS) for query in queries])
    assert np.abs(found - expected).max() < np.ptp(expected) / 8


@pytest.mark.parametrize(("architecture", "kind"), [("bert", Int8Reranker), ("electra", ReferenceReranker)])
def test_scores_are_the_models_own_and_long_pairs_are_cut(load, make_cross_encoder, architecture, kind):
    folder, model = make_cross_encoder(architecture)
    reranker = load(folder)
    assert (reranker.relevance("cold", []), reranker._model.ready) == ([], False)
    assert_agrees(reranker, model)
    assert isinstance(reranker._model(), kind)


def test_a_graph_that_disagrees_is_not_used(load, make_cross_encoder, monkeypatch):
    folder, model = make_cross_encoder()
    monkeypatch.setattr(Int8Reranker, "logits", lambda _, query, texts: np.full(len(texts), 9.0))
    assert_agrees(load(folder), model)
    assert isinstance(load(folder)._model(), ReferenceReranker)


def test_a_model_that_gives_no_relevance_is_refused(make_cross_encoder, tmp_path, make_model):
    for folder in (make_cross_encoder(labels=3)[0], make_model()[0].with_name("encoder")):
        with pytest.raises(SetupError, match="RAG_RERANK_MODEL"):
            prepare.prepare(str(folder), "reranker", tmp_path)


def test_the_default_model_tells_an_answer_from_its_topic_in_three_languages(make_settings):
    texts = [
        "The tractor invoice is due on the fifteenth of May.",
        "El tractor nuevo es verde y duerme en el granero.",
        "Бджолам дають цукровий сироп на початку осені.",
        "",
    ]
    with closing(Services(make_settings())) as services:
        reranker = services.reranker
    due, bees, none = (
        reranker.relevance(query, texts)
        for query in ("¿Cuándo vence la factura del tractor?", "Коли давати бджолам сироп?", "Who won the chess match?")
    )
    assert isinstance(reranker._model(), Int8Reranker)
    assert reranker.takes_non_public
    assert min(due[0], bees[2]) > 0.5 > max(*due[1:], *bees[:2], *none)
    assert [reranker.relevance("Коли давати бджолам сироп?", [text])[0] for text in texts] == bees


@pytest.fixture
def remote(server, make_settings, pauses):
    def load(path="", **overrides):
        url = f"http://127.0.0.1:{server.server_port}{path}"
        return load_reranker(make_settings(rerank_url=url, rerank_api_key="secret", rerank_model="judge", **overrides))

    return load


def ranks(texts, field):
    """Best first, as servers give them, with a text's length as its score."""
    return [{"index": index, field: len(text) / 1000} for index, text in enumerate(texts)][::-1]


def as_tei(request, most=32):
    """As TEI's router/src/http/types.rs and server.rs have it."""
    if not hasattr(request, "texts"):
        return 422, {}, {}
    return (
        (200, {}, ranks(request.texts, "score")) if len(request.texts) <= most and request.truncate else (413, {}, {})
    )


def as_cohere(request):
    if not hasattr(request, "documents") or request.model != "judge":
        return 400, {}, {}
    return 200, {}, {"results": ranks(request.documents, "relevance_score")}


@pytest.mark.parametrize(
    ("respond", "path", "requests"),
    [
        (as_tei, "", 2),
        (as_tei, "/v1", 2),
        (lambda request: as_tei(request, most=16), "/rerank", 4),
        (as_cohere, "/v2", 1),
        (as_cohere, "", 1),
    ],
)
def test_an_endpoint_of_either_style_scores_in_order(remote, server, respond, path, requests):
    server.respond, reranker = respond, remote(path)
    for _ in range(2):
        server.requests.clear()
        assert reranker.relevance("q", ["x" * size for size in range(1, 41)]) == [size / 1000 for size in range(1, 41)]
    assert len(server.requests) == requests
    assert {(r.path, r.key) for r in server.requests} == {(path.removesuffix("/rerank") + "/rerank", "Bearer secret")}


def test_a_reply_may_leave_out_what_is_0(remote, server):
    server.respond = lambda _: (200, {}, {"results": [{"relevance_score": 0.5}, {"index": 1}]})
    assert remote("/v2").relevance("q", ["a", "b"]) == [0.5, 0]


def test_an_endpoint_takes_non_public_text_only_if_allowed(remote):
    assert (remote().takes_non_public, remote(rerank_non_public=True).takes_non_public) == (False, True)


@pytest.mark.parametrize(
    ("reply", "error", "message"),
    [
        ((503, {}, {}), TransientError, "RAG_RERANK_URL is away"),
        ((401, {}, {}), SetupError, "RAG_RERANK_API_KEY"),
        ((404, {}, {}), SetupError, "does not serve the model judge"),
        ((400, {}, {}), SetupError, "refuses the request"),
        ((200, {}, "<html>"), SetupError, "one numbered score"),
        ((200, {}, ranks(["a"], "score")), SetupError, "one numbered score"),
        ((200, {}, [{"index": 0, "score": -3.5}, {"index": 1, "score": 0.5}]), SetupError, "from 0 to 1"),
    ],
)
def test_a_wrong_endpoint_names_its_setting(remote, server, reply, error, message):
    server.respond = lambda _: reply
    with pytest.raises(error, match=message):
        remote().relevance("q", ["a", "b"])
