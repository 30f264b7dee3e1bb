import socket
import time
from contextlib import closing
from email.utils import formatdate
from functools import partial
from threading import Barrier, Thread

import numpy as np
import pytest
import tokenizers

from rag_ingest_dagster.domain.errors import SetupError, SuspectInputError, TerminalError, TransientError
from rag_ingest_dagster.embedding import loading
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.embedding.remote import Remote
from rag_ingest_dagster.installation.services import Services

pytestmark = pytest.mark.usefixtures("pauses")


def answer(texts, dimension=2):
    """In reverse order, with each text's length as the slope of its vector."""
    rows = [{"index": row, "embedding": [len(text), *[1] * (dimension - 1)]} for row, text in enumerate(texts)]
    return 200, {}, {"data": rows[::-1]}


def lengths(vectors):
    return np.rint(vectors[:, 0] / vectors[:, 1]).tolist()


@pytest.fixture
def load(server, make_settings, tmp_path):
    server.reply = answer
    url = f"http://127.0.0.1:{server.server_port}/v1"
    defaults = {"cache_dir": tmp_path, "embed_url": url, "embed_api_key": "secret", "embed_model": "openai:small"}
    return lambda **overrides: load_embedder(make_settings(**{**defaults, **overrides}))


@pytest.fixture
def embedder(load, server):
    embedder = load()
    assert embedder.info.dimension == 2
    server.requests.clear()
    return embedder


def test_texts_go_in_batches_and_come_back_in_order(embedder, server):
    vectors = embedder.embed_documents(["x" * size for size in range(1, 151)])
    assert lengths(vectors) == list(range(1, 151))
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert sorted(len(request.input) for request in server.requests) == [22, 64, 64]
    assert {(r.path, r.key, r.model) for r in server.requests} == {("/v1/embeddings", "Bearer secret", "small")}


def test_a_reply_may_leave_out_the_index_0_as_geminis_does(embedder, server):
    def as_gemini(texts):
        rows = answer(texts)[2]["data"]
        return 200, {}, {"data": [{name: value for name, value in row.items() if value != 0} for row in rows]}

    server.reply = as_gemini
    assert lengths(embedder.embed_documents(["a", "bb", "ccc"])) == [1, 2, 3]


def test_long_texts_make_smaller_batches_and_too_long_ones_are_not_sent(embedder, server):
    embedder.embed_documents(["a " * 8000] * 5)
    with pytest.raises(TerminalError, match="RAG_CHUNK_TOKENS"):
        embedder.embed_documents(["a " * 9000])
    assert sorted(len(request.input) for request in server.requests) == [1, 4]


def test_the_back_end_setting_names_the_same_model_and_needs_no_second_request(embedder, load, server):
    assert load(embed_backend="openai", embed_model="small").info == embedder.info
    assert server.requests == []


