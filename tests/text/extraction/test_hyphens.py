import pytest

from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.text.extraction.readers.hyphens import BREAK, mended
from tests.support.files import page_image, pdf_bytes, placed_pdf, saved

ENGLISH = "The pears are kept in the cellar until the price is right."
SPANISH = "Las peras se guardan en la bodega hasta que suba el precio."
UKRAINIAN = "Груші зберігають у погребі до березня."


@pytest.mark.parametrize(
    ("context", "broken", "expected"),
    [
        (ENGLISH, "stor|age with|out in|for|ma|tion STOR|AGE", "storage without information STORAGE"),
        (ENGLISH, "hetero|skedastic pre|chill Cal|vados", "heteroskedastic prechill Calvados"),
        (ENGLISH, "well|known third|party (state-of-the|art)", "well-known third-party (state-of-the-art)"),
        (ENGLISH, "AB|4471 12|month e|mail Jean|Paul", "AB-4471 12-month e-mail Jean-Paul"),
        (ENGLISH, "EU|wide QX|ZR", "EU-wide QX-ZR"),
        (ENGLISH, "https://example.org/cld|strg ada@fru|itco.org", "https://example.org/cld-strg ada@fru-itco.org"),
        (ENGLISH, "pre|and post-harvest", "pre- and post-harvest"),
        (ENGLISH, "thous|and col|or", "thousand color"),
        (f"{ENGLISH} We co-operate on the dataset.", "co|operate data|set", "co-operate dataset"),
        (SPANISH, "con|tar car|ga rápida|mente teórico|práctico", "contar carga rápidamente teórico-práctico"),
        (f"{SPANISH} Coste-beneficio.", "coste|beneficio", "coste-beneficio"),
        (UKRAINIAN, "збері|гання будь|який науково|технічний", "зберігання будь-який науково-технічний"),
    ],
)
def test_a_typed_hyphen_stays_and_one_that_breaks_a_word_goes(context, broken, expected):
    assert mended([Block(context), Block(broken.replace("|", BREAK))])[1].text == expected


def test_in_a_pdf_across_lines_and_pages(texts):
    first = "Order part XK-\n2209 and lot 2026-\n014 for the well-\nknown or-\nchard. Keep the har-"
    assert texts("a.pdf", pdf_bytes([first, "vest of kwik-\npears cool.", "Sell the kwik-pears."])) == [
        "Order part XK-2209 and lot 2026-014 for the well-known orchard. Keep the harvest",
        "of kwik-pears cool.",
        "Sell the kwik-pears.",
    ]


def test_in_a_scan(texts, make_pool):
    scan = page_image("We have signed the new long-\nterm lease for the old or-\nchard on the side of the hill.")
    assert texts("a.png", saved(scan.crop((60, 40, 600, 200)), "PNG"), make_pool(ocr_languages="eng")) == [
        "We have signed the new long-term lease for the old orchard on the side of the hill."
    ]


def test_a_justified_narrow_column_is_not_a_table(texts):
    # In Helvetica each of these letters is 0.556 of its size wide.
    lines = [("one", "bad", "hound"), ("dug", "up", "one"), ("deep", "open", "pond")]
    page = []
    for row, words in enumerate(lines):
        gap, left = (130 - 5.56 * len("".join(words))) / 2, 50
        for word in words:
            page.append((left, 700 - 12 * row, 10, word))
            left += 5.56 * len(word) + gap
    assert texts("a.pdf", placed_pdf([page])) == ["one bad hound dug up one deep open pond"]


def test_a_line_that_breaks_after_a_dash_or_slash_gains_no_space(texts):
    lines = [
        "The trees were planted in 1990–",
        "1995 along the old road north/",
        "south, and then all left alone –",
        "so.",
    ]
    page = [(50, 700 - 12 * row, 10, line) for row, line in enumerate(lines)]
    assert texts("a.pdf", placed_pdf([page])) == [
        "The trees were planted in 1990–1995 along the old road north/south, and then all left alone – so."
    ]
