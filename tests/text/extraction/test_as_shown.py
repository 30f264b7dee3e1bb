"""A file reads as its reader saw it: without struck or hidden text, and with what was chosen in its forms."""

import io
import json
import lzma
from pathlib import Path

import docx
import pptx
import pypdf
import pytest
import xlsxwriter
import xlwt

from tests.support.files import placed_pdf, saved, unzipped, zipped
from tests.text.extraction.test_office import ODF_CELL, book, opendocument, run, word_file

ODF = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("style", "text", "presentation")
)


def styled(text, properties):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraphs(*contents):
    return "".join(f"<w:p>{content}</w:p>" for content in contents)


def test_word_struck_and_hidden_runs(texts):
    body = paragraphs(
        run("Pay ") + styled("300", "<w:strike/>") + run("450"),
        run("On ") + styled("Monday", "<w:dstrike/>") + run(" Friday ") + styled("noon", "<w:strike/>") + run("."),
        run("Offer") + styled(" go lower ", "<w:vanish/>") + styled("900", '<w:strike w:val="0"/>'),
        '<w:r><w:rPr><w:vanish/></w:rPr><w:footnoteReference w:id="2"/></w:r>',
    )
    row = "<w:tr>{}<w:tc><w:p>{}</w:p></w:tc></w:tr>".format
    rows = row("", run("Pears")), row("<w:trPr><w:hidden/></w:trPr>", run("Plums")), row("", styled("7", "<w:strike/>"))
    body += f"<w:tbl><w:tblGrid><w:gridCol/></w:tblGrid>{''.join(rows)}</w:tbl>"
    note = f'<w:footnote w:id="2">{paragraphs(run("Secret"))}</w:footnote>'
    assert texts("a.docx", word_file(body, footnotes=note)) == ["Pay 450", "On Friday.", "Offer 900", "Pears"]


def test_word_styles_that_strike_or_hide(texts):
    document, kinds = docx.Document(), docx.enum.style.WD_STYLE_TYPE
    document.styles.add_style("Old", kinds.CHARACTER).font.strike = True
    child = document.styles.add_style("Remark", kinds.PARAGRAPH)
    child.base_style = document.styles.add_style("Internal", kinds.PARAGRAPH)
    child.base_style.font.hidden = True
    document.add_paragraph("Pay 450").add_run("300", "Old")
    document.add_paragraph("Go lower", "Remark").add_run("Shown after all").font.hidden = False
    assert texts("a.docx", saved(document)) == ["Pay 450", "Shown after all"]


def test_word_forms(texts):
    def field(data):
        begin = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'
        return begin + '<w:r><w:fldChar w:fldCharType="end"/></w:r>'

    def control(properties, content):
        return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"

    def box(inside):
        return field(f"<w:checkBox>{inside}</w:checkBox>")

    entries = '<w:listEntry w:val="Chilled"/><w:listEntry w:val="Frozen"/>'
    symbol = '<w:r><w:sym w:font="Wingdings" w:char="{}"/></w:r>'.format
    ticked = '<checkbox xmlns="urn:x" xmlns:x="urn:x"><checked x:val="1"/></checkbox>'
    body = paragraphs(
        run("Class: ") + field(f'<w:ddList><w:result w:val="1"/>{entries}</w:ddList>'),
        run("Class: ") + field(f"<w:ddList>{entries}</w:ddList>"),
        box('<w:default w:val="1"/><w:checked w:val="0"/>') + run(" passed ") + box("<w:checked/>") + run(" rejected"),
        run("Size: ") + control("<w:showingPlcHdr/>", run("Choose an item.")),
        control(ticked, run("þ")) + run(" signed"),
        symbol("F0A8") + run(" yes ") + symbol("F0FE") + run(" no"),
    )
    expected = ["Class: Frozen", "Class: Chilled", "☐ passed ☒ rejected", "Size:", "☒ signed", "☐ yes ☒ no"]
    assert texts("a.docx", word_file(body)) == expected


@pytest.mark.parametrize("instruction", [b"\x37\x08\x01", b"\x3c\x08\x01"], ids=["struck", "hidden"])
def test_old_word(texts, instruction):
    sample = lzma.decompress((Path(__file__).parent / "samples/orchard.doc.xz").read_bytes())
    raised = b"\x48\x2a\x01"
    shown, changed = (" ".join(texts("a.doc", each)) for each in (sample, sample.replace(raised, instruction)))
    assert "10³" in shown
    assert shown.replace("10³", "10") == changed


