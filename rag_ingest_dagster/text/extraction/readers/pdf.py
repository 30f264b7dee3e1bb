"""PDF, a page at a time: its text layer, or OCR where that is missing or unreadable."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator
from pathlib import Path

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL import Image

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers.annotations import Annotation, annotations
from rag_ingest_dagster.text.extraction.readers.hyphens import BREAK, mended
from rag_ingest_dagster.text.extraction.readers.layout import page_blocks
from rag_ingest_dagster.text.extraction.readers.ocr import fitting_scale, recognize
from rag_ingest_dagster.text.extraction.readers.pdf_words import words
from rag_ingest_dagster.text.extraction.readers.pictures import Pictures
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

_OCR_SCALE = 300 / 72
_STAMP_CHARS = 200
"""A scan may bear this much real text: a page number, a scanner's watermark."""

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
        document.init_forms()
        pages = len(document)
        job.check_pages(pages)
        blocks: list[Block] = []
        # A picture tells that the reader is alive, and must not set the progress back.
        alive = dataclasses.replace(job, progress=lambda share: job.progress(index / pages))
        pictures = Pictures(alive) if job.ocr_pictures else None
        for index in range(pages):
            blocks += _annotated_page(document, index, job, pictures)
            job.progress((index + 1) / pages)
        blocks = mended(blocks)
        title = ""
        with contextlib.suppress(UnicodeError):
            title = document.get_metadata_value("Title")
    return Extraction(tuple(blocks), confirmed_title(title, blocks), pages)


def _annotated_page(document: pdfium.PdfDocument, index: int, job: Job, pictures: Pictures | None) -> list[Block]:
    with contextlib.closing(document[index]) as page:
        added = list(annotations(page))
        # A text box reads best as a paragraph of its own, but some have only their drawing.
        if not any(each.drawn and (each.label or not each.text) for each in added):
            return _with_annotations(_page(page, index + 1, job, pictures), added, index + 1)
        # What was typed into a form joins the text layer, in memory, when the page is next opened.
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    with contextlib.closing(document[index]) as page:
        return _with_annotations(_page(page, index + 1, job, pictures), added, index + 1)


def _with_annotations(blocks: list[Block], added: list[Annotation], number: int) -> list[Block]:
    shown = _spaced(" ".join(block.text for block in blocks)) if added else ""
    missing = (str(each) for each in added if each.text and not (each.drawn and _spaced(each.text) in shown))
    return [*blocks, *(Block(text, page=number) for text in dict.fromkeys(missing))]


def _spaced(text: str) -> str:
    return f" {' '.join(text.replace(BREAK, '-').split())} "


def _page(page: pdfium.PdfPage, number: int, job: Job, pictures: Pictures | None) -> list[Block]:
    blocks = page_blocks(words(page), number)
    text = "".join(block.text for block in blocks)
    # A font without a Unicode map gives controls, or for Cyrillic a row of accented Latin letters.
    garbled = len(_UNMAPPED.findall(text)) > len(text) / 4 or len(_ACCENTED.findall(text)) > len(text) / 2
    if text and not garbled and (len(text) > _STAMP_CHARS or not _is_mostly_picture(page)):
        return _with_new(blocks, list(_pictures(page, number, pictures))) if pictures else blocks
    if not raw.FPDFPage_CountObjects(page):
        return blocks
    scale = fitting_scale(page.get_size(), _OCR_SCALE)
    seen = recognize(page.render(scale=scale, grayscale=True).to_pil().convert("L"), job, number)
    return seen if garbled else _with_new(blocks, seen)


def _with_new(blocks: list[Block], seen: list[Block]) -> list[Block]:
    """The text layer is exact, so OCR only adds to it."""
    known = "".join(word for block in blocks for word in block.text.split())
    return [*blocks, *(block for block in seen if "".join(block.text.split()) not in known)]


def _pictures(page: pdfium.PdfPage, number: int, pictures: Pictures) -> Iterator[Block]:
    with contextlib.closing(page.get_textpage()) as layer:
        for picture in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]):
            # A scan that was made searchable has its text over it already.
            if picture.container is None and len(layer.get_text_bounded(*picture.get_bounds())) > _STAMP_CHARS:
                continue
            with contextlib.suppress(pdfium.PdfiumError):
                draw = functools.partial(_upright, picture, page)
                yield from pictures.read_drawn(bytes(picture.get_data()), picture.get_px_size(), draw, number)


def _upright(picture: pdfium.PdfImage, page: pdfium.PdfPage) -> Image.Image:
    image: Image.Image = picture.get_bitmap(render=True).to_pil()
    return image.rotate(-page.get_rotation(), expand=True)


def _is_mostly_picture(page: pdfium.PdfPage) -> bool:
    area = 0.0
    for picture in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]):
        # The bounds of a picture inside a form are in the form's units, so the outermost form stands for it.
        while picture.container is not None:
            picture = picture.container
        left, bottom, right, top = picture.get_bounds()
        area += (right - left) * (top - bottom)
    return bool(area > 0.4 * page.get_width() * page.get_height())
