import io
import os
import struct
import unicodedata
import zipfile
import zlib

import pytest

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.text.chunking import chunk_blocks
from tests.support.fakes import WordTokenizer
from tests.support.files import encrypted_pdf, page_image, pdf_bytes, saved, unzipped, xlsx_bytes, zipped

NOISE = bytes(range(256))
CENTRAL_ENTRY = b"PK\x01\x02"


def with_first_entry(archive, offset, value):
    """Changes a field of the first member's entry: its flags are at 8, its method at 10 and its checksum at 16."""
    at = archive.index(CENTRAL_ENTRY) + offset
    return archive[:at] + struct.pack("<H", value) + archive[at + 2 :]


def test_each_member_is_cited_by_its_path_and_page(extract):
    members = {
        "reports/q1.pdf": pdf_bytes(["first page", "second page"]),
        "inner.zip": zipped({"deep/a.txt": "nested", "deep/b.txt": "too"}),
        "./notes/план.md": "# Сад\n\nГруші",
        "reports/": "",
        "__MACOSX/reports/._q1.pdf": NOISE,
        ".env": "hidden",
    }
    shares = []
    passages = chunk_blocks(extract("a.zip", zipped(members), progress=shares.append).blocks, WordTokenizer(), 256)
    assert [(passage.section, passage.page) for passage in passages] == [
        ("inner.zip > deep/a.txt", None),
        ("inner.zip > deep/b.txt", None),
        ("notes/план.md > Сад", None),
        ("reports/q1.pdf", 1),
        ("reports/q1.pdf", 2),
    ]
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_bad_member_hurts_only_itself_and_is_listed(texts):
    members = {
        "a.pdf": b"%PDF-1.7",
        "b.pdf": encrypted_pdf(),
        "c.mp4": NOISE,
        "d.txt": "",
        "e.txt": "Pears",
        "f": NOISE,
    }
    *read, notes = texts("no name", zipped(members))
    assert read == ["e.txt", "Pears", "Not read"]
    corrupt, *others = notes.split("\n")
    assert corrupt.startswith("a.pdf (corrupt")
    assert others == ["b.pdf (encrypted)", "c.mp4 (unsupported-type)", "d.txt (empty-text)", "f (unsupported-type)"]


@pytest.mark.parametrize(("offset", "value", "cause"), [(8, 1, "encrypted"), (10, 9, "Deflate"), (16, 0, "corrupt")])
def test_a_member_that_cannot_be_unpacked(texts, offset, value, cause):
    *read, note = texts("a.zip", with_first_entry(zipped({"a.txt": "Plums", "b.txt": "Pears"}), offset, value))
    assert read == ["b.txt", "Pears", "Not read"]
    assert note.startswith("a.txt (")
    assert cause in note
    with pytest.raises(TerminalError, match=cause):
        texts("a.zip", with_first_entry(zipped({"a.txt": "Plums"}), offset, value))


NOTHING = {
    "empty.zip": (zipped({}), "empty-text"),
    "films.zip": (zipped({"a.mp4": NOISE}), "unsupported-type"),
    "drawing.vsdx": (zipped({"[Content_Types].xml": "<Types>x</Types>"}), "unsupported-type"),
    "cut.zip": (zipped({"a.txt": "Pears"})[:50], "corrupt"),
}


@pytest.mark.parametrize("name", NOTHING)
def test_an_archive_that_gives_no_text_says_why(extract, name):
    with pytest.raises((SkipError, TerminalError), match=NOTHING[name][1]):
        extract(name, NOTHING[name][0])


def with_raw_name(raw, extra=b""):
    file, stand_in = io.BytesIO(), "@" * len(raw)
    member = zipfile.ZipInfo(stand_in)
    member.extra = extra
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(member, "Pears")
    return file.getvalue().replace(stand_in.encode(), raw)


@pytest.mark.parametrize(
    ("name", "raw"),
    [
        ("Документи/Наказ 5.txt", "Документи\\Наказ 5.txt".encode("cp866")),
        ("Información/cotización.txt", "Información/cotización.txt".encode("cp850")),
        ("Їжа й año.txt", unicodedata.normalize("NFD", "Їжа й año.txt").encode()),
        ("etc/a.txt", b"/../../etc/a.txt"),
    ],
)
def test_names_as_windows_and_macos_write_them(texts, name, raw):
    assert texts("a.zip", with_raw_name(raw)) == [name, "Pears"]


def test_a_name_in_the_unicode_field_wins(texts):
    field = struct.pack("<BI", 1, zlib.crc32(b"____.txt")) + "Звіт.txt".encode()
    assert texts("a.zip", with_raw_name(b"____.txt", struct.pack("<HH", 0x7075, len(field)) + field))[0] == "Звіт.txt"


def test_the_limits_hold_for_all_levels_together(texts, make_pool):
    pool = make_pool(max_unpacked_bytes=10_000, max_archive_files=5)
    six_kilobytes, three_files = zipped({"a.txt": "pear " * 1200}), zipped(dict.fromkeys("abc", "pear"))
    for members, setting in (
        ({"a.txt": "a" * 10_001}, "UNPACKED_BYTES"),
        (dict.fromkeys("abcdef", "a"), "ARCHIVE_FILES"),
    ):
        with pytest.raises(SkipError, match="too-large") as refusal:
            texts("a.zip", zipped(members), pool)
        assert setting in refusal.value.__notes__[0]
    for inner, setting in ((six_kilobytes, "UNPACKED_BYTES"), (three_files, "ARCHIVE_FILES")):
        first, *_, note = texts("a.zip", zipped({"1.zip": inner, "2.zip": inner}), pool)
        assert first == "1.zip"
        assert note.startswith("2.zip (too-large")
        assert setting in note
    # What has no reader is never unpacked.
    assert texts("a.zip", zipped({"a.txt": "Pears", "b.mp4": bytes(20_000)}), pool)[1] == "Pears"


def test_zipped_documents_count_towards_the_archives_limit(texts, make_pool):
    workbook = xlsx_bytes({"Fruit": [["Pears"]]})
    pool = make_pool(max_unpacked_bytes=2 * len(workbook) + sum(map(len, unzipped(workbook).values())))
    *read, note = texts("a.zip", zipped({"1.xlsx": workbook, "2.xlsx": workbook}), pool)
    assert read == ["1.xlsx", "Fruit", "Pears", "Not read"]
    assert note.startswith("2.xlsx (too-large")


def test_nesting_ends_at_five_levels(texts):
    archive = zipped({"a.txt": "level 7"})
    for level in range(6, 0, -1):
        archive = zipped({"a.txt": f"level {level}", "b.zip": archive})
    read = texts("a.zip", archive)
    assert [text for text in read if text.startswith("level")] == [f"level {level}" for level in range(1, 6)]
    assert read[-1] == "b.zip (too-large: it lies inside more than 5 archives or mails)"


def test_a_member_that_kills_the_reader_is_left_out(texts, make_pool, tmp_path, monkeypatch):
    # In place of Tesseract: the worker that starts it dies, as it would of a crash in a native library.
    program = tmp_path / "bin/tesseract"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\nkill -9 $PPID\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    inner = zipped({"b.png": saved(page_image("Plums"), "PNG"), "c.txt": "Pears"})
    *read, note, last_name, last = texts("a.zip", zipped({"a.zip": inner, "d.txt": "Piñas"}), make_pool())
    assert [*read, last_name, last] == ["a.zip", "c.txt", "Pears", "Not read", "d.txt", "Piñas"]
    assert note.startswith("b.png (the reader crashed 3 times")
