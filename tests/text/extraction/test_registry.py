import functools
import gzip
import subprocess
import sys

import pytest
from PIL import Image

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.text.extraction import formats
from rag_ingest_dagster.text.extraction.registry import Extractor, default_extractor
from tests.support.files import docx_bytes, pdf_bytes, saved, xlsx_bytes, zipped


@pytest.mark.parametrize(
    ("name", "declared", "expected"),
    [
        ("a.PDF", None, formats.PDF),
        ("a.pdf", "binary/octet-stream", formats.PDF),
        ("a", " Application/X-PDF; version=1.7", formats.PDF),
        ("a.docx", "application/zip", formats.DOCX),
        ("a.csv", "application/vnd.ms-excel", formats.CSV),
        ("a.md", "text/plain; charset=utf-8", formats.MARKDOWN),
        ("report v1.2", "text/html", formats.HTML),
        ("a", "application/ld+json", formats.JSON),
        ("a.ipynb", "application/json", formats.NOTEBOOK),
        ("a.srt", "text/plain", formats.SRT),
        ("a", "application/x-zip-compressed", formats.ZIP),
        ("a.py", None, formats.TEXT),
        ("a.yaml", "application/x-yaml", formats.TEXT),
        ("a.mp4", None, "video/mp4"),
        ("a", "", formats.UNKNOWN),
        ("a.bin", "nonsense", formats.UNKNOWN),
    ],
)
def test_type_by_label(name, declared, expected):
    assert Extractor().content_type(name, declared) == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a", pdf_bytes(["x"]), formats.PDF),
        ("a.txt", pdf_bytes(["x"]), formats.PDF),
        ("a.doc", docx_bytes(["x"]), formats.DOCX),
        ("a.csv", xlsx_bytes({"s": [[1]]}), formats.XLSX),
        ("a.jpg", saved(Image.new("L", (9, 9)), "PNG"), "image/png"),
        ("a.doc", b"{\\rtf1 x}", formats.RTF),
        ("a.xls", b"<html><table>", formats.HTML),
        ("a.xls", b"a\tb\n1\t2", formats.CSV),
        ("README", "Привіт, світе".encode("utf-16-le"), formats.TEXT),
        ("a", b"BMW and MZ are makes", formats.TEXT),
        ("a", b"From: a@example.org\nMIME-Version: 1.0\n\nHi", formats.EML),
        ("a.pdf", b"not a PDF", formats.PDF),
        ("a.txt", gzip.compress(b"x", mtime=0), "application/gzip"),
        ("a.txt", bytes(range(256)), formats.UNKNOWN),
        ("a", zipped({"x.txt": "x"}), "application/zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_type_by_bytes(tmp_path, name, content, expected):
    (tmp_path / "file").write_bytes(content)
    assert Extractor().content_type(name, None, tmp_path / "file") == expected


def test_a_registered_type_is_not_overruled_by_its_bytes_or_a_vague_label(tmp_path):
    extractor = Extractor()
    extractor.register("Application/X-Mindmap", bytes.decode, extensions=[".MIND"])
    (tmp_path / "file").write_bytes(zipped({"x": "x"}))
    assert extractor.content_type("plan.mind", "application/zip", tmp_path / "file") == "application/x-mindmap"
    assert extractor.supports("application/x-mindmap; v=2")
    assert not default_extractor().supports("application/x-mindmap")


def test_a_bad_registration_is_refused():
    with pytest.raises(SetupError, match="content type"):
        Extractor().register(".srt", bytes.decode)


def test_ocr_languages_change_only_the_versions_that_use_ocr(make_settings):
    one, other, extractor = make_settings(), make_settings(ocr_languages="eng"), Extractor()
    changed = {name for name in formats.FORMATS if extractor.version(name, one) != extractor.version(name, other)}
    assert changed == {
        formats.PDF,
        formats.EML,
        formats.MSG,
        formats.ZIP,
        *(name for name in formats.FORMATS if name.startswith("image/")),
    }


def test_a_functions_version_follows_its_code_helpers_and_constants(settings):
    def version(source, wrap=lambda function: function):
        scope = {"__name__": "plugin"}
        exec(source, scope)
        extractor = Extractor()
        extractor.register("text/x-own", wrap(scope["read"]))
        return extractor.version("text/x-own", settings)

    source = "CODEC = 'utf-8'\ndef tidy(text): return text.strip()\ndef read(data): return tidy(data.decode(CODEC))"
    assert version(source) == version("\n# moved down\n" + source)
    edits = [
        source,
        *(source.replace(*pair) for pair in [("utf-8", "ascii"), ("strip", "lower"), ("data.d", "data[1:].d")]),
    ]
    assert len({version(edit) for edit in edits}) == 4
    assert len({version(edit, functools.partial) for edit in edits}) == 4


def test_text_is_read_without_loading_any_other_reader(tmp_path):
    (tmp_path / "a.txt").write_text("Pears.")
    script = """
import sys, pathlib
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.text.extraction import isolation, registry
pool = isolation.ExtractionPool(registry.default_extractor(), load_settings())
print(pool.extract(pathlib.Path("a.txt"), "text/plain", print).blocks[0].text)
print([name for name in ("unstructured", "pypdfium2", "PIL", "lxml") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split() == ["Pears.", "[]"]
