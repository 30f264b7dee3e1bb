"""Files that the scan finds, from their bytes to their status."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from rag_ingest_dagster import Extractor
from rag_ingest_dagster.capture.scan import scan_bucket
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.health.explain import explain
from tests.support.events import paragraphs, uploaded
from tests.support.files import encrypted_pdf, pdf_bytes
from tests.support.letters import list_dead_letters


def test_a_scan_follows_uploads_overwrites_and_deletes(home):
    home.put("orchard/notes/a.TXT", paragraphs(3))
    home.put("top.md", "# At the top")
    for passed_over in (".hidden.txt", "~$lock.docx", "movie.txt.part", ".git/config"):
        home.put(f"orchard/{passed_over}", "never")
    home.scan()
    chunk = home.chunks()[0]
    assert (chunk.media_id, chunk.collection, chunk.tenant_ref, chunk.title) == (
        "notes/a.TXT",
        "notes",
        "orchard",
        "a.TXT",
    )
    assert (len(home.chunks()), list(home.texts("default"))) == (3, ["top.md"])
    assert home.scan().counts["changed"] == 0
    home.put("orchard/notes/a.TXT", "short")
    home.scan()
    assert home.texts() == {"notes/a.TXT": ["short"]}
    (home.bucket / "orchard/notes/a.TXT").unlink()
    home.scan()
    assert (home.texts(), home.edges()) == ({}, set())


def test_a_touched_copied_or_renamed_file_costs_no_extraction(home):
    home.put("orchard/a.txt", "the same words")
    assert home.scan().counts["files_extracted"] == 1
    first, before = home.bucket / "orchard/a.txt", home.chunks()
    os.utime(first, (1, 1))
    shutil.copy(first, first.with_name("b.txt"))
    touched = home.scan().counts
    home.run(rerun=True)
    assert (home.chunks()[:1], touched["chunks_written"]) == (before, 1)
    first.rename(first.with_name("c.txt"))
    counts = touched + home.scan().counts
    assert (counts["changed"], counts["files_extracted"], counts["chunks_embedded"]) == (3, 0, 0)
    assert sorted(home.texts()) == ["b.txt", "c.txt"]


def test_new_bytes_are_seen_even_with_the_old_size_and_time(home):
    home.put("orchard/a.txt", "one")
    home.scan()
    file = home.bucket / "orchard/a.txt"
    before = file.stat()
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    home.scan()
    assert home.texts() == {"a.txt": ["two"]}


def test_a_scan_goes_on_across_ticks_and_deletes_only_at_its_end(home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.capture.scan._PAGE", 5)
    names = [f"{folder}{number}.txt" for folder in ("a", "a/", "a.b/", "é/") for number in range(3)]
    for name in names:
        home.put(f"orchard/{name}", name)
    ticks = [scan_bucket(home.services, 0, when_due=True) for _ in range(4)]
    assert [(tick.counts["changed"], tick.finished) for tick in ticks] == [
        (5, False),
        (5, False),
        (2, False),
        (0, True),
    ]
    (home.bucket / "orchard/a.b/0.txt").unlink()
    assert [scan_bucket(home.services, 0, when_due=True).counts["vanished"] for _ in range(4)] == [0, 0, 0, 1]
    home.settle()
    assert set(home.texts()) == set(names) - {"a.b/0.txt"}


def test_a_missing_or_mostly_emptied_bucket_deletes_nothing_unasked(home):
    for number in range(12):
        home.put(f"orchard/{number}.txt", "text")
    home.scan()
    shutil.rmtree(home.bucket)
    with pytest.raises(TransientError):
        home.scan()
    home.bucket.mkdir()
    assert "--confirm-deletes" in home.scan().notice
    assert len(home.texts()) == 12
    assert (home.scan(confirmed=True).notice, home.texts()) == (None, {})


def test_an_external_bucket_is_scanned_only_once_its_visibility_is_set(make_home, tmp_path):
    (tmp_path / "theirs").mkdir()
    home = make_home(bucket_url=str(tmp_path / "theirs"))
    home.put("orchard/found.txt", "found")
    home.put("uploads/named.txt", "named")
    assert "RAG_BUCKET_VISIBILITY" in home.scan().notice
    home.ingest(uploaded("f", "uploads/named.txt"))
    assert list(home.texts()) == ["f"]
    home = home.reopened(bucket_visibility="Team")
    home.scan()
    assert {each.source_id: each.visibility for each in home.chunks()} == {"f": "team", "found.txt": "team"}
    assert home.documents("uploads") == {}


def test_a_lake_inside_the_bucket_is_refused(make_home, tmp_path):
    with pytest.raises(SetupError, match="inside the bucket"):
        make_home(bucket_url=str(tmp_path)).scan()


def test_each_bad_file_is_listed_with_its_reason_among_good_ones(make_home):
    home = make_home(max_file_bytes=20_000, content_types=["text/*", "application/pdf"])
    files = {
        "good.pdf": pdf_bytes(["first page", "second page"]),
        "corrupt.pdf": b"%PDF-1.7 nothing more",
        "locked.pdf": encrypted_pdf(),
        "empty.txt": b"",
        "blank.txt": b" \n",
        "big.txt": b"word " * 5000,
        "big.json": b"[" + b"1," * 15_000 + b"1]",
        "noise": bytes(range(256)),
    }
    for name, data in files.items():
        home.put(f"orchard/{name}", data)
    home.scan()
    statuses = home.statuses()
    assert statuses.pop("corrupt.pdf")[0] == "Failed"
    assert statuses == {
        "good.pdf": ("Indexed", None),
        "locked.pdf": ("Failed", "encrypted"),
        "empty.txt": ("Skipped", "empty-text"),
        "blank.txt": ("Skipped", "empty-text"),
        "big.txt": ("Skipped", "too-large"),
        "big.json": ("Skipped", "unsupported-type"),
        "noise": ("Skipped", "unsupported-type"),
    }
    assert home.documents()["big.txt"]["note"] == "over 20,000 bytes (RAG_MAX_FILE_BYTES)"
    assert [chunk.page for chunk in home.chunks()] == [1, 2]
    subjects = [row.subject for row in home.ledger.outbox.oldest(20)]
    assert [subjects.count(f"rag.media.{end}") for end in ("ingested", "failed", "skipped")] == [1, 2, 5]


def test_the_size_gate_holds_before_reading_and_on_the_real_bytes(make_home):
    home = make_home(max_file_bytes=10)
    home.put("orchard/a.txt", "more than ten bytes")
    home.ingest(uploaded("absent", "orchard/absent.txt", size=11), uploaded("lying", "orchard/a.txt", size=1))
    assert set(home.statuses().values()) == {("Skipped", "too-large")}


def test_a_file_larger_than_announced_moves_to_a_run_of_its_own(home):
    home.put("orchard/a.txt", "word " * 110_000)
    home.capture(uploaded("f", "orchard/a.txt"))
    home.run(queue=Queue.FILES)
    assert home.ledger.queues.due(["fold"]) == [Queue.LARGE_FILES]


def test_a_corrupt_version_leaves_the_old_text_answering_even_after_a_rerun(home):
    home.put("orchard/a.pdf", pdf_bytes(["good words"]))
    home.scan()
    home.put("orchard/a.pdf", b"%PDF-1.7 cut short")
    home.run(rerun=True)
    home.scan()
    home.run(rerun=True)
    assert (home.texts(), home.statuses()["a.pdf"][0]) == ({"a.pdf": ["good words"]}, "Failed")
    (found,) = explain(home.services, "orchard/a.pdf")["documents"]
    assert [each["outcome"] for each in found["events"]] == ["indexed", "failed"]


def test_a_rerun_after_an_extractor_fix_corrects_indexed_skipped_and_failed(make_home):
    def flawed(data):
        return {b"indexed": "garbled", b"skipped": ""}[data]

    extractor = Extractor()
    extractor.register("text/x-log", flawed, extensions=["xlog"])
    home = make_home({"extractor": extractor})
    for name in ("indexed", "skipped", "failed"):
        home.put(f"orchard/{name}.xlog", name)
    home.scan()
    assert {name: status.lower() for name, (status, _) in home.statuses().items()} == {
        f"{name}.xlog": name for name in ("indexed", "skipped", "failed")
    }
    extractor.register("text/x-log", lambda data: data.decode(), extensions=["xlog"])
    assert home.run(rerun=True)["files_extracted"] == 3
    assert home.texts() == {f"{name}.xlog": [name] for name in ("indexed", "skipped", "failed")}
    assert home.run(rerun=True)["files_extracted"] == 0
    counts = home.run(rerun=True, bypass_caches=True)
    assert (counts["files_extracted"], counts["chunks_embedded"]) == (3, 3)


def test_stage_and_percent_move_while_a_file_is_worked_on(home, monkeypatch):
    seen, show = [], home.ledger.work.show

    def watching(*arguments, **options):
        show(*arguments, **options)
        view = home.documents()["books/a.pdf"]
        seen.append((view["status"], view["stage"], view["percent"]))

    monkeypatch.setattr("rag_ingest_dagster.engine.batch._SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(home.ledger.work, "show", watching)
    home.put("orchard/books/a.pdf", pdf_bytes([f"Page {number} tells how Olena met Taras." for number in range(100)]))
    home.scan()
    assert list(dict.fromkeys(stage for _, stage, _ in seen)) == [
        "Preparing storage",
        "Extracting text",
        "Chunking text",
        "Building profile",
        "Generating embeddings",
        "Writing vector index",
    ]
    percents = [percent for _, _, percent in seen]
    assert percents == sorted(percents)
    assert all(
        len({percent for _, at, percent in seen if at == stage}) > 2
        for stage in ("Extracting text", "Generating embeddings")
    )
    assert {status for status, _, _ in seen} == {"Processing"}
    assert [home.documents()["books/a.pdf"][name] for name in ("stage", "percent")] == ["Ready", 100]


def test_a_name_over_the_limit_is_one_dead_letter_however_many_scans(make_home):
    home = make_home(max_id_bytes=20)
    home.put(f"orchard/{'ї' * 20}.txt", "words")
    for _ in range(3):
        home.scan()
    assert ["RAG_MAX_ID_BYTES" in letter["reason"] for letter in list_dead_letters(home.ledger)] == [True]


def test_a_folder_that_may_not_be_entered_stops_no_scan_and_deletes_nothing(home, monkeypatch):
    home.put("orchard/locked/a.txt", "kept")
    home.scan()
    home.put("orchard/new.txt", "found")

    def refusing(original):
        def call(path, *arguments, **options):
            if "locked" in str(path):
                raise PermissionError(errno.EACCES, "Permission denied")
            return original(path, *arguments, **options)

        return call

    # Permissions would not hold if the tests run as root.
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    monkeypatch.setattr(Path, "stat", refusing(Path.stat))
    home.scan()
    home.run(rerun=True)
    assert home.texts() == {"locked/a.txt": ["kept"], "new.txt": ["found"]}
