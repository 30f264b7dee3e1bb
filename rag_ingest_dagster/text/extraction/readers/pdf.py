"""PDF, a page at a time: its text layer, or OCR where that is missing or unreadable."""

import contextlib
import math
import re
import statistics
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers.layout import SOFT_HYPHEN, Span, page_blocks
from rag_ingest_dagster.text.extraction.readers.ocr import MAX_PIXELS, MAX_SIDE, recognize
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

_OCR_SCALE = 300 / 72
_STAMP_CHARS = 200
"""A scan may bear this much real text: a page number, a scanner's watermark."""

# PDFium puts one of these two in place of a hyphen and the line break after it.
_WORD = re.compile(r"[^\s\x02\ufffe]+[\x02\ufffe]?")
_SPELLED_OUT = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_SPELLED_OUT |= {0x02: SOFT_HYPHEN, 0xFFFE: SOFT_HYPHEN}
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]")
_ACCENTED = re.compile("[\xc0-\xff]")


def read(path: Path, job: Job) -> Extraction:
    try:
        document = pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise encrypted() from None
        raise
    with contextlib.closing(document):
        pages = len(document)
        job.check_pages(pages)
        blocks: list[Block] = []
        for index in range(pages):
            if document.get_formtype() != raw.FORMTYPE_NONE:
                # What was typed into a form joins the text layer, in memory, when the page is next opened.
                with contextlib.closing(document[index]) as page:
                    raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
            with contextlib.closing(document[index]) as page:
                blocks += _page(page, index + 1, job)
            job.progress((index + 1) / pages)
        title = ""
        with contextlib.suppress(UnicodeError):
            title = document.get_metadata_value("Title")
    return Extraction(tuple(blocks), confirmed_title(title, blocks), pages)


def _page(page: pdfium.PdfPage, number: int, job: Job) -> list[Block]:
    with contextlib.closing(page.get_textpage()) as layer:
        blocks = page_blocks(_words(layer), number)
    text = "".join(block.text for block in blocks)
    # A font without a Unicode map gives controls, or for Cyrillic a row of accented Latin letters.
    garbled = len(_UNMAPPED.findall(text)) > len(text) / 4 or len(_ACCENTED.findall(text)) > len(text) / 2
    if text and not garbled and (len(text) > _STAMP_CHARS or not _is_mostly_picture(page)):
        return blocks
    if not raw.FPDFPage_CountObjects(page):
        return blocks
    width, height = page.get_size()
    scale = min(_OCR_SCALE, math.sqrt(MAX_PIXELS / (width * height)), MAX_SIDE / max(width, height))
    seen = recognize(page.render(scale=scale, grayscale=True).to_pil().convert("L"), job, number)
    if garbled:
        return seen
    # The text layer is exact, so OCR only adds to it.
    known = "".join(text.split())
    return [*blocks, *(block for block in seen if "".join(block.text.split()) not in known)]


def _is_mostly_picture(page: pdfium.PdfPage) -> bool:
    area = 0.0
    for picture in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]):
        # The bounds of a picture inside a form are in the form's units, so the outermost form stands for it.
        while picture.container is not None:
            picture = picture.container
        left, bottom, right, top = picture.get_bounds()
        area += (right - left) * (top - bottom)
    return bool(area > 0.4 * page.get_width() * page.get_height())


def _words(layer: pdfium.PdfTextPage) -> Iterator[Span]:
    count = layer.count_chars()
    text = layer.get_text_range() if count else ""
    if len(text) != count:
        # Positions are looked up by index, and the text above has left out or merged some characters.
        text = "".join(chr(min(raw.FPDFText_GetUnicode(layer, index), 0x10FFFF)) for index in range(count))
    words = list(_WORD.finditer(text))
    if not words:
        return
    sample = words[:: len(words) // 15 + 1]
    turns = statistics.mode(round(raw.FPDFText_GetCharAngle(layer, w.start()) / (math.pi / 2)) % 4 for w in sample)
    first, last, handle = raw.FS_RECTF(), raw.FS_RECTF(), layer.raw
    for word in words:
        raw.FPDFText_GetLooseCharBox(handle, word.start(), first)
        raw.FPDFText_GetLooseCharBox(handle, word.end() - 1, last)
        left, right = min(first.left, last.left), max(first.right, last.right)
        bottom, top = min(first.bottom, last.bottom), max(first.top, last.top)
        # A landscape page is often an upright one with its text turned.
        for _ in range(turns):
            left, right, bottom, top = -top, -bottom, left, right
        spelled = word[0].translate(_SPELLED_OUT)
        if not spelled.isascii():
            spelled = spelled.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        yield Span(spelled, left, right, -top, max(top - bottom, 0.1))
