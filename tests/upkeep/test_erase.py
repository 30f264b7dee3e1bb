"""After an erasure the text is nowhere, and stays away."""

import io
import shutil
import threading

import pytest

from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.capture.uploads import upload
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TerminalError, TransientError
from rag_ingest_dagster.domain.ids import DocumentKey, sha256
from rag_ingest_dagster.engine.leases import RUN, leased
from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.sources.event_files import read_event_file
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.housekeeping import keep_house
from rag_ingest_dagster.upkeep.operations import rebuild, reindex, rollback
from tests.support.events import deleted, doc, edit, event, message, uploaded
from tests.support.letters import list_dead_letters
from tests.support.milvus import count_rows
from tests.support.traces import files_holding

MARKER = "Zanzibarquince"
THEIRS = [
    message("m", f"first {MARKER}", user_id="u1", attachments=[{"id": "f", "storage_key": "orchard/books/a.txt"}]),
    edit("m", f"second {MARKER} #{MARKER}", at=1),
    message(
        "m", f"untimed {MARKER}", at=None, user_id="u1", attachments=[{"id": "f", "storage_key": "orchard/books/a.txt"}]
    ),
    message("m", f"dead {MARKER}", user_id="u1", tags="wrong"),
    event("reaction.added", message_id="m", user_id="u1", note=MARKER),
]


def through_dagster(home, *events):
    with home.runner.working("test") as lease:
        home.runner.finish(lease, home.capture(*events).subjects, everything=True)


def lose_all_but_the_lake(home):
    for name in home.services.vectors.collections():
        home.services.vectors.drop(name)
    home.close()
    for folder in ("ledger", "graph", "bucket", "dagster"):
        shutil.rmtree(home.settings.home / folder, ignore_errors=True)
    return home.reopened(rebuilding=True)


@pytest.mark.parametrize("whom", [{}, {"user_id": "u1"}, {"source_id": "m"}], ids=["team", "user", "document"])
def test_an_erased_phrase_is_nowhere_and_does_not_come_back(home, whom):
    home.put("orchard/books/a.txt", f"Then {MARKER} came, and {MARKER} saw, and so {MARKER} left.")
    home.scan()
    through_dagster(home, *THEIRS, message("kept", "plum", user_id="u2"), doc("m", "plum", team="other", user_id="u1"))
    reindex(home.runner, chunk_tokens=64)
    assert {("lake", "segments"), ("lake", "extractions"), ("lake", "profiles")} < set(files_holding(home, MARKER))
    model, embedded = home.ledger.generations.live().model, [text for text in home.embedder.embedded if MARKER in text]
    assert erase(home.services, "orchard", **whom) == (2 if whom else 3)
    survivors = {"kept": ["plum"]} if whom else {}
    for _ in range(2):
        assert (files_holding(home, MARKER), list_dead_letters(home.ledger)) == ([], [])
        assert (home.texts(), list(home.documents()), home.texts("other")) == (
            survivors,
            list(survivors),
            {"m": ["plum"]},
        )
        assert MARKER.lower() not in repr(home.edges())
        assert home.capture(*THEIRS).counts["erased"] == len(THEIRS)
        home.scan()
    assert not home.ledger.vector_cache.get(model.identity, map(sha256, embedded))
    assert count_rows(home.services.vectors, home.ledger.generations.retired()[0]) == len(survivors) + 1
    assert (
        rollback(home.runner).swapped,
        home.texts(),
        audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total,
    ) == (True, survivors, 0)
    assert (home.settings.home / "bucket/orchard/books/a.txt").exists()


def test_newer_events_are_taken_but_cannot_widen_what_was_erased(home):
    home.ingest(doc("d", "old", visibility="team"))
    erase(home.services, "orchard")
    home.ingest(doc("d", "new", at=None), doc("fresh", "new", at=None))
    assert {chunk.source_id: chunk.visibility for chunk in home.chunks()} == {"d": "team", "fresh": "public"}


def test_erasing_a_moderator_keeps_what_they_deleted_deleted(home):
    home.ingest(message("m", "spam", user_id="u1"), deleted("message", "m", at=1, user_id="moderator"))
    assert erase(home.services, "orchard", user_id="moderator") == 0
    home = lose_all_but_the_lake(home)
    rebuild(home.runner)
    assert home.statuses() == {"m": ("Deleted", None)}


def test_our_copy_of_an_upload_goes_unasked(home):
    upload(home.services, DocumentKey("orchard", "media", "u"), io.BytesIO(b"sent"), filename="u.txt")
    home.settle()
    assert home.texts() == {"u": ["sent"]}
    erase(home.services, "orchard", source_id="u")
    assert list(home.bucket.rglob("*.txt")) == []


def test_originals_go_only_if_asked_and_never_anothers(home):
    home.put("orchard/mine.txt", "mine")
    home.put("rival/theirs.txt", "theirs")
    home.scan()
    home.ingest(uploaded("refused", "rival/theirs.txt"))
    erase(home.services, "orchard", delete_objects=True)
    assert [info.key for info in home.services.buckets.default.list()] == ["rival/theirs.txt"]


