"""The names that `rag_ingest_dagster` exports."""

import asyncio
import json
import subprocess
import sys
import threading
from types import SimpleNamespace

import nats
import pytest

import rag_ingest_dagster
from rag_ingest_dagster import (
    Ingested,
    MediaIngestion,
    MediaRef,
    ResolveRequiredError,
    SetupError,
    Skipped,
    TerminalError,
    normalize_doc_upsert,
    normalize_message_created,
)
from tests.support.events import doc, message
from tests.support.fakes import FakeEmbedder
from tests.support.files import encrypted_pdf


def ref(name, content_type="text/plain", **fields):
    return MediaRef(name, "default", f"uploads/{name}", content_type, **{"tenant_ref": "orchard", **fields})


def bridge_for(home, **options):
    return MediaIngestion(settings=home.settings, **{"embedder": FakeEmbedder("fake-64"), **options})


def test_importing_the_package_is_lazy_and_every_name_resolves():
    code = "import sys, rag_ingest_dagster; print(sorted(m for m in sys.modules if m.startswith(('rag_', 'dagster'))))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['rag_ingest_dagster']"
    assert [
        getattr(rag_ingest_dagster, name).__name__ for name in rag_ingest_dagster.__all__
    ] == rag_ingest_dagster.__all__


def test_the_normalizers_give_the_pipelines_chunks_and_touch_no_store(make_home, tmp_path, monkeypatch):
    said = message("m", "Привіт, #саде", user_id="u", channel_id="c", tags=["t"])
    written = doc("d", "# Poda\n\n" + "Los manzanos se podan en invierno. " * 80, title="Poda", doc_type="wiki")
    monkeypatch.chdir(tmp_path)
    chunks = asyncio.run(normalize_doc_upsert(written)) + asyncio.run(normalize_message_created(said))
    assert list(tmp_path.iterdir()) == []
    home = make_home(embed_model=rag_ingest_dagster.load_settings().embed_model)
    home.ingest(said, written)
    assert (chunks, len(chunks) > 3) == (home.chunks(), True)
    assert asyncio.run(normalize_message_created(message("m", " "))) == []
    with pytest.raises(TerminalError, match="missing team_id"):
        asyncio.run(normalize_doc_upsert(doc("d", "text", team=None)))


def test_settle_waits_for_a_call_that_was_cancelled(home):
    home.put("uploads/a", "words")
    entered, released = threading.Event(), threading.Event()

    def chunk(text):
        entered.set()
        released.wait(60)
        return [text]

    async def use():
        bridge = bridge_for(home, chunk=chunk)
        call = asyncio.create_task(bridge.ingest_media(ref("a")))
        await asyncio.to_thread(entered.wait, 60)
        call.cancel()
        await asyncio.wait([call])
        released.set()
        await bridge.settle()
        assert home.statuses() == {"a": ("Indexed", None)}
        await bridge.close()

    asyncio.run(use())


def test_ingest_skip_fail_and_remove(home):
    files = {"good": b"one | two", "empty": b" ", "big": b"x" * 5000, "locked": encrypted_pdf(), "page": b"<p>x</p>"}
    for name, data in files.items():
        home.put(f"uploads/{name}", data)

    async def use():
        bridge = bridge_for(
            home,
            content_types=["Text/Plain; charset=utf-8", "application/pdf"],
            max_bytes=4000,
            chunk=lambda text: text.split(" | "),
        )
        results = await asyncio.gather(
            bridge.ingest_media(ref("good", owner_type="Post", owner_id="7", collection="notes")),
            bridge.ingest_media(ref("empty")),
            bridge.ingest_media(ref("big", size=1)),
            bridge.ingest_media(ref("page", "text/html", size=10**9)),
        )
        assert results == [Ingested(2), Skipped("empty-text"), Skipped("too-large"), Skipped("unsupported-type")]
        labels = [
            (each.text, each.media_id, each.owner_type, each.owner_id, each.collection, each.tenant_ref)
            for each in home.chunks()
        ]
        assert labels == [(text, "good", "Post", "7", "notes", "orchard") for text in ("one", "two")]
        with pytest.raises(TerminalError, match=r"^encrypted$"):
            await bridge.ingest_media(ref("locked", "application/pdf"))
        await bridge.remove_media("good", "another")
        assert len(home.chunks()) == 2
        await bridge.remove_media("good", "orchard")
        assert home.chunks() == []
        await bridge.close()

    asyncio.run(use())


