import json
import socket
import time
from contextlib import closing
from email.utils import formatdate
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Barrier, Thread
from types import SimpleNamespace

import numpy as np
import pytest
import tokenizers

from rag_ingest_dagster.domain.errors import SetupError, TerminalError, TransientError
from rag_ingest_dagster.embedding import endpoint
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.pipeline.services import Services


def answer(texts, dimension=2):
    """In reverse order, with each text's length as the slope of its vector."""
    rows = [{"index": row, "embedding": [len(text), *[1] * (dimension - 1)]} for row, text in enumerate(texts)]
    return 200, {}, {"data": rows[::-1]}


def lengths(vectors):
    return np.rint(vectors[:, 0] / vectors[:, 1]).tolist()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(SimpleNamespace(path=self.path, key=self.headers["Authorization"], **body))
        status, headers, reply = self.server.script.pop(0) if self.server.script else self.server.reply(body["input"])
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script, server.reply = [], [], answer
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The clock moves only by sleeping."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept) * 1.000001, time=time.time)
    monkeypatch.setattr(endpoint, "time", clock)
    return slept


@pytest.fixture
def load(server, make_settings, tmp_path):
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


def test_an_outage_backs_off_and_is_transient(embedder, server, pauses):
    server.reply = lambda _: (503, {}, {})
    with pytest.raises(TransientError, match="503"):
        embedder.embed_documents(["abc"])
    assert (len(server.requests), len(pauses), pauses) == (6, 5, sorted(pauses))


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
