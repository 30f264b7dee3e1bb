"""No number turns into another: equations, superscripts, subscripts and footnote marks, in each format."""

import docx
import pptx
import pytest
from lxml import etree
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from rag_ingest_dagster.text.extraction.readers.marks import LOWERED, RAISED, resolved
from rag_ingest_dagster.text.words import words
from tests.support.files import placed_pdf, saved, unzipped, zipped
from tests.text.extraction.test_office import book, opendocument, run, word_file

OFFICE_MATH = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
MATHML = 'xmlns="http://www.w3.org/1998/Math/MathML"'
STYLE = 'xmlns:style="urn:oasis:names:tc:opendocument:xmlns:style:1.0"'
MATHML_FRACTION = "<mfrac><mn>840</mn><mn>12</mn></mfrac>"


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("10{3} and 10{-}{12}, H<2>O", "10³ and 10⁻¹², H₂O"),
        ("2{n} and e{x+1}, V<max> and a{b}c", "2^n and e^(x+1), V_max and a^(b)c"),
        ("2{2{3}}", "2^2³"),
        ("1{st} 22{nd} 1.{o} 3{er} N{o} 5{й}", "1st 22nd 1.º 3er Nº 5й"),
        ("Pear{TM} plum{®} in 2024{1, 2} and 2025{[3]}", "Pear™ plum® in 2024¹, ² and 2025[3]"),
        ("5{3 }crates{ }here", "5³ crates here"),
        ("Price 5{2 crates for each new buyer}", "Price 5 2 crates for each new buyer"),
        ("left{ open", "left open"),
    ],
)
def test_how_scripts_are_spelled(marked, expected):
    assert resolved(marked.translate(str.maketrans("{}<>", "".join([*RAISED, *LOWERED])))) == expected


def math(name, options="", **parts):
    inner = "".join(f"<m:{part}>{term(content)}</m:{part}>" for part, content in parts.items())
    return f"<m:{name}><m:{name}Pr>{options}</m:{name}Pr>{inner}</m:{name}>"


def term(content):
    return content if content.startswith("<") else f"<m:r><m:t>{content}</m:t></m:r>"


def test_word_equations(texts):
    half = math("f", num="1", den="2")
    row = f"<m:mr><m:e>{term('1')}</m:e><m:e>{term('2')}</m:e></m:mr>"
    equations = {
        math("f", num="840", den="12"): "840/12",
        term("3") + half + term("5"): "3 1/2 5",
        math("f", num="a+b", den="2c"): "(a+b)/(2c)",
        math("f", num=half, den="3"): "(1/2)/3",
        math("sSup", e=half, sup="2"): "(1/2)²",
        math("sSubSup", e="x", sub="1", sup="2"): "x₁²",
        math("sPre", sub="6", sup="14", e="C"): "₆¹⁴C",
        term("2") + math("rad", deg="3", e="27"): "2 ³√27",
        term("2") + math("d", e="3+4"): "2(3+4)",
        math("nary", '<m:chr m:val="∑"/>', sub="i=1", sup="10", e="5i"): "∑_(i=1)¹⁰ 5i",
        math("func", fName=math("sSub", e="log", sub="2"), e="8"): "log₂ 8",
        math("d", '<m:begChr m:val="["/><m:endChr m:val="]"/>', e=f"<m:m>{row}{row}</m:m>"): "[1, 2; 1, 2]",
    }
    body = "".join(f"<w:p><m:oMath>{equation}</m:oMath></w:p>" for equation in equations)
    body += f"<w:p><m:oMathPara><m:oMath>{term('1')}</m:oMath><m:oMath>{term('2')}</m:oMath></m:oMathPara></w:p>"
    assert texts("a.docx", word_file(body)) == [*equations.values(), "1; 2"]