def test_html(texts):
    lines = {
        "Pay <s>300</s>450, on <strike>Monday</strike> Friday<del> at noon</del>.": "Pay 450, on Friday.",
        'A <span style="color:red;text-decoration: underline line-through">1</span>2': "A 2",
        'B <span class="c1 old">1</span>2<span class="aside">3</span><i style="visibility:hidden">4</i>': "B 2",
        '<span class="tab open">Open</span> <span class="wide">and wide</span>': "Open and wide",
        "Class: <select><option>Chilled<option selected>Frozen</select>": "Class: Frozen",
        '<input type="checkbox">passed <label><input type="radio" checked> rejected</label>': "☐ passed ☒ rejected",
        'By <input value="Ada"><input type="password" value="x"><input type="hidden" value="y">': "By Ada",
    }
    page = "<style>.old{text-decoration:line-through} span.aside, .tab{display:none} .open{display:block}"
    page += "@media print { p{margin:0} .wide{display:none} }</style><input type=checkbox>"
    assert texts("a.html", page + "".join(f"<p>{line}</p>" for line in lines)) == list(lines.values())


@pytest.mark.parametrize(("script", "last"), [("", "E"), ("<script>reveal()</script>", "E later")])
def test_html_that_is_styled_by_id_or_by_place(texts, script, last):
    lines = {
        '<b class="price">A <i><u class="was">300</u></i>450</b> <u class="was">kept</u>': "A 450 kept",
        '<span class="done">B <b>1</b>2 <i><b>3</b></i></span>': "B 2 3",
        'C <b id="old">1</b>2 <b class="x y">3</b><b class="x">4</b>': "C 2 4",
        '<span class="tip">D <em>pointed at</em></span>': "D pointed at",
        'E <b id="late">later</b>': last,
    }
    page = "<style>.price .was, span.done > b, #old, .x.y {text-decoration:line-through} #late, .tip em {display:none}"
    page += f".tip:hover em {{display:inline}} b {{display:inline}}</style>{script}"
    page += '<style media="print">.price, #late {display:none}</style>'
    assert texts("a.html", page + "".join(f"<p>{line}</p>" for line in lines)) == list(lines.values())


def test_mail_books_and_xml(texts):
    mail = "Subject: Price\nContent-Type: text/html\n\n<p>Pay <s>300</s>450</p>"
    assert texts("a.eml", mail)[1:] == ["Pay 450"]
    parts = unzipped(book("font.otf"))
    parts |= {"z.xhtml": '<p>Pay <b class="old">300</b>450</p>', "a.css": ".old { text-decoration: line-through }"}
    assert texts("a.epub", zipped(parts))[0] == "Pay 450"
    content = "<a><p>Pay <strikethrough>300</strikethrough>450</p><option><strike>42</strike></option></a>"
    assert texts("a.xml", content) == ["Pay 450", "strike: 42"]


def test_markdown_and_notebooks_but_not_plain_text(texts):
    source = "# ~~Old~~ Price\n\nPay ~~300~~450 <del>net</del> today, `~~a~~`, ~~ b ~~\n\n<!-- Go\n\nlower -->\n"
    source += "```\n~~c~~\n```\n"
    expected = ["# Price", "Pay 450 today, `~~a~~`, ~~ b ~~", "```\n~~c~~\n```"]
    assert [text.strip() for text in texts("a.md", source)] == expected
    notebook = json.dumps({"cells": [{"cell_type": "markdown", "source": source}], "nbformat": 4})
    assert [text.strip() for text in texts("a.ipynb", notebook)] == expected
    assert "".join(texts("a.txt", source)) == source.strip()


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("Use ~~Java~~ .NET", "Use .NET"),
        ("Add 1 ~~l~~ ,5 kg", "Add 1 ,5 kg"),
        ("Use Go ~~too~~. Now ~~then~~, (or ~~not~~) ~~go~~", "Use Go. Now, (or)"),
    ],
)
def test_struck_words_leave_a_space_before_a_word_but_not_before_punctuation(texts, source, shown):
    assert texts("a.md", source) == [shown]


