"""OpenDocument text and presentations."""

import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.formulas import mathml_text
from rag_ingest_dagster.text.extraction.readers.marks import resolved_blocks
from rag_ingest_dagster.text.extraction.readers.opendocument_shown import (
    DRAW,
    OFFICE,
    PRESENTATION,
    TABLE,
    TEXT,
    Styles,
    drop_hidden,
    write_form_values,
)
from rag_ingest_dagster.text.extraction.readers.packages import Node, open_package, parse_xml, stated_title
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

_MATH = "{http://www.w3.org/1998/Math/MathML}math"
_PARAGRAPHS = (f"{TEXT}p", f"{TEXT}h")
_SPACING = {f"{TEXT}s": " ", f"{TEXT}tab": " ", f"{TEXT}line-break": "\n"}
_DROPPED = (f"{TEXT}tracked-changes", f"{TEXT}note-citation", f"{TEXT}page-number", f"{OFFICE}binary-data")
_MAX_REPEATS = 1000


def read(path: Path, job: Job) -> Extraction:
    with open_package(path, job) as archive:
        body = parse_xml(archive.read("content.xml")).find(f"{OFFICE}body")
        _write_equations(body, archive)
        write_form_values(body)
        drop_hidden(body)
        Styles(archive).apply(body)
        title = stated_title(archive, "meta.xml")
    etree.strip_elements(body, *_DROPPED, with_tail=False)
    slides = body.findall(f"{OFFICE}presentation/{DRAW}page")
    job.check_pages(len(slides))
    blocks = resolved_blocks(block for page, slide in enumerate(slides, 1) for block in _blocks(slide, page))
    blocks = blocks if slides else resolved_blocks(_blocks(body, None))
    return Extraction(blocks, confirmed_title(title, blocks), len(slides) or None)


def _write_equations(body: Node, archive: zipfile.ZipFile) -> None:
    """An equation is an object in a frame, and most often a document of its own in the package."""
    texts: dict[str, str | None] = {}
    for embedded in body.findall(f".//{DRAW}frame/{DRAW}object"):
        part = posixpath.normpath(f"{embedded.get('{http://www.w3.org/1999/xlink}href')}/content.xml")
        if part not in texts and part in archive.NameToInfo and (data := archive.read(part)):
            texts[part] = _equation(parse_xml(data))
        if text := _equation(embedded) or texts.get(part):
            frame = embedded.getparent()
            inline = next(frame.iterancestors(*_PARAGRAPHS), None) is not None
            frame.clear(keep_tail=True)
            frame.tag, frame.text = f"{TEXT}span" if inline else f"{TEXT}p", text


def _equation(node: Node) -> str | None:
    return next(map(mathml_text, node.iter(_MATH)), None)


def _blocks(node: Node, page: int | None) -> Iterator[Block]:
    if node.tag == f"{TABLE}table":
        yield from table_blocks(map(_cells, _rows(node)), page)
    elif node.get(f"{PRESENTATION}class") == "title":
        yield Block(_flat(node), "heading", 1, page)
    elif node.tag in _PARAGRAPHS:
        asides: list[Node] = []
        text = "".join(_inline(node, asides)).strip()
        if node.tag == f"{TEXT}h":
            yield Block(" ".join(text.split()), "heading", max(int(node.get(f"{TEXT}outline-level") or 1), 1), page)
        else:
            yield Block(text, page=page)
        for aside in asides:
            yield from _blocks(aside, page)
    else:
        for child in node.iterchildren(etree.Element):
            yield from _blocks(child, page)


def inline_text(paragraph: Node) -> str:
    return "".join(_inline(paragraph, []))


def _inline(node: Node, asides: list[Node]) -> Iterator[str]:
    """A paragraph's own text. The notes, comments and frames within it are put in `asides`."""
    yield (node.text or "").replace("\n", " ")
    for child in node.iterchildren(etree.Element):
        if child.tag in _SPACING:
            yield _SPACING[child.tag]
        elif child.tag.startswith(TEXT) and child.tag != f"{TEXT}note":
            yield from _inline(child, asides)
        else:
            asides.append(child)
        yield (child.tail or "").replace("\n", " ")


def _rows(node: Node) -> Iterator[Node]:
    for child in node.iterchildren(etree.Element):
        yield from [child] if child.tag == f"{TABLE}table-row" else _rows(child)


def _cells(row: Node) -> list[str]:
    cells = []
    for cell in row.iterchildren(f"{TABLE}table-cell", f"{TABLE}covered-table-cell"):
        cells += [_flat(cell)] * min(int(cell.get(f"{TABLE}number-columns-repeated") or 1), _MAX_REPEATS)
    return cells


def _flat(node: Node) -> str:
    blocks = (block for child in node.iterchildren(etree.Element) for block in _blocks(child, None))
    return " ".join(word for block in blocks for word in block.text.split())
