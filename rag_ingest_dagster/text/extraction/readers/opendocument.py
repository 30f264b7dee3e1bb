"""OpenDocument text and presentations."""

from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.packages import Node, open_package, parse_xml, stated_title
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

_TEXT, _TABLE, _DRAW, _OFFICE, _PRESENTATION = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("text", "table", "drawing", "office", "presentation")
)
_PARAGRAPHS = (f"{_TEXT}p", f"{_TEXT}h")
_SPACING = {f"{_TEXT}s": " ", f"{_TEXT}tab": " ", f"{_TEXT}line-break": "\n"}
_DROPPED = (f"{_TEXT}tracked-changes", f"{_TEXT}note-citation", f"{_TEXT}page-number", f"{_OFFICE}binary-data")
_MAX_REPEATS = 1000


def read(path: Path, job: Job) -> Extraction:
    with open_package(path, job) as archive:
        body = parse_xml(archive.read("content.xml")).find(f"{_OFFICE}body")
        title = stated_title(archive, "meta.xml")
    etree.strip_elements(body, *_DROPPED, with_tail=False)
    slides = body.findall(f"{_OFFICE}presentation/{_DRAW}page")
    job.check_pages(len(slides))
    blocks = [block for page, slide in enumerate(slides, 1) for block in _blocks(slide, page)]
    blocks = blocks or list(_blocks(body, None))
    return Extraction(tuple(blocks), confirmed_title(title, blocks), len(slides) or None)


def _blocks(node: Node, page: int | None) -> Iterator[Block]:
    if node.tag == f"{_TABLE}table":
        yield from table_blocks(map(_cells, _rows(node)), page)
    elif node.get(f"{_PRESENTATION}class") == "title":
        yield Block(_flat(node), "heading", 1, page)
    elif node.tag in _PARAGRAPHS:
        asides: list[Node] = []
        text = "".join(_inline(node, asides)).strip()
        if node.tag == f"{_TEXT}h":
            yield Block(" ".join(text.split()), "heading", max(int(node.get(f"{_TEXT}outline-level") or 1), 1), page)
        else:
            yield Block(text, page=page)
        for aside in asides:
            yield from _blocks(aside, page)
    else:
        for child in node.iterchildren(etree.Element):
            yield from _blocks(child, page)


def _inline(node: Node, asides: list[Node]) -> Iterator[str]:
    """A paragraph's own text. The notes, comments and frames within it are put in `asides`."""
    yield (node.text or "").replace("\n", " ")
    for child in node.iterchildren(etree.Element):
        if child.tag in _SPACING:
            yield _SPACING[child.tag]
        elif child.tag.startswith(_TEXT) and child.tag != f"{_TEXT}note":
            yield from _inline(child, asides)
        else:
            asides.append(child)
        yield (child.tail or "").replace("\n", " ")


def _rows(node: Node) -> Iterator[Node]:
    for child in node.iterchildren(etree.Element):
        yield from [child] if child.tag == f"{_TABLE}table-row" else _rows(child)


def _cells(row: Node) -> list[str]:
    cells = []
    for cell in row.iterchildren(f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell"):
        cells += [_flat(cell)] * min(int(cell.get(f"{_TABLE}number-columns-repeated") or 1), _MAX_REPEATS)
    return cells


def _flat(node: Node) -> str:
    blocks = (block for child in node.iterchildren(etree.Element) for block in _blocks(child, None))
    return " ".join(word for block in blocks for word in block.text.split())
