import datetime
import io
import subprocess
import sys

import docx
import openpyxl
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.text import Block
from tests.support.files import docx_bytes, saved, unzipped, xlsx_bytes, zipped

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def word_file(body, **other_parts):
    parts = unzipped(docx_bytes(["@"]))
    parts["word/document.xml"] = parts["word/document.xml"].decode().replace("<w:p><w:r><w:t>@</w:t></w:r></w:p>", body)
    return zipped(
        parts | {f"word/{name}.xml": f"<w:{name} {WORD}>{xml}</w:{name}>" for name, xml in other_parts.items()}
    )


def test_docx_structure(extract):
    document = docx.Document()
    document.core_properties.title = "A template's title"
    document.add_heading("Storage", 2)
    document.add_paragraph("Short Line")
    table = document.add_table(3, 2)
    for (row, column), text in {(0, 0): "Fruit", (0, 1): "Shelf", (1, 0): "Pear", (1, 1): "1", (2, 1): "2"}.items():
        table.cell(row, column).text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    extraction = extract("a.docx", saved(document))
    assert extraction.title is None
    assert extraction.blocks == (
        Block("Storage", "heading", 2),
        Block("Short Line"),
        Block("Fruit | Shelf\nPear | 1\nPear | 2", "table"),
    )


def test_docx_tracked_changes_controls_text_boxes_and_notes(texts):
    box = f"<w:pict><w:txbxContent><w:p>{run('In a box.')}</w:p></w:txbxContent></w:pict>"
    body = (
        f"<w:p>{run('Pay ')}<w:del><w:r><w:delText>ten</w:delText></w:r></w:del><w:ins>{run('twelve')}</w:ins>"
        '<w:r><w:footnoteReference w:id="2"/></w:r><w:r><w:endnoteReference w:id="2"/></w:r></w:p>'
        f"<w:sdt><w:sdtPr/><w:sdtContent><w:p>{run('In a control.')}<w:r><mc:AlternateContent>"
        f"<mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent></w:r></w:p>"
        "</w:sdtContent></w:sdt>"
        f"<w:p>{run('One sen')}<w:r><w:lastRenderedPageBreak/></w:r>{run('tence.')}</w:p>"
    )
    content = word_file(
        body,
        footnotes=f'<w:footnote w:id="2"><w:p><w:ins>{run("By June.")}</w:ins></w:p></w:footnote>',
        endnotes=f'<w:endnote w:id="2"><w:p>{run("In euros.")}</w:p></w:endnote>',
    )
    assert texts("a.docx", content) == [
        "Pay twelve",
        "By June.",
        "In euros.",
        "In a control.",
        "In a box.",
        "One sentence.",
    ]


def test_docx_templates_and_strict_files(texts):
    parts = unzipped(docx_bytes(["Pears."]))
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(b"document.main", b"template.main")
    for area in (b"wordprocessingml", b"officeDocument"):
        ordinary, strict = (
            b"http://schemas.openxmlformats.org/%b/2006/" % area,
            b"http://purl.oclc.org/ooxml/%b/" % area,
        )
        parts = {name: data.replace(ordinary, strict) for name, data in parts.items()}
    assert texts("a.dotx", zipped(parts)) == ["Pears."]


def test_pptx_slides_charts_and_notes(extract, make_pool):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6])
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text = "Harvest"
    slide.shapes.add_textbox(-100, 100, 9000, 9000).text = "Over The Edge"
    slide.notes_slide.notes_text_frame.text = "Mention the frost."
    data = CategoryChartData()
    data.categories = ["Pears", "Plums"]
    data.add_series("Tonnes", [3, 5])
    slide.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, 0, 0, 9000, 9000, data)
    extraction = extract("a.pptx", saved(deck))
    assert extraction.pages == 2
    assert extraction.blocks == (
        Block("Harvest", "heading", 1, 2),
        Block("Over The Edge", page=2),
        Block("| Tonnes\nPears | 3\nPlums | 5", "table", page=2),
        Block("Mention the frost.", page=2),
    )
    with pytest.raises(SkipError, match="too-large"):
        extract("a.pptx", saved(deck), make_pool(max_pages=1))