def test_rtf(texts):
    entries = r"{\*\ffl Chilled}{\*\ffl Congel\'e9}"
    field = r"{\field{\*\fldinst{FORMTEXT }{{\*\formfield{%s}}}}{\fldrslt}}"
    source = (
        r"{\rtf1\ansi{\stylesheet{\s1\v Hid;}}Pay {\strike 300}450 \striked1 net\striked0  today\par "
        r"\v Go\par lower\par\plain Offer\par "
        r"\intbl A\cell {\strike B\cell}C\cell\row\pard "
        + ("Class: " + field % (r"\fftype2\ffres1" + entries) + r"\par ")
        + (field % r"\fftype1\ffres25\ffdefres0" + " passed " + field % r"\fftype1\ffres1" + r" rejected\par}")
    )
    assert texts("a.rtf", source) == ["Pay 450 today", "Offer", "A | C", "Class: Congelé", "☐ passed ☒ rejected"]


def with_styles(package, **styles):
    """Each is its family, and its properties."""
    xml = "".join(
        f'<style:style style:name="{name}" style:family="{family}"><style:text-properties {properties}/></style:style>'
        for name, (family, properties) in styles.items()
    )
    return zipped(unzipped(package) | {"styles.xml": f"<styles {ODF}>{xml}</styles>"})


STRUCK, UNSTRUCK = 'style:text-line-through-style="solid"', 'style:text-line-through-style="none"'


def test_opendocument_text(texts):
    form = 'xmlns:form="urn:oasis:names:tc:opendocument:xmlns:form:1.0"'
    body = f"""<office:forms {form}><form:checkbox form:id="c1" form:label="signed" form:current-state="checked"/>
    <form:listbox form:id="c2"><form:option form:label="Chilled"/>
    <form:option form:label="Frozen" form:current-selected="true"/></form:listbox></office:forms>
    <text:p>Pay <text:span text:style-name="S">300</text:span>450<text:span text:style-name="H">0</text:span></text:p>
    <text:p text:style-name="P">Monday <text:span text:style-name="N">Friday</text:span> noon</text:p>
    <text:section text:display="none"><text:p>Go lower</text:p></text:section>
    <text:p><text:hidden-paragraph text:is-hidden="true"/>Go lower</text:p>
    <text:p><draw:control draw:control="c1"/> as <draw:control draw:control="c2"/></text:p>
    <text:p xmlns:x="urn:x"><x:fieldmark><x:param x:name="Checkbox_Checked" x:value="false"/></x:fieldmark> paid by
 <x:content-control>Ada</x:content-control></text:p>"""
    styles = {"S": ("text", STRUCK), "H": ("text", 'text:display="none"'), "N": ("text", UNSTRUCK)}
    file = with_styles(opendocument("text", body), P=("paragraph", STRUCK), **styles)
    assert texts("a.odt", file) == ["Pay 450", "Friday", "☒ signed as Frozen", "☐ paid by  Ada"]


def test_slides(extract):
    deck = pptx.Presentation()
    for price in ("700", "450"):
        slide = deck.slides.add_slide(deck.slide_layouts[6])
        shown, unseen = (slide.shapes.add_textbox(0, 0, 9000, 9000) for _ in range(2))
        unseen.text = "Go lower"
        unseen.element.nvSpPr.cNvPr.set("hidden", "1")
        for text, strike in (("Pay ", "noStrike"), ("300", "sngStrike"), (price, "noStrike")):
            piece = shown.text_frame.paragraphs[0].add_run()
            piece.text = text
            piece.font._element.set("strike", strike)
    deck.slides[0].element.set("show", "0")
    deck.slides[0].notes_slide.notes_text_frame.text = "Only if pressed"
    page = '<draw:page draw:style-name="{}"><text:p>Pay {}</text:p></draw:page>'.format
    pages = opendocument("presentation", page("D", "700") + page("", '<text:span text:style-name="S">3</text:span>450'))
    pages = with_styles(pages, D=("drawing-page", 'presentation:visibility="hidden"'), S=("text", STRUCK))
    for name, file in (("a.pptx", saved(deck)), ("a.odp", pages)):
        assert [(block.text, block.page) for block in extract(name, file).blocks] == [("Pay 450", 2)]


SHEET = "Fruit | Price\nPears | 450\nPlums |\nFigs | 9"


