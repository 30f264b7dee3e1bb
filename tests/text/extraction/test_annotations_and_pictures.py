import io

import docx
import pptx
import pypdf
import pytest
from PIL import Image
from pypdf import generic

from rag_ingest_dagster.domain.errors import SkipError
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.text.extraction import formats
from rag_ingest_dagster.text.extraction.isolation import ExtractionPool
from rag_ingest_dagster.text.extraction.registry import Extractor
from tests.support.files import pdf_bytes, saved, unzipped, zipped
from tests.text.extraction.test_pdf_and_images import lettered

SIGN = "The cellar stays cool"


def as_pdf(value):
    if isinstance(value, dict):
        return generic.DictionaryObject({generic.NameObject(f"/{key}"): as_pdf(each) for key, each in value.items()})
    if isinstance(value, list):
        return generic.ArrayObject(map(as_pdf, value))
    if isinstance(value, str):
        return generic.NameObject(value) if value.startswith("/") else generic.TextStringObject(value)
    return generic.NumberObject(value) if isinstance(value, int) else value


def written(writer):
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def annotated(pages, annotations, *, form=False):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf_bytes(pages)))
    placed = ({"Rect": [50, 700 - 40 * row, 300, 720 - 40 * row], **each} for row, each in enumerate(annotations))
    added = [writer.add_annotation(len(pages) - 1, as_pdf(each)).indirect_reference for each in placed]
    if form:
        writer.root_object[generic.NameObject("/AcroForm")] = as_pdf({"Fields": added})
    return written(writer)


def test_notes_comments_and_text_boxes_follow_their_page(extract):
    notes = [
        {"Subtype": "/Text", "Contents": "Спитати водія\rпро піддони"},
        {"Subtype": "/Popup", "Contents": "A copy"},
        {"Subtype": "/FreeText", "Contents": "The gate is shut", "DA": "/Helv 11 Tf"},
        {"Subtype": "/Highlight", "RC": "<body><p>Pears &amp; plums</p></body>"},
        {"Subtype": "/Text", "Contents": "Hidden", "F": 2},
        {"Subtype": "/Link", "Contents": "Go to the index"},
    ]
    assert [(block.page, block.text) for block in extract("a.pdf", annotated(["One.", ""], notes)).blocks] == [
        (1, "One."),
        (2, "Спитати водія\nпро піддони"),
        (2, "The gate is shut"),
        (2, "Pears & plums"),
    ]


@pytest.mark.parametrize("form", [True, False], ids=["in a form", "after a merge"])
def test_fields_that_were_filled_but_not_drawn(texts, form):
    states = {"N": {"Yes": {}, "Off": {}}}
    fields = [
        {"FT": "/Tx", "T": "grower", "V": "Hillside Farm"},
        {"FT": "/Tx", "T": "city", "V": "Київ"},
        {"FT": "/Tx", "T": "pin", "V": "open sesame", "Ff": 1 << 13},
        {"FT": "/Btn", "T": "c1", "TU": "Organic", "V": "/Yes", "AS": "/Yes", "AP": states},
        {"FT": "/Btn", "T": "c2", "TU": "Frozen", "V": "/Off", "AS": "/Off", "AP": states},
        {"Subtype": "/Text", "Contents": "Signed on Monday"},
    ]
    text = " ".join(texts("a.pdf", annotated(["Order"], [{"Subtype": "/Widget", **f} for f in fields], form=form)))
    assert [text.count(value) for value in ("Hillside Farm", "Київ", "Organic: Yes", "Signed on Monday")] == [1] * 4
    assert "sesame" not in text
    assert "Frozen" not in text


@pytest.fixture(scope="module")
def reading_pictures():
    with ExtractionPool(Extractor(), load_settings(_env_file=None, ocr_pictures=True, ocr_languages="eng")) as pool:
        yield pool


@pytest.fixture(scope="module")
def sign():
    return saved(lettered(SIGN), "PNG")


def test_pictures_in_word_are_read_in_place_once_and_only_if_asked(texts, reading_pictures, sign):
    document = docx.Document()
    document.add_paragraph("Before.")
    for picture in (sign, saved(Image.new("L", (99, 99)), "JPEG"), sign):
        document.add_picture(io.BytesIO(picture))
    document.add_paragraph("After.")
    parts = {name: data[:200] if name.endswith(".jpg") else data for name, data in unzipped(saved(document)).items()}
    assert texts("a.docx", zipped(parts)) == ["Before.", "After."]
    assert texts("a.docx", zipped(parts), reading_pictures) == ["Before.", SIGN, "After."]


def test_pictures_in_slides(extract, reading_pictures, sign):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = "Harvest"
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_picture(io.BytesIO(sign), 0, 0)
    blocks = extract("a.pptx", saved(deck), reading_pictures).blocks
    assert [(block.page, block.text) for block in blocks] == [(1, "Harvest"), (2, SIGN)]


def test_pictures_on_a_pdf_page_with_text(texts, reading_pictures, make_pool):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf_bytes(["A typed page."])))
    writer.pages[0].merge_page(pypdf.PdfReader(io.BytesIO(saved(lettered(SIGN), "PDF", resolution=144))).pages[0])
    assert texts("a.pdf", written(writer)) == ["A typed page."]
    assert texts("a.pdf", written(writer), reading_pictures) == ["A typed page.", SIGN]
    with pytest.raises(SkipError, match="too-large"):
        texts("a.pdf", written(writer), make_pool(ocr_pictures=True, max_unpacked_bytes=100_000))


def test_the_setting_outdates_only_the_text_that_it_changes(make_settings):
    def changed(before, after):
        versions = [{name: Extractor().version(name, s) for name in formats.FORMATS} for s in (before, after)]
        return {name for name in formats.FORMATS if versions[0][name] != versions[1][name]}

    off, on = make_settings(), make_settings(ocr_pictures=True)
    assert changed(off, on) >= {formats.DOCX, formats.PPTX, formats.PDF, formats.EML}
    assert changed(off, on).isdisjoint({formats.HTML, formats.XLSX, "image/png"})
    assert formats.DOCX in changed(on, make_settings(ocr_pictures=True, ocr_languages="eng"))
    assert formats.DOCX not in changed(off, make_settings(ocr_languages="eng"))