def test_an_upload_with_no_resolver_or_a_bad_payload_gives_none(home):
    payload = {"id": "1", "disk": "default", "key": "k"}

    async def use():
        assert await bridge_for(home).handle_upload_complete(payload) is None
        with pytest.raises(ResolveRequiredError):
            await bridge_for(home).subscribe()
        asked = []
        declining = bridge_for(home, resolve=asked.append)
        given = [None, "text", {}, payload | {"key": 5}, payload | {"id": ""}, payload, {"payload": payload}]
        assert [await declining.handle_upload_complete(each) for each in given] == [None] * 7
        assert asked == [payload, payload]

    asyncio.run(use())


def test_a_bad_file_never_breaks_a_subscription(make_home, nats_url):
    home = make_home(nats_url=nats_url)
    for name in ("first", "late"):
        home.put(f"uploads/{name}", name)
    resolved = []

    async def resolve(payload):
        resolved.append(payload["id"])
        return ref(payload["id"]) if payload["id"] != "raises" else 1 / 0

    async def use():
        client, bridge = await nats.connect(nats_url), bridge_for(home, resolve=resolve)
        outcomes = await client.subscribe("rag.media.>")

        async def announce(*names):
            for name in names:
                await client.publish(
                    "upload.complete", json.dumps({"id": name, "disk": "default", "key": "k"}).encode()
                )
            await client.publish("upload.complete", b"not JSON")
            await client.drain() if "late" in names else await client.flush()

        await asyncio.gather(bridge.subscribe(), bridge.subscribe())
        assert bridge.subscribed
        await announce("raises", "absent", "first")
        await client.flush()
        await bridge.settle()
        assert home.texts() == {"first": ["first"]}
        assert {(await outcomes.next_msg()).subject for _ in range(2)} == {"rag.media.ingested", "rag.media.failed"}
        await outcomes.unsubscribe()
        await bridge.unsubscribe()
        await announce("late")
        await bridge.close()
        assert (bridge.subscribed, resolved) == (False, ["raises", "absent", "first"])

    asyncio.run(use())


def test_an_own_embedder_needs_a_home_of_its_own(home):
    home.ingest(doc("d", "text"))
    with pytest.raises(SetupError, match="own RAG_HOME"):
        asyncio.run(bridge_for(home, embedder=FakeEmbedder("other", 8)).ingest_media(ref("a")))


def test_an_envelopes_labels_hold_and_the_scan_does_not_undo_the_callers_parts(home):
    home.put("orchard/a.txt", "one | two")
    upload = {
        "team_id": "orchard",
        "visibility": "Team",
        "payload": {"id": "f", "disk": "default", "key": "orchard/a.txt"},
    }
    bridge = bridge_for(home, max_bytes=5, resolve=lambda each: MediaRef(each["id"], each["disk"], each["key"], None))
    assert asyncio.run(bridge.handle_upload_complete(upload)) == Skipped("too-large")
    asyncio.run(bridge.close())
    home.scan()
    assert [(name, each["status"], each["visibility"]) for name, each in home.documents().items()] == [
        ("f", "Skipped", "team")
    ]


@pytest.mark.parametrize(("chunk", "texts"), [(lambda text: text.split(";"), 2), (16, 3), (None, 1)])
def test_the_normalizers_cut_as_a_plugin_says(monkeypatch, chunk, texts):
    plugin = SimpleNamespace(parts=lambda: {"embedder": FakeEmbedder(), "chunk": chunk})
    monkeypatch.setitem(sys.modules, "cutting_plugin", plugin)
    monkeypatch.setenv("RAG_PLUGIN", "cutting_plugin:parts")
    sentence = "Twelve words stand in this sentence about apples and about pears."
    assert len(asyncio.run(normalize_doc_upsert(doc("d", f"{sentence}\n\n{sentence};\n\n{sentence}")))) == texts


def test_a_skip_says_whether_it_removed_the_indexed_version(home):
    async def ingest(*sizes):
        ingestion = bridge_for(home, max_bytes=100)
        results = [await ingestion.ingest_media(ref("a", size=size)) for size in sizes]
        await ingestion.close()
        return results

    home.put("uploads/a", "words")
    _, first, second = asyncio.run(ingest(5, 500, 501))
    assert (first, first.removed, second.removed, home.texts()) == (Skipped("too-large"), True, False, {})
