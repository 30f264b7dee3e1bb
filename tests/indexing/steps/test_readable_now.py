"""Files that were turned away, and can be read by now."""

from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.indexing.steps.normalize.admission import Admission
from rag_ingest_dagster.text.extraction import formats, sniffing
from rag_ingest_dagster.text.extraction.registry import Extractor
from tests.support.events import uploaded
from tests.support.files import page_image, saved, zipped
from tests.support.outlook import msg_bytes
from tests.support.samples import sample

NOISE = bytes(range(256))


def as_the_first_release(patch):
    """It had no reader for these, and could not tell Outlook's mail from any other bytes."""
    for name in (formats.DOC, formats.ZIP, formats.MSG):
        patch.delitem(formats.FORMATS, name)
    patch.delitem(formats.EXTENSIONS, "msg")
    patch.delitem(sniffing._OLE_STREAMS, "__properties_version1.0")
    return {"extractor": Extractor()}


def read_again(home):
    files = Admission(home.services).mark_readable_now(home.ledger, None)
    home.settle()
    assert Admission(home.services).count_readable_now(home.ledger) == 0
    return files


def test_files_of_a_new_format_are_counted_and_taken_up(make_home, monkeypatch):
    with monkeypatch.context() as patch:
        home = make_home(as_the_first_release(patch))
        home.put("orchard/a.doc", sample("orchard.doc"))
        home.put("orchard/b.MSG", msg_bytes({0x1000: "Plums by mail."}))
        home.put("orchard/c.zip", zipped({"c.txt": "Piñas in a box."}))
        home.put("orchard/films.zip", zipped({"a.mp4": NOISE}))
        home.put("orchard/film.avi", NOISE)
        home.put("orchard/noise", NOISE)
        home.scan()
        assert set(home.statuses().values()) == {("Skipped", "unsupported-type")}
    home = home.reopened()
    report = status(home.services)
    assert report["readable_now"] == 4
    assert "4 skipped files can be read now; run `rag-ingest read-skipped`" in report["notices"]
    assert read_again(home) == 4
    assert {name for name, (end, _) in home.statuses().items() if end == "Indexed"} == {"a.doc", "b.MSG", "c.zip"}
    assert {chunk.section for chunk in home.chunks() if "Piñas" in chunk.text} == {"c.txt"}
    assert not any("read-skipped" in notice for notice in status(home.services)["notices"])
    home.close()


def test_so_are_those_of_a_type_that_is_now_allowed_or_registered(make_home):
    home = make_home(content_types=["text/plain", "application/octet-stream"])
    home.put("orchard/a.md", "Pears")
    home.put("orchard/b.mind", NOISE)
    home.put("orchard/c.srt", "1\n00:00:01,000 --> 00:00:02,000\nA transcript is plain text too.")
    home.put("orchard/gone.md", "Plums")
    home.ingest(
        *(uploaded(name, f"orchard/{name}", content_type=None) for name in ("a.md", "b.mind", "c.srt", "gone.md"))
    )
    assert home.statuses()["c.srt"] == ("Indexed", None)
    assert Admission(home.services).count_readable_now(home.ledger) == 0
    (home.bucket / "orchard/gone.md").unlink()
    extractor = Extractor()
    extractor.register("application/x-mindmap", lambda data: "A map", extensions=["mind"])
    home = home.reopened({"extractor": extractor}, content_types=[])
    assert read_again(home) == 3
    assert {name for name, (end, _) in home.statuses().items() if end == "Indexed"} == {"a.md", "b.mind", "c.srt"}
    assert "upload it again" in home.documents()["gone.md"]["note"]
    home.close()


def test_so_are_those_over_a_limit_that_is_now_higher(make_home):
    home = make_home(max_file_bytes=1000, max_archive_files=1)
    for name, size in {"a.txt": 200, "gone.txt": 200, "huge.txt": 500}.items():
        home.put(f"orchard/{name}", "Pears " * size)
    home.put("orchard/b.zip", zipped({"a.txt": "Plums", "b.txt": "Figs"}))
    home.scan()
    assert (set(home.statuses().values()), read_again(home)) == ({("Skipped", "too-large")}, 0)
    (home.bucket / "orchard/gone.txt").unlink()
    home = home.reopened(max_file_bytes=2000, max_archive_files=2)
    assert (read_again(home), set(home.texts())) == (4, {"a.txt", "b.zip"})
    home.close()


def test_so_are_those_that_lacked_ocr(make_home):
    home = make_home(ocr_languages="nothing")
    home.put("orchard/a.png", saved(page_image("The pears are ripe.").crop((0, 0, 600, 200)), "PNG"))
    home.scan()
    assert home.statuses()["a.png"][0] == "Failed"
    assert Admission(home.services).count_readable_now(home.ledger) == 0
    home = home.reopened(ocr_languages="eng")
    assert read_again(home) == 1
    assert [chunk.text for chunk in home.chunks()] == ["The pears are ripe."]
    home.close()
