"""What lies beside a document's running text is read too: notes, comments, text boxes and charts."""

import datetime
import io
import struct

import openpyxl
import pptx
import pytest
import xlsxwriter
import xlwt
from lxml import etree
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI
from xlwt.CompoundDoc import XlsDoc

from rag_ingest_dagster.domain.errors import TerminalError
from tests.support.files import saved, unzipped, zipped
from tests.text.extraction.test_office import ODF_CELL, opendocument, run, word_file

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
DRAWING = "http://schemas.openxmlformats.org/drawingml/2006"
POWER = f'<p xmlns="{DRAWING}/main"><r><t>10</t></r><r><rPr baseline="30000"/><t>3</t></r><br/><r><t>5</t></r></p>'


def relate(parts, listing, target):
    relation = f'<Relationship Id="added" Type="{RELATIONS}/added" Target="{target}"/></Relationships>'
    parts[listing] = parts[listing].replace(b"</Relationships>", relation.encode())


def test_xlsx_notes_threads_and_text_boxes_follow_their_sheet(texts):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        stock, plan, hidden = map(book.add_worksheet, ("Stock", "Plan", "Hidden"))
        stock.write_row(0, 0, ["Pears", 4])
        stock.write_comment("A1", "Count again")
        stock.write_comment("B1", "[Threaded comment] Your version of Excel…")
        plan.insert_textbox("B2", "Prune in March")
        hidden.write_comment("A1", "Unseen")
        hidden.hide()
    parts = unzipped(file.getvalue())
    thread = '<threadedComment ref="B1"><text>Only four?</text></threadedComment>'
    parts["xl/threadedComments/1.xml"] = f"<ThreadedComments>{thread}</ThreadedComments>"
    relate(parts, "xl/worksheets/_rels/sheet1.xml.rels", "../threadedComments/1.xml")
    assert texts("a.xlsx", zipped(parts)) == [
        "Stock",
        "Pears | 4",
        "Count again",
        "Only four?",
        "Plan",
        "Prune in March",
    ]


def xls_with(records, at):
    """xlwt writes neither notes nor passwords, so their records are put in at a byte of its stream."""
    book = xlwt.Workbook()
    book.add_sheet("Stock").write(0, 0, "Pears")
    stream, file = book.get_biff_data(), io.BytesIO()
    added = b"".join(struct.pack("<HH", kind, len(data)) + data for kind, data in records)
    XlsDoc().save(file, stream[:at] + added + stream[at:])
    return file.getvalue()


def test_xls_notes(texts):
    shape = 0x5D, struct.pack("<5H12x4x", 0x15, 18, 0x19, 1, 0)
    text = (0x1B6, struct.pack("<10xHH4x", 11, 16)), (0x3C, b"\0Count again"), (0x3C, struct.pack("<8xH6x", 11))
    note = 0x1C, struct.pack("<5H", 0, 0, 0, 1, 1) + b"\0A\0"
    assert texts("a.xls", xls_with([shape, *text, note], -4)) == ["Stock", "Pears", "Count again"]


def test_an_xls_file_with_the_oldest_kind_of_password_is_encrypted(extract):
    with pytest.raises(TerminalError, match=r"^encrypted$"):
        extract("a.xls", xls_with([(0x2F, bytes(6))], 20))


def test_ods_comments_and_text_boxes(texts):
    box = "<draw:frame><draw:text-box><text:p>Prune in March</text:p></draw:text-box></draw:frame>"
    note = "<office:annotation><text:p>Count again</text:p></office:annotation>"
    cell = ODF_CELL.format("Pears").replace("<text:p>", f"{note}<text:p>")
    sheet = f"<table:shapes>{box}</table:shapes><table:table-row>{cell}</table:table-row>"
    content = opendocument("spreadsheet", f'<table:table table:name="Stock">{sheet}</table:table>')
    assert texts("a.ods", content) == ["Stock", "Pears", "Prune in March", "Count again"]


def test_a_duration_of_over_a_day_is_in_hours(texts):
    book = openpyxl.Workbook()
    book.active.append([datetime.timedelta(hours=36, minutes=5)])
    cell = '<table:table-cell office:value-type="time" office:time-value="PT36H05M00S"><text:p>36:05</text:p>'
    sheet = (
        f'<table:table table:name="Sheet"><table:table-row>{cell}</table:table-cell></table:table-row></table:table>'
    )
    assert texts("a.xlsx", saved(book)) == texts("a.ods", opendocument("spreadsheet", sheet)) == ["Sheet", "36:05:00"]


def test_a_slides_comments_are_read_and_its_pen_strokes_do_no_harm(texts):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Tanks"
    etree.SubElement(slide.shapes._spTree, f"{{{slide.element.nsmap['p']}}}contentPart")
    for name, comment in {"older": "<text>Too small</text>", "newer": POWER}.items():
        content = f"<cmLst><cm>{comment}</cm></cmLst>".encode()
        part = Part(PackURI(f"/ppt/comments/{name}.xml"), "application/xml", deck.part.package, content)
        slide.part.relate_to(part, f"{RELATIONS}/comments")
    assert texts("a.pptx", saved(deck)) == ["Tanks", "Too small", "10³\n5"]


def test_a_word_files_chart_and_diagram_follow_their_paragraph(texts):
    points = '<cat><pt idx="0"><v>Pears</v></pt></cat><val><pt idx="0" formatCode="0%"><v>0.25</v></pt></val>'
    drawings = {
        "chart r:id": (f"<chartSpace><ser><tx><v>Share</v></tx>{points}</ser></chartSpace>", "| Share\nPears | 25%"),
        "relIds r:dm": (f"<dataModel>{POWER}</dataModel>", "10³\n5"),
    }
    for reference, (part, expected) in drawings.items():
        drawing = f'<w:r><w:drawing><{reference}="added" xmlns:r="{RELATIONS}"/></w:drawing></w:r>'
        parts = unzipped(word_file(f"<w:p>{run('Before')}{drawing}</w:p><w:p>{run('After')}</w:p>"))
        relate(parts, "word/_rels/document.xml.rels", "drawn.xml")
        assert texts("a.docx", zipped(parts | {"word/drawn.xml": part})) == ["Before", expected, "After"]


def test_rtf_notes_comments_and_text_boxes_leave_their_sentence_whole(texts):
    box = r"{\shp{\*\shpinst{\sp{\sn shapeType}{\sv 202}}{\shptxt Gate \{2\}\par}}{\shprslt Gate again}}"
    source = (
        r"{\rtf1\ansi We sold 500{\footnote 17 {\b were} bad.} crates{\*\atnid A}{\*\annotation Sure?} in"
        + box
        + " May."
        r"\par\intbl Pears{\footnote Ripe} left\cell 4\cell\row\pard{\i0\*\cs7 Styled}\par}"
    )
    assert texts("a.rtf", source) == [
        "We sold 500 crates in May.",
        "17 were bad.",
        "Sure?",
        "Gate {2}",
        "Pears left Ripe | 4",
        "Styled",
    ]