def test_word_scripts_by_hand_and_by_style_in_text_and_tables(texts):
    document = docx.Document()
    document.styles.add_style("Mark", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.superscript = True
    paragraph = document.add_paragraph("10")
    paragraph.add_run("3").font.superscript = True
    paragraph.add_run(" litres in 2024")
    paragraph.add_run("1", "Mark")
    cell = document.add_table(1, 1).cell(0, 0).paragraphs[0]
    cell.add_run("CO")
    cell.add_run("2").font.subscript = True
    assert texts("a.docx", saved(document)) == ["10³ litres in 2024¹", "CO₂"]


def test_word_symbols_shifted_digits_and_scripts_in_notes(texts):
    shifted = '<w:r><w:rPr><w:position w:val="8"/></w:rPr><w:t>6</w:t></w:r>'
    body = f'<w:p>{run("2")}<w:r><w:sym w:font="Symbol" w:char="F0B4"/></w:r>{run("10")}{shifted}'
    body += '<w:r><w:footnoteReference w:id="2"/></w:r></w:p>'
    note = f'<w:footnote w:id="2"><w:p>{run("Or 20")}{shifted}</w:p></w:footnote>'
    assert texts("a.docx", word_file(body, footnotes=note)) == ["2×10⁶", "Or 20⁶"]


def test_slides_with_their_notes_and_charts(texts):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    box = slide.shapes.add_textbox(0, 0, 9000, 9000).text_frame.paragraphs[0]
    for paragraph, shift in ((box, "30000"), (slide.notes_slide.notes_text_frame.paragraphs[0], "-25000")):
        for text, baseline in (("10", "0"), ("3", shift), (" and ", "0")):
            piece = paragraph.add_run()
            piece.text = text
            piece.font._element.set("baseline", baseline)
    wrapper = 'm xmlns="http://schemas.microsoft.com/office/drawing/2010/main"'
    equation = f"<m:oMath {OFFICE_MATH}>{math('f', num='840', den='12')}</m:oMath>"
    box._p.append(etree.fromstring(f"<{wrapper}>{equation}</m>"))
    data = CategoryChartData(number_format="0%")
    data.categories = ["Pears"]
    data.add_series("Share", [0.25])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9000, 9000, data)
    assert texts("a.pptx", saved(deck)) == ["10³ and 840/12", "| Share\nPears | 25%", "10₃ and "]


def test_opendocument(texts):
    frame = '<draw:frame><draw:object xmlns:x="http://www.w3.org/1999/xlink" x:href="./Object 1"/></draw:frame>'
    spans = '10<text:span text:style-name="T1">3</text:span> of CO<text:span text:style-name="T2">2</text:span>'
    level = '<text:span text:style-name="T3">5</text:span>'
    parts = unzipped(opendocument("text", f"<text:p>{spans} is {frame} or 7{level}</text:p>"))
    styles = "".join(
        f'<style:style style:name="{name}" style:family="text"><style:text-properties style:text-position="{shift}"/>'
        "</style:style>"
        for name, shift in {"T1": "super 58%", "T2": "-33% 58%", "T3": "0% 100%"}.items()
    )
    parts["styles.xml"] = f"<styles {STYLE}>{styles}</styles>"
    parts["Object 1/content.xml"] = (
        f"<math {MATHML}><semantics>{MATHML_FRACTION}<annotation>840 over 12</annotation></semantics></math>"
    )
    assert texts("a.odt", zipped(parts)) == ["10³ of CO₂ is 840/12 or 75"]


def test_rtf(texts):
    equation = (
        r"{\mmath{\*\moMath{\mf{\mfPr{\mctrlPr\f1}}{\mnum{\mr\mscr0 840}}{\mden{\mr 12}}}}{\mmathPict{\pict 00}}}"
    )
    source = (
        r"{\rtf1\ansi 10{\super\up0 3} and 10\super 4\nosupersub 5, H{\sub 2}O, 2\up6 8\up0  \{x\}\par "
        r"In 2024{\super\chftn{\*\footnote\pard\plain{\super\chftn} 12 crates}}\par Each " + equation + r" kg\par}"
    )
    assert texts("a.rtf", source) == ["10³ and 10⁴5, H₂O, 2⁸ {x}", "In 2024", "12 crates", "Each 840/12 kg"]


