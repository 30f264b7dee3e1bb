import hashlib
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import tokenizers

from rag_ingest_dagster import hardware
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.embedding import cache, model_tokenizer
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.embedding.manifest import Manifest
from rag_ingest_dagster.embedding.model_tokenizer import ModelTokenizer


@pytest.fixture
def tokenizer_folder(tmp_path):
    """A byte-level tokenizer, whose tokens carry their spaces and so cannot be found word by word."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["late apples keep\n\nlate pears do not"] * 2, show_progress=False)
    tokenizer.enable_truncation(3)
    (tmp_path / "source").mkdir()
    tokenizer.save(str(tmp_path / "source" / "tokenizer.json"))
    return tmp_path / "source"


@pytest.fixture(scope="module")
def model_files(make_model):
    """Made before `hub`, as the hub's client keeps the address that is set when it is first imported."""
    folder, _ = make_model()
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Points the hub's client at a loopback server that gives every request one answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(server.status)
            if server.status == 404:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.send_header("Content-Length", "0")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.shutdown()


def test_callers_at_once_prepare_a_model_once(tmp_path, tokenizer_folder, monkeypatch):
    events = []
    monkeypatch.setattr(cache, "log", lambda event, **_: events.append(event))
    with ThreadPoolExecutor(3) as callers:
        (folder,) = set(
            callers.map(lambda _: cache.prepared_folder(tmp_path, str(tokenizer_folder), "tokenizer"), "abc")
        )
    assert events == ["model.preparing", "model.prepared"]
    assert ModelTokenizer(folder).count(["late apples keep\n\nlate pears"]) == [7]


def test_a_killed_export_leaves_nothing_and_the_next_one_works(tmp_path, tokenizer_folder, monkeypatch):
    dying = tmp_path / "dying"
    dying.write_text('#!/bin/sh\necho half > "$5/tokenizer.json"\nkill -9 $$\n')
    dying.chmod(0o700)
    with monkeypatch.context() as patch, pytest.raises(TransientError, match="signal 9"):
        patch.setattr(sys, "executable", str(dying))
        cache.prepared_folder(tmp_path, str(tokenizer_folder), "tokenizer")
    assert not any(path.is_dir() for path in (tmp_path / "models").iterdir())
    assert ModelTokenizer(cache.prepared_folder(tmp_path, str(tokenizer_folder), "tokenizer")).count(["late"]) == [1]


@pytest.mark.parametrize(
    ("form", "status", "error"),
    [
        ("tokenizer", 404, SetupError),
        pytest.param("int8", 404, SetupError, marks=pytest.mark.slow),
        pytest.param("int8", 503, TransientError, marks=pytest.mark.slow),
    ],
)
def test_a_missing_model_is_told_from_a_failing_hub(tmp_path, hub, form, status, error):
    hub.status = status
    with pytest.raises(error, match="orchard/model"):
        cache.prepared_folder(tmp_path, "orchard/model", form)


@pytest.mark.slow
def test_a_model_comes_from_a_mirror_that_lists_a_newer_commit_than_it_holds(tmp_path, hub, model_files):
    files, held, listed = model_files, "a" * 40, "b" * 40
    listing = {"id": "orchard/model", "sha": listed, "siblings": [{"rfilename": name} for name in files]}
    tree = [{"type": "file", "path": name, "size": len(body), "oid": held} for name, body in files.items()]
    pages = {f"/orchard/model/resolve/{at}/{name}": body for at in ("main", held) for name, body in files.items()}
    pages["/api/models/orchard/model"] = json.dumps(listing).encode()
    pages[f"/api/models/orchard/model/tree/{held}"] = json.dumps(tree).encode()

    class Mirror(hub.RequestHandlerClass):
        def do_GET(self):
            body = pages.get(self.path.partition("?")[0])
            self.send_response(404 if body is None else 200)
            if body is None and listed not in self.path:
                self.send_header("X-Error-Code", "EntryNotFound")
            if listed not in self.path:
                self.send_header("X-Repo-Commit", held)
            self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body if body and self.command == "GET" else b"")

        def do_HEAD(self):
            self.do_GET()

    failing, hub.RequestHandlerClass = hub.RequestHandlerClass, Mirror
    mirrored = Manifest.read(cache.prepared_folder(tmp_path / "first", "orchard/model", "original"))
    assert (mirrored.dimension, mirrored.sequence_tokens) == (64, 64)

    # What was downloaded is still found by its name when the mirror is away.
    hub.RequestHandlerClass, hub.status = failing, 503
    assert Manifest.read(cache.prepared_folder(tmp_path / "second", "orchard/model", "original")) == mirrored


@pytest.mark.slow
def test_an_unreachable_hub_is_transient(tmp_path, hub, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with pytest.raises(TransientError, match="hub does not answer"):
            cache.prepared_folder(tmp_path, "orchard/model", "int8")


def test_an_unusable_cache_folder_names_its_setting(make_settings, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="RAG_CACHE_DIR"):
        load_embedder(make_settings(cache_dir=tmp_path / "file"))


def test_asking_for_cuda_without_a_device_names_the_setting(make_settings, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("rag_ingest_dagster.embedding.loading.has_cuda", hardware.has_cuda.__wrapped__)
    with pytest.raises(SetupError, match="RAG_EMBED_BACKEND"):
        load_embedder(make_settings(embed_backend="cuda"))


def test_remembered_words_are_bounded(default_embedder, monkeypatch):
    monkeypatch.setattr(model_tokenizer, "_REMEMBERED_WEIGHT", 500)
    tokenizer = ModelTokenizer(default_embedder._folder)
    texts = [f"crate {number}" for number in range(100)]
    assert [tokenizer.count([text])[0] for text in texts] == default_embedder.tokenizer.count(texts)
    assert len(tokenizer._words) < 25


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        ("3:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("", {}, 8),
    ],
)
def test_cores_stay_within_affinity_and_quota(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    for name, content in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content and content + "\n")
    assert hardware.usable_cores(tmp_path, tmp_path / "membership") == cores
