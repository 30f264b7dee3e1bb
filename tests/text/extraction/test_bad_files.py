import random

import pytest
from PIL import Image

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from tests.support import files

DOCX = files.docx_bytes(["Pears keep until March."])
XLSX = files.xlsx_bytes({"Stock": [["pears", 1]]})
NOISE = random.Random(0).randbytes(2000)
MANIFEST = "<manifest><file-entry><encryption-data/></file-entry></manifest>"


def cases(table):
    return pytest.mark.parametrize(("name", "content"), table.items(), ids=list(table))


@cases(
    {
        "a.pdf": files.encrypted_pdf(),
        "a.docx": (locked := files.encrypted_office(DOCX)),
        "a.pptx": locked,
        "a.xlsx": locked,
        "unnamed": locked,
        "a.odt": files.zipped({"META-INF/manifest.xml": MANIFEST, "content.xml": NOISE}),
        "a.ods": files.zipped({"META-INF/manifest.xml": MANIFEST, "content.xml": NOISE}),
        "a.eml": "Content-Type: application/pkcs7-mime; smime-type=enveloped-data\n\nAAAA",
    }
)
def test_encrypted(extract, name, content):
    with pytest.raises(TerminalError, match=r"^encrypted$"):
        extract(name, content)


def test_a_pdf_that_only_restricts_editing_is_read(texts):
    assert texts("a.pdf", files.encrypted_pdf("")) == ["The cellar key is under the third barrel."]


@cases(
    {
        "cut.pdf": files.pdf_bytes(["Pears"])[:100],
        "text.pdf": "Pears",
        "cut.docx": DOCX[:2000],
        "cut.xlsx": XLSX[:2000],
        "other.pptx": files.zipped({"a.txt": "Pears"}),
        "cut.png": files.saved(files.page_image("Pears"), "PNG")[:300],
        "cut.json": '{"fruit": "Pears',
        "cut.xml": "<fruit>Pears",
        **{f"noise.{extension}": NOISE for extension in ("pdf", "docx", "xls", "odt", "epub", "rtf", "jpg")},
    }
)
def test_corrupt(extract, name, content):
    with pytest.raises(TerminalError, match=r"^corrupt") as raised:
        extract(name, content)
    assert "Pears" not in str(raised.value)


@cases(
    {
        "zero.pdf": b"",
        "zero": b"",
        "blank.pdf": files.pdf_bytes([""]),
        "blank.docx": files.docx_bytes([" "]),
        "blank.xlsx": files.xlsx_bytes({"Sheet1": []}),
        "blank.png": files.saved(Image.new("L", (50, 50), 255), "PNG"),
        "blank.csv": ",,\n,,\n",
        "blank.html": "<script>run()</script>",
        "blank.json": "[]",
        **{f"spaces.{extension}": "\ufeff \n" for extension in ("txt", "csv", "html", "json", "xml", "eml")},
    }
)
def test_empty(extract, name, content):
    with pytest.raises(SkipError, match=r"^empty-text$"):
        extract(name, content)


@cases({"a.bin": NOISE, "a.txt": NOISE, "a.jar": files.zipped({"META-INF/MANIFEST.MF": "x"}), "a.mp4": NOISE})
def test_unsupported(extract, name, content):
    with pytest.raises(SkipError, match=r"^unsupported-type$"):
        extract(name, content)


def test_too_large_names_the_setting_before_any_work(extract, make_pool):
    pool = make_pool(max_pages=2, max_unpacked_bytes=2_000_000)
    dot = Image.new("1", (9, 9))
    for name, content, setting in [
        ("a.docx", files.hugely_compressed_docx(3_000_000), "RAG_MAX_UNPACKED_BYTES"),
        ("a.png", files.saved(Image.new("1", (1000, 1000)), "PNG"), "RAG_MAX_UNPACKED_BYTES"),
        ("a.pdf", files.pdf_bytes(["a", "b", "c"]), "RAG_MAX_PAGES"),
        ("a.tiff", files.saved(dot, "TIFF", save_all=True, append_images=[dot, dot]), "RAG_MAX_PAGES"),
    ]:
        with pytest.raises(SkipError, match=r"^too-large") as raised:
            extract(name, content, pool, progress=pytest.fail)
        assert str(raised.value) == "too-large"
        assert setting in raised.value.__notes__[0]
    assert extract("a.pdf", files.pdf_bytes(["a", "b"]), pool).pages == 2
