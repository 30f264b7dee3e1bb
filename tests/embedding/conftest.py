import json
import string
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest

from rag_ingest_dagster.embedding import cache, remote
from rag_ingest_dagster.embedding.export import prepare
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.settings import load_settings


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        request = SimpleNamespace(path=self.path, headers=self.headers, key=self.headers["Authorization"], **body)
        self.server.requests.append(request)
        status, headers, reply = self.server.script.pop(0) if self.server.script else self.server.respond(request)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Answers from `script`, and after it by `respond(request)`, which is `reply(texts)` unless it is replaced."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script, server.respond = [], [], lambda request: server.reply(request.input)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    """The clock moves only by sleeping."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept) * 1.000001, time=time.time)
    monkeypatch.setattr(remote, "time", clock)
    return slept


@pytest.fixture
def prepared_here(monkeypatch):
    """Prepares models in this process, which saves importing torch again for each."""

    def run(command, **_):
        *_, source, form, folder = command
        prepare.prepare(source, form, Path(folder))
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr(cache, "subprocess", SimpleNamespace(run=run, DEVNULL=None))


@pytest.fixture(scope="session")
def default_embedder():
    return load_embedder(load_settings(_env_file=None, embed_backend="onnx"))


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    """Saves a real sentence-transformers model that is small enough to export in a moment."""

    def make(pooling="mean", architecture="bert", seed=0, include_prompt=True, dense=None, prompts=None):
        import torch
        import transformers
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

        torch.set_num_threads(1)
        folder = tmp_path_factory.mktemp("model")
        letters = string.ascii_lowercase + string.digits
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ":", *letters, *(f"##{sign}" for sign in letters)]
        tokenizer = transformers.BertTokenizer(vocab={piece: token for token, piece in enumerate(pieces)})
        sizes = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2, "intermediate_size": 128}
        config = transformers.AutoConfig.for_model(architecture, vocab_size=len(pieces), pad_token_id=0, **sizes)
        torch.manual_seed(seed)
        encoder = transformers.AutoModel.from_config(config)
        # Fresh weights are so small, and fresh biases so regular, that a wrong graph would still agree.
        for weight in encoder.parameters():
            weight.data += torch.randn_like(weight) * 0.12
        for part in (encoder, tokenizer):
            part.save_pretrained(folder / "encoder")
        modules = [
            Transformer(str(folder / "encoder"), max_seq_length=64),
            Pooling(64, pooling, include_prompt=include_prompt),
            *([Dense(64, dense)] if dense else []),
        ]
        model = SentenceTransformer(modules=modules, prompts=prompts, device="cpu").eval()
        model.save(str(folder / "model"), create_model_card=False)
        return folder / "model", model

    return make