def test_xlsx(texts):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet, struck = workbook.add_worksheet(), workbook.add_format({"font_strikeout": True})
        filtered = workbook.add_worksheet()
        for number, row in enumerate(
            [("Fruit", "Price", "Cost"), ("Pears", 0, 1), ("Plums",), ("Limes",), ("Figs", 9)]
        ):
            sheet.write_row(number, 0, row)
            filtered.write(number, 0, row[0])
        sheet.write_rich_string("B2", struck, "300", "450")
        sheet.write("B3", 300, struck)
        sheet.write_comment("C2", "Our margin")
        sheet.write_comment("A4", "Not for sale")
        sheet.write_comment("B3", "Sold out")
        sheet.set_column("C:C", options={"hidden": True})
        sheet.set_row(3, options={"hidden": True})
        sheet.set_row(4, options={"hidden": True, "level": 1})
        filtered.autofilter("A1:A5")
        filtered.filter_column(0, "x != Pears")
        filtered.set_row(1, options={"hidden": True})
    whole = "Fruit\nPears\nPlums\nLimes\nFigs"
    assert texts("a.xlsx", file.getvalue()) == ["Sheet1", SHEET, "Sold out", "Sheet2", whole]


def test_xlsx_without_shared_strings(texts):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "Plums", workbook.add_format({"font_strikeout": True}))
        sheet.write("B1", "Pears")
    assert "xl/sharedStrings.xml" not in unzipped(file.getvalue())
    assert texts("a.xlsx", file.getvalue())[1:] == ["Pears"]


def test_xls(texts):
    workbook = xlwt.Workbook()
    sheet, struck = workbook.add_sheet("Stock"), xlwt.easyxf("font: struck_out on")
    for number, row in enumerate([("Fruit", "Price", "Cost"), ("Pears",), ("Plums",), ("Limes",), ("Figs", 9)]):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    sheet.write_rich_text(1, 1, [("300", struck.font), ("450", xlwt.Font())])
    sheet.write(2, 1, 300, struck)
    sheet.col(2).hidden = sheet.row(3).hidden = True
    assert texts("a.xls", saved(workbook)) == ["Stock", SHEET]


def test_ods(texts):
    def row(*cells, how=""):
        cell = ODF_CELL.replace(">", ' table:style-name="{}">', 1)
        written = "".join(cell.format("C" if each == "300" else "", each) for each in cells)
        return f"<table:table-row {how}>{written}</table:table-row>"

    note = "<office:annotation><text:p>Not for sale</text:p></office:annotation>"
    table = '<table:table-column table:number-columns-repeated="2"/><table:table-column table:visibility="collapse"/>'
    table += row("Fruit", "Price", "Cost") + row("Pears", '<text:span text:style-name="S">3</text:span>450')
    table += row("Plums", "300") + row(f"Limes</text:p>{note}<text:p>", how='table:visibility="collapse"')
    table += row("Figs", "9", how='table:visibility="filter"')
    file = opendocument("spreadsheet", f'<table:table table:name="Stock">{table}</table:table>')
    assert texts("a.ods", with_styles(file, S=("text", STRUCK), C=("table-cell", STRUCK))) == ["Stock", SHEET]


def test_pdf_text_with_a_line_through_it_but_not_under_it_or_across_the_page(texts):
    page = [(50, y, 10, text) for y, text in ((700, "300450"), (650, "100200"), (600, "777"), (550, "800900"))]
    # Each digit of Helvetica is 0.556 of its size wide.
    lines = "50 702.6 16.7 .5 re f 50 648.5 16.7 .5 re f 20 603 m 500 603 l S 1 0 0 1 0 0"
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(placed_pdf([page], lines)))
    corners = [pypdf.generic.FloatObject(each) for each in (50, 558, 66.7, 558, 50, 548, 66.7, 548)]
    writer.add_annotation(0, {"/Subtype": "/StrikeOut", "/Rect": [50, 548, 66.7, 558], "/QuadPoints": corners})
    writer.write(file := io.BytesIO())
    assert " ".join(texts("a.pdf", file.getvalue())).split() == ["450", "100200", "777", "900"]


@pytest.mark.parametrize("matrix", ["1 0 0 1 0 0", "0 1 -1 0 800 0"])
def test_pdf_accents_that_are_glyphs_of_their_own(texts, matrix):
    page = [
        (50, 700, 10, "a"),
        (56.7, 700, 10, "˜"),
        (55.6, 700, 10, "no"),
        (70.7, 700, 10, "´"),
        (69.6, 700, 10, "unico"),
    ]
    page += [(51.7, 652, 10, "´"), (50, 650, 10, "Alvaro")]
    page += [(50, 600, 10, "pingu"), (70, 600, 10, "¨"), (74.5, 600, 10, "ino")]
    page += [(50, 550, 10, "it´s 2^n, `a`")]
    text = " ".join(texts("a.pdf", placed_pdf([page], matrix)))
    assert " ".join(text.split()) == "año único Álvaro pingüino it´s 2^n, `a`"