def test_requests_of_all_callers_run_together_up_to_the_limit(embedder, load, server):
    pair, active, peaks = Barrier(2, timeout=20), [], []

    def in_pairs(texts):
        active.append(None)
        peaks.append(len(active))
        pair.wait()
        time.sleep(0.05)
        active.pop()
        return answer(texts)

    server.reply = in_pairs
    callers = [Thread(target=load(embed_concurrency=2).embed_documents, args=(["a"] * 256,)) for _ in range(2)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert (len(peaks), max(peaks), pair.broken) == (8, 2, False)


@pytest.mark.parametrize("dated", [False, True])
def test_retry_after_is_honoured(embedder, server, pauses, dated):
    server.script = [(429, {"Retry-After": formatdate(time.time() + 90, usegmt=True) if dated else "90"}, {})]
    assert lengths(embedder.embed_documents(["abc"])) == [3]
    assert 60 < sum(pauses) <= 90


@pytest.mark.parametrize("seconds", ["3600", "inf"])
def test_a_very_long_retry_after_fails_the_step_and_holds_back_its_retries(embedder, server, pauses, seconds):
    server.script = [(429, {"Retry-After": seconds}, {})]
    for _ in range(2):
        with pytest.raises(TransientError, match="no requests for 3600 s"):
            embedder.embed_documents(["abc"])
    assert (len(server.requests), pauses) == (1, [])
    pauses.append(3600)
    assert lengths(embedder.embed_documents(["abc"])) == [3]


def test_an_endpoint_that_is_put_right_serves_its_index_again(embedder, server):
    model = embedder.info
    with closing(Services(embedder._settings)) as services:
        server.reply = partial(answer, dimension=3)
        embedder.forget_dimension()
        with pytest.raises(SetupError, match="has changed"):
            services.embedder(model)
        server.reply = answer
        assert lengths(services.embedder(model).embed_queries(["abc"])) == [3]


@pytest.mark.parametrize(
    ("status", "headers"), [(429, {}), (502, {}), (503, {}), (504, {}), (500, {"Retry-After": "0"})]
)
def test_an_outage_backs_off_and_suspects_no_text(embedder, server, pauses, status, headers):
    server.reply = lambda _: (status, headers, {})
    with pytest.raises(TransientError, match=str(status)) as raised:
        embedder.embed_documents(["abc"])
    assert raised.type is TransientError
    assert (len(server.requests), len(pauses), pauses) == (6, 5, sorted(pauses))


def test_a_search_does_not_wait_out_an_outage(embedder, server, pauses):
    server.reply = lambda _: (503, {}, {})
    with pytest.raises(TransientError, match="503"):
        embedder.embed_queries(["abc"])
    server.reply = lambda _: (429, {"Retry-After": "60"}, {})
    with pytest.raises(TransientError, match="60 s"):
        embedder.embed_queries(["abc"])
    assert sum(pauses) < 1


@pytest.mark.parametrize("status", [500, 424])
def test_a_request_that_fails_twice_is_suspect_at_once(embedder, server, pauses, status):
    server.script = [(status, {}, {})] * 3
    with pytest.raises(SuspectInputError, match=str(status)):
        embedder.embed_documents(["abc"])
    assert lengths(embedder.embed_documents(["abc"])) == [3]
    assert (len(server.requests), sum(pauses)) == (4, 0.5)


def test_failing_on_our_own_probe_suspects_no_text(load, server):
    server.reply = lambda _: (424, {}, {})
    with pytest.raises(TransientError) as raised:
        load().embed_documents(["abc"])
    assert raised.type is TransientError


def as_tei(server, routes=("/info", "/embed")):
    """TEI with a model of 10 tokens, a word each. router/src/http/server.rs has its routes, statuses and use of
    `truncate`, and router/src/lib.rs its headers and `/info`."""

    def respond(request):
        if request.path not in (*routes, "/v1/embeddings"):
            return 404, {}, {}
        if request.path == "/info":
            return 200, {}, {"max_input_length": 10, "max_client_batch_size": 32, "auto_truncate": True}
        own = request.path == "/embed"
        texts = request.inputs if own else request.input
        cut = [" ".join(text.split()[:8]) for text in texts]
        if len(texts) > 32 or (own and not getattr(request, "truncate", True) and cut != texts):
            return 413, {}, {}
        return 200, {"x-compute-tokens": "3"}, [[len(text), 1] for text in cut] if own else answer(cut)[2]

    server.respond = respond


def test_tei_is_asked_for_its_limits_once(load, server, monkeypatch):
    as_tei(server)
    info = load().info
    assert (info.identity, info.max_tokens) == ("openai:small:2", 8)
    server.requests.clear()
    monkeypatch.setattr(loading, "_LOADED", {})
    assert load().info == info
    assert lengths(load().embed_documents(["x" * size for size in range(1, 71)])) == list(range(1, 71))
    assert sorted(len(request.inputs) for request in server.requests) == [6, 32, 32]


def test_tei_cuts_no_document_short_though_it_was_not_known_to_be_tei(embedder, server):
    as_tei(server)
    with pytest.raises(TerminalError, match="RAG_EMBED_TOKENIZER"):
        embedder.embed_documents(["a b c d e f g h i"])
    assert lengths(embedder.embed_queries(["a b c d e f g h i"])) == [15]


@pytest.mark.parametrize("routes", [(), ("/info",)])
def test_tei_behind_a_gateway_is_used_with_one_warning(embedder, server, monkeypatch, routes):
    lines = []
    monkeypatch.setattr("rag_ingest_dagster.embedding.endpoint.log", lambda event, *_, **__: lines.append(event))
    as_tei(server, routes)
    assert [lengths(embedder.embed_documents([text])) for text in ("ab", "abc")] == [[2], [3]]
    assert lines == ["embed.may_be_cut_short"]


def test_a_batch_size_a_key_header_and_a_query_string_are_sent_as_set(load, server):
    url = f"http://127.0.0.1:{server.server_port}/openai/deployments/small?api-version=2024-10-21"
    load(embed_url=url, embed_key_header="api-key", embed_batch_size=16).embed_documents(["a"] * 20)
    assert sorted(len(request.input) for request in server.requests) == [1, 4, 16]
    assert {(request.path, request.key, request.headers["api-key"]) for request in server.requests} == {
        ("/openai/deployments/small/embeddings?api-version=2024-10-21", None, "secret")
    }


@pytest.mark.parametrize(
    ("host", "key", "headers"),
    [
        ("farm.openai.azure.com", "secret", {"api-key": "secret"}),
        ("farm.cognitiveservices.azure.us", "secret", {"api-key": "secret"}),
        ("farm.openai.azure.com", "an.entra.token", {"Authorization": "Bearer an.entra.token"}),
        ("openai.azure.com.example.org", "secret", {"Authorization": "Bearer secret"}),
    ],
)
def test_the_header_for_the_key_follows_from_the_address(host, key, headers):
    assert Remote("RAG_EMBED", f"https://{host}/openai/v1", key, None, 1)._headers == headers


def test_a_closed_port_is_transient_and_its_url_is_not_shown(load):
    with socket.socket() as unanswered, pytest.raises(TransientError) as raised:
        unanswered.bind(("127.0.0.1", 0))
        load(embed_url=f"http://me:hunter2@127.0.0.1:{unanswered.getsockname()[1]}").embed_documents(["abc"])
    assert "hunter2" not in str(raised.value)


def test_the_servers_own_limits_are_found_by_halving(embedder, server):
    server.reply = lambda texts: (
        (413, {}, {"error": texts}) if len(texts) > 3 or max(map(len, texts)) > 20 else answer(texts)
    )
    assert lengths(embedder.embed_documents(["x" * size for size in range(1, 11)])) == list(range(1, 11))
    assert lengths(embedder.embed_queries(["x" * 64])) == [16]
    with pytest.raises(TerminalError, match="413") as raised:
        embedder.embed_documents(["fine", "private " * 9])
    assert "private" not in str(raised.value)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {}, {}), "RAG_EMBED_API_KEY"),
        ((404, {}, {}), "does not serve the model small"),
        ((400, {}, {}), "refuses the model small"),
        ((200, {}, "<html>"), "one numbered embedding"),
        (answer(["a"]), "one numbered embedding"),
        ((200, {}, {"data": [{"index": 0, "embedding": [1, 2]}] * 2}), "one numbered embedding"),
        (answer(["a", "b"], dimension=3), "3 dimensions in place of 2"),
    ],
)
def test_a_wrong_endpoint_blames_no_document(embedder, server, reply, message):
    server.reply = lambda _: reply
    with pytest.raises(SetupError, match=message):
        embedder.embed_documents(["a", "b"])


@pytest.mark.parametrize("url", [None, "localhost:8000", "http://"])
def test_an_address_is_required(load, url):
    with pytest.raises(SetupError, match="RAG_EMBED_URL"):
        load(embed_url=url)


def test_a_named_tokenizer_counts_the_tokens(load, tmp_path):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    (tmp_path / "words").mkdir()
    tokenizer.save(str(tmp_path / "words" / "tokenizer.json"))
    assert load(embed_tokenizer=str(tmp_path / "words")).tokenizer.count(["extraordinarily, long"]) == [2]