def test_an_erasure_waits_for_running_work(home):
    home.ingest(doc("d", MARKER))
    (home.settings.home / "scratch/of-a-killed-run").mkdir(parents=True)
    (home.settings.home / "scratch/of-a-killed-run/file").write_text(MARKER)
    with leased(home.ledger, home.settings, RUN):
        erasing = threading.Thread(target=erase, args=(home.services, "orchard"))
        erasing.start()
        erasing.join(1)
        assert erasing.is_alive()
    erasing.join()
    assert files_holding(home, MARKER) == []


def test_an_interrupted_erasure_is_shown_and_finished_by_housekeeping(home, monkeypatch):
    home.ingest(doc("d", MARKER))

    def away(*_):
        raise TransientError("Milvus is away")

    with monkeypatch.context() as patched, pytest.raises(TransientError):
        patched.setattr(home.services.vectors, "trim", away)
        erase(home.services, "orchard")
    assert "erasure has not finished" in status(home.services)["notices"][-1]
    keep_house(home.services)
    assert (home.texts(), files_holding(home, MARKER), status(home.services)["notices"]) == ({}, [], [])


def test_the_lake_alone_restores_everything_with_deletes_and_erasures_in_force(make_home):
    home = make_home(partition_events=4)
    home.put("orchard/scanned.txt", "scanned")
    home.put("orchard/resolved.txt", "resolved")
    home.put("rival/theirs.txt", "theirs")
    home.scan()
    resolved = {"event_type": "upload.complete", "id": "r", "disk": "default", "key": "orchard/resolved.txt"}
    for each in (
        doc("tied", "first"),
        doc("tied", "second", tags=["t"]),
        doc("tied", "first"),
        doc("gone", "x"),
        b"bad",
    ):
        home.ingest(each)
    home.ingest(deleted("doc", "gone"), doc("erased", MARKER), resolved, uploaded("refused", "rival/theirs.txt"))
    erase(home.services, "orchard", source_id="erased")
    reindex(home.runner, model="fake-96")
    before = home.chunks(), home.edges(), home.statuses(), list_dead_letters(home.ledger)
    assert keep_house(home.services)["segments_compacted"] > 0
    home = lose_all_but_the_lake(home)
    with pytest.raises(SetupError, match="rag-ingest rebuild"):
        home.reopened(rebuilding=False).ingest(doc("d", "text"))
    assert rebuild(home.runner)[1].total == 0
    assert (home.chunks(), home.edges(), home.statuses(), list_dead_letters(home.ledger)) == before
    assert home.ledger.generations.live().model.name == "fake-96"
    assert home.capture(doc("erased", MARKER)).counts["erased"] == 1


def test_a_rebuild_clears_surviving_stores_of_what_was_deleted_since(home):
    home.ingest(doc("kept", "a"), doc("gone", "b"))
    home.capture(deleted("doc", "gone", at=1))
    home.close()
    shutil.rmtree(home.settings.home / "ledger")
    home = home.reopened(rebuilding=True)
    rebuild(home.runner)
    assert (home.texts(), len(home.edges())) == ({"kept": ["a"]}, 1)


def test_housekeeping_compacts_adopts_and_prunes_without_changing_the_index(make_home, tmp_path, monkeypatch):
    home = make_home(partition_events=3, cache_days=0)
    for version in range(4):
        home.ingest(doc("d", f"version {version}", at=version))
    (tmp_path / "events").write_text(
        '{"event_type": "doc.upsert", "team_id": "late", "payload": {"doc_id": 1, "text": "a"}}'
    )
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr("rag_ingest_dagster.capture.segments.register", lambda *_: 1 / 0)
        capture(home.services, read_event_file(tmp_path / "events"))
    counts = keep_house(home.services)
    assert +counts == {"segments_adopted": 1, "segments_compacted": 3, "vectors_pruned": 3}
    assert len(list(home.services.lake.paths("segments"))) == 3
    assert home.run(rerun=True)["chunks_embedded"] == 1
    assert (home.texts(), home.texts("late")) == ({"d": ["version 3"]}, {"1": ["a"]})


def test_a_rebuild_takes_only_vectors_from_an_older_ledger(make_home, tmp_path):
    home = make_home(partition_events=2)
    for each in (doc("erased", MARKER), doc("kept", "old"), doc("kept", "new", at=1, tags=["a", "b"])):
        home.ingest(each)
    ledger = home.settings.home / "ledger"
    home.services.close()
    shutil.copytree(ledger, tmp_path / "backup")
    keep_house(home.services)
    erase(home.services, "orchard", source_id="erased")
    home.close()
    shutil.rmtree(ledger)
    shutil.copytree(tmp_path / "backup", ledger)
    with pytest.raises(SetupError, match="older than the lake"):
        keep_house(home.services)
    home = home.reopened(rebuilding=True, max_tags=1)
    assert rebuild(home.runner)[0] == 2
    assert (home.texts(), home.embedder.embedded, files_holding(home, MARKER)) == ({"kept": ["new"]}, [], [])


def test_an_original_that_cannot_be_deleted_is_reported_and_stays_out(home, monkeypatch):
    def read_only(_):
        raise TerminalError("access is refused")

    home.put("orchard/a.txt", MARKER)
    home.scan()
    monkeypatch.setattr(home.services.buckets.default, "delete", read_only)
    with pytest.raises(IngestError, match="1 originals remain"):
        erase(home.services, "orchard", delete_objects=True)
    home.scan()
    assert (home.texts(), files_holding(home, MARKER)) == ({}, [])