def test_html(texts):
    lines = {
        "10<sup>3</sup> of H<sub><b>2</b></sub>O, 3<sup>1</sup>/<sub>2</sub>": "10³ of H₂O, 3¹/₂",
        '10<span style="vertical-align: super">4</span> 10<span class="a c3">5</span>': "10⁴ 10⁵",
        '10<sup><span class="c3">6</span></sup>': "10⁶",
        '10<span class="up">7</span> H<span style="font-size:70%;vertical-align:-0.2em">2</span>O': "10⁷ H₂O",
        '1<span style="position:relative;top:2px">0</span><span style="font-size:.8em;margin-top:1em">0</span>': "100",
        '<a href="#mark2">2</a>17 branches, <a href="#top">2</a> more': "[2]17 branches, 2 more",
        'In 2024<sup><a href="#n1">1</a></sup>, 2025<a href="#n2"><sup>2</sup></a>': "In 2024[1], 2025[2]",
        'In 2026<a role="doc-noteref" href="#n3">3</a>, 2027<sup><a href="#n4">[4]</a></sup>': "In 2026[3], 2027[4]",
        f"Each <math><mn>3</mn>{MATHML_FRACTION}</math> kg": "Each 3 840/12 kg",
        "<m:math><m:msqrt><m:msup><m:mi>x</m:mi><m:mn>2</m:mn></m:msup></m:msqrt></m:math>": "√x²",
        f'<span><span class="katex-mathml"><math>{MATHML_FRACTION}</math></span><span aria-hidden="true">12840</span>'
        "</span> drawn": "840/12 drawn",
        f'<span class="mwe-math-mathml-inline" style="display: none"><math>{MATHML_FRACTION}</math></span>': "840/12",
        '<script type="math/tex">x^2</script>': "x^2",
    }
    page = "<style>p{margin:0} .c3{font-size:8pt;vertical-align:super}"
    page += ".up { font-size: 0.58em; position: relative; top: -0.33em; vertical-align: baseline }</style>"
    page += "".join(f"<p>{line}</p>" for line in lines) + "<table><tr><th>m<sup>2</sup><tr><td>10<sup>3</sup></table>"
    assert texts("a.html", page) == [*lines.values(), "m²\n10³"]


def test_epub_with_a_style_sheet_and_xml(texts):
    parts = unzipped(book("font.otf"))
    parts |= {"z.xhtml": '<p>10<span class="up">3</span></p>', "book/a.css": "span.up { vertical-align: super; }"}
    assert texts("a.epub", zipped(parts))[0] == "10³"
    content = f"<a><p>10<sup>3</sup> or <math {MATHML}>{MATHML_FRACTION}</math></p><token><sub>42</sub></token></a>"
    assert texts("a.xml", content) == ["10³ or 840/12", "sub: 42"]


@pytest.mark.parametrize("matrix", ["1 0 0 1 0 0", "0 1 -1 0 800 0", "0 -1 1 0 -300 700", "-1 0 0 -1 595 842"])
def test_pdf(texts, matrix):
    # Each digit of Helvetica is 0.556 of its size wide.
    page = [(50, 700, 10, "10"), (61.2, 704, 7, "3"), (68, 700, 10, "litres")]
    page += [(50, 650, 10, "H"), (57.3, 648, 7, "2"), (61.2, 650, 10, "O")]
    page += [(50, 600, 10, "A"), (56.7, 600, 8, "CME")]
    page += [(50, 550, 10, "10"), (61.2, 556, 7, "-6"), (67.5, 550, 10, ", or less")]
    text = " ".join(texts("a.pdf", placed_pdf([page], matrix)))
    assert " ".join(text.split()) == "10³ litres H₂O ACME 10⁻⁶, or less"


def test_a_word_with_a_subscript_goes_on_after_a_hyphen_at_the_end_of_its_line(texts):
    page = [(50, 700, 10, "H"), (57.3, 698, 7, "2"), (61.2, 700, 10, "O-"), (50, 688, 10, "based paint")]
    assert texts("a.pdf", placed_pdf([page])) == ["H₂O-based paint"]


def test_keywords_find_a_word_under_its_footnote_mark_and_keep_powers_apart():
    assert [word.terms[0] for word in words("Lutz¹ 2024² 10³ m² H₂O")] == ["lutz", "2024", "10", "m2", "h2o"]
