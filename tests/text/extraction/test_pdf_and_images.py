import io
import subprocess
import textwrap
from pathlib import Path

import pypdf
import pytest
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont, ImageOps

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block
from tests.support.files import page_image, pdf_bytes, placed_pdf, saved, scanned_pdf

COLUMNS = [
    "The pears are picked in the last week of September, while they are still hard, and carried down to the cellar "
    "in shallow wooden crates that nobody is allowed to stack.",
    "Plums will not wait for anyone, so the whole village turns out on the first dry morning and works until the "
    "light is gone and every tree on the hill is bare.",
    "Walnuts fall when they please, and the children gather them on their way home from school, staining their "
    "hands for the whole of the following month.",
]


def column_lines(count):
    return [
        (30 + 185 * column, 700 - 11 * row, 9, line)
        for column, text in enumerate(COLUMNS[:count])
        for row, line in enumerate(textwrap.wrap(text, 38))
    ]


def lettered(text):
    image = Image.new("L", (900, 90), 255)
    ImageDraw.Draw(image).text((20, 20), text, font=ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 28))
    return image


def test_pages_are_numbered_and_reported(extract):
    shares = []
    extraction = extract("a.pdf", pdf_bytes(["El niño comió.", "", "Third.", "Fourth."]), progress=shares.append)
    assert extraction.blocks == (Block("El niño comió.", page=1), Block("Third.", page=3), Block("Fourth.", page=4))
    assert (extraction.pages, shares) == (4, [0.25, 0.5, 0.75, 1])


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "order",
    [lambda line: 0, lambda line: -line[1], lambda line: -line[0], lambda line: line[1]],
    ids=["by column", "row by row", "right to left", "bottom up"],
)
def test_columns_are_read_in_order_however_they_were_drawn(extract, count, order):
    title, closing = (
        "The harvest in the upper valley",
        "A closing line that runs right across all the columns of the page.",
    )
    lines = [(30, 740, 22, title), *column_lines(count), (30, 600, 10, closing), (205, 40, 9, "1")]
    blocks = extract("a.pdf", placed_pdf([sorted(lines, key=order)])).blocks
    assert blocks[0] == Block(title, "heading", 1, 1)
    assert [" ".join(block.text.split()) for block in blocks[1:]] == [*COLUMNS[:count], closing]


@pytest.mark.parametrize("matrix", ["0 1 -1 0 800 0", "-1 0 0 -1 595 842", "0 -1 1 0 -300 700"])
def test_turned_text(texts, matrix):
    assert [" ".join(text.split()) for text in texts("a.pdf", placed_pdf([column_lines(2)], matrix))] == COLUMNS[:2]


def test_a_table_is_read_by_rows(extract):
    rows = [["Variety of the fruit", "Where it is stored", "Kg"]]
    rows += [[f"Conference pear number {n}", f"North cellar, shelf {n}", str(n)] for n in range(4)]
    cells = [(50 + 180 * x, 700 - 20 * y, 10, cell) for y, row in enumerate(rows) for x, cell in enumerate(row)]
    expected = Block("\n".join(" | ".join(row) for row in rows), "table", page=1)
    assert extract("a.pdf", placed_pdf([cells])).blocks == (expected,)


def test_a_hyphenated_word_is_whole(texts):
    assert texts("a.pdf", pdf_bytes(["The or-\nchard sleeps."])) == ["The orchard sleeps."]


def test_ocr_reads_the_scanned_pages_even_under_a_stamp(extract):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf_bytes(["A typed page."])))
    writer.append(io.BytesIO(scanned_pdf(["The cellar stays cool."])))
    writer.pages[1].merge_page(
        pypdf.PdfReader(io.BytesIO(placed_pdf([[(50, 50, 11, "Copy of the original")]]))).pages[0]
    )
    file = io.BytesIO()
    writer.write(file)
    assert [(block.page, block.text) for block in extract("a.pdf", file.getvalue()).blocks] == [
        (1, "A typed page."),
        (2, "Copy of the original"),
        (2, "The cellar stays cool."),
    ]


def test_a_filled_form_gives_what_was_typed(texts):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf_bytes(["Name of the grower:"])))
    generic, name = pypdf.generic, pypdf.generic.NameObject
    field = {"/Subtype": name("/Widget"), "/FT": name("/Tx"), "/Rect": generic.RectangleObject([50, 700, 300, 720])}
    field |= {"/T": generic.TextStringObject("grower"), "/DA": generic.TextStringObject("/Helv 11 Tf 0 g")}
    widget = writer.add_annotation(0, generic.DictionaryObject({name(key): value for key, value in field.items()}))
    form = {name("/Fields"): generic.ArrayObject([widget.indirect_reference])}
    writer.root_object[name("/AcroForm")] = generic.DictionaryObject(form)
    writer.update_page_form_field_values(writer.pages[0], {"grower": "Hillside Farm"})
    file = io.BytesIO()
    writer.write(file)
    assert texts("a.pdf", file.getvalue()) == ["Name of the grower:", "Hillside Farm"]


def test_each_page_of_a_tiff_is_read_in_its_language(extract):
    lines = ["Груші зберігають у прохолодному погребі", "La cosecha de mañana será pequeña"]
    first, second = map(lettered, lines)
    blocks = extract("a.TIF", saved(first, "TIFF", save_all=True, append_images=[second])).blocks
    assert blocks == (Block(lines[0], page=1), Block(lines[1], page=2))


def test_transparent_and_camera_turned_pictures(texts):
    line = "The cellar stays cool"
    transparent = Image.new("RGBA", (900, 90))
    transparent.putalpha(ImageOps.invert(lettered(line)))
    assert texts("a.png", saved(transparent, "PNG")) == [line]
    exif = Image.Exif()
    exif[0x0112] = 3
    assert texts("a.jpg", saved(lettered(line).rotate(180), "JPEG", exif=exif)) == [line]


def test_a_page_scanned_upside_down(texts):
    scan = page_image(" ".join(COLUMNS)).crop((60, 40, 1150, 300)).rotate(180)
    assert "carried down to the cellar" in " ".join(texts("a.png", saved(scan, "PNG")))


def test_a_missing_language_or_tesseract_fails_only_what_needs_ocr(texts, make_pool, monkeypatch, tmp_path):
    scan = scanned_pdf(["Pears"])
    with pytest.raises(TerminalError, match="install tesseract-ocr-xyz"):
        texts("a.pdf", scan, make_pool(ocr_languages="eng,xyz"))
    monkeypatch.setenv("PATH", str(tmp_path))
    pool = make_pool()
    with pytest.raises(TerminalError, match="Tesseract is missing"):
        texts("a.pdf", scan, pool)
    assert texts("a.pdf", pdf_bytes(["Pears", ""]), pool) == ["Pears"]


def test_a_language_that_is_installed_after_a_failure_is_used_by_the_retry(texts, make_pool, monkeypatch, tmp_path):
    listing = subprocess.run(["tesseract", "--list-langs"], capture_output=True, text=True, check=True).stdout
    languages = tmp_path / "tessdata"
    languages.mkdir()
    monkeypatch.setenv("TESSDATA_PREFIX", str(languages))
    scan, pool = scanned_pdf(["Pears are picked in September"]), make_pool(ocr_languages="eng")
    with pytest.raises(TerminalError, match="install tesseract-ocr-eng"):
        texts("a.pdf", scan, pool)
    (languages / "eng.traineddata").symlink_to(Path(listing.split('"')[1], "eng.traineddata"))
    assert texts("a.pdf", scan, pool) == ["Pears are picked in September"]