def test_unstructured_neither_connects_nor_loads_a_language_model(tmp_path):
    """Guards the stand-in for its tokenizer, and its telemetry switches, against a change of version."""
    (tmp_path / "a").write_bytes(docx_bytes(["The pears are picked in September. They keep until March."]))
    script = """
import pathlib, sys
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.registry import StockReader
attempts = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen"):
        attempts.append(event)
        raise OSError
sys.addaudithook(refuse)
blocks = StockReader("docx")(pathlib.Path("a"), Job(9, 10**9, 10**9, (), print)).blocks
import threading
for thread in set(threading.enumerate()) - {threading.current_thread()}:
    thread.join(2)
print(len(blocks), attempts, [name for name in ("unstructured", "spacy", "torch") if name in sys.modules])
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env={}, text=True)
    assert output.strip() == "1 [] ['unstructured']"


def test_xlsx_values_titles_and_hidden_sheets(extract):
    rows = [["Autumn stock"], [], [None, "Fruit", "Picked", "Kg", "Sold"]]
    rows += [[None, "Pear", datetime.date(2026, 9, 3), 0.1 + 0.2, True], [], [None, None, None, 380671234567, "0042"]]
    workbook = openpyxl.load_workbook(io.BytesIO(xlsx_bytes({"Stock": rows, "Lookup": [["x"]], "Empty": []})))
    workbook["Lookup"].sheet_state = "hidden"
    workbook["Stock"].merge_cells("B4:B6")
    assert extract("a.xlsx", saved(workbook)).blocks == (
        Block("Stock", "heading", 1),
        Block("Autumn stock"),
        Block("Fruit | Picked | Kg | Sold\nPear | 2026-09-03 | 0.3 | TRUE\nPear |  | 380671234567 | 0042", "table"),
    )


def opendocument(kind, body):
    names = {"office": "office", "text": "text", "table": "table", "draw": "drawing", "presentation": "presentation"}
    spaces = " ".join(f'xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for key, name in names.items())
    content = f"<office:document-content {spaces}><office:body><office:{kind}>{body}</office:{kind}></office:body>"
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"{content}</office:document-content>",
        }
    )


ODF_CELL = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
ODF_ROWS = "".join(
    f"<table:table-row>{ODF_CELL.format(a)}{ODF_CELL.format(b)}</table:table-row>" for a, b in ("ab", "cd")
)
ODF_TABLE = f'<table:table table:name="Stock">{ODF_ROWS}</table:table>'


def test_odt(extract):
    body = (
        "<text:tracked-changes><text:p>Deleted.</text:p></text:tracked-changes>"
        '<text:h text:outline-level="2">Storage</text:h>'
        "<text:list><text:list-item><text:p>Keep<text:s/><text:span>co</text:span>ol<text:note>"
        "<text:note-citation>1</text:note-citation><text:note-body><text:p>At 4 °C.</text:p></text:note-body>"
        f"</text:note>.</text:p></text:list-item></text:list>{ODF_TABLE}"
    )
    assert extract("a", opendocument("text", body)).blocks == (
        Block("Storage", "heading", 2),
        Block("Keep cool."),
        Block("At 4 °C."),
        Block("a | b\nc | d", "table"),
    )


def test_ods_and_odp(extract, texts):
    assert texts("a", opendocument("spreadsheet", ODF_TABLE)) == ["Stock", "a | b\nc | d"]
    title = '<draw:frame presentation:class="title"><text:p>Harvest</text:p></draw:frame>'
    slides = f"<draw:page/><draw:page>{title}</draw:page>"
    assert extract("a", opendocument("presentation", slides)).blocks == (Block("Harvest", "heading", 1, 2),)


def book(encrypted_file):
    items = '<item id="a" href="a%20b.xhtml"/><item id="z" href="../z.xhtml"/>'
    spine = '<itemref idref="z"/><itemref idref="a"/>'
    return zipped(
        {
            "META-INF/container.xml": '<container><rootfile full-path="book/main.opf"/></container>',
            "META-INF/encryption.xml": f'<encryption><CipherReference URI="{encrypted_file}"/></encryption>',
            "book/main.opf": f"<package><title>Orchards</title>{items}{spine}</package>",
            "book/a b.xhtml": "<html><head><title/></head><body><p>Друга.</p></body></html>",
            "z.xhtml": '<?xml version="1.0" encoding="utf-8"?><html><body><h1>First</h1></body></html>',
        }
    )


def test_epub_follows_its_spine_and_is_encrypted_only_if_a_chapter_is(extract):
    extraction = extract("a.epub", book("font.otf"))
    assert (extraction.title, extraction.blocks) == ("Orchards", (Block("First", "heading", 1), Block("Друга.")))
    with pytest.raises(TerminalError, match=r"^encrypted$"):
        extract("a.epub", book("book/a%20b.xhtml"))


def test_rtf(extract):
    source = (
        r"{\rtf1\ansi\ansicpg1251{\fonttbl{\f0\fcharset204 Arial;}}\f0{\pard\outlinelevel1 \'d1\'e0\'e4\par}"
        r'Pay {\deleted ten}{\field{\*\fldinst{HYPERLINK "https://example.org"}}{\fldrslt{twelve}}}'
        r"{\footnote by June} \u-10180?\u-8368?\par"
        r"\trowd\intbl Fruit\cell Note\cell\row\trowd\intbl Pear\cell one\par two\cell\row\pard End\par}"
    )
    assert extract("a.rtf", source).blocks == (
        Block("Сад", "heading", 2),
        Block("Pay twelve 🍐"),
        Block("by June"),
        Block("Fruit | Note\nPear | one two", "table"),
        Block("End"),
    )
