"""Word's and PowerPoint's binary formats (.doc, .ppt), from the tree that office-oxide makes of them."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import office_oxide
import olefile

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction import formats, sniffing
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers.marks import ALIGNMENTS, gap, resolved
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

Node = dict[str, Any]

_HEADERS = ("first_page_header", "header", "even_page_header")
_FOOTERS = ("first_page_footer", "footer", "even_page_footer")
_TITLE_PROPERTY = 2
_FIELD = "*"
"""What a slide holds in place of its number or today's date."""


def read(path: Path, job: Job) -> Extraction:
    is_deck = sniffing.by_signature(path) == formats.PPT
    try:
        with office_oxide.Document.from_bytes(path.read_bytes(), "ppt" if is_deck else "doc") as document:
            tree = document.to_ir()
    except office_oxide.OfficeOxideError as error:
        if "encrypted" in str(error):
            raise encrypted() from None
        raise TerminalError(
            f"corrupt file, or too old a format; save it again as {'.pptx' if is_deck else '.docx'} and upload it"
        ) from None
    sections = tree["sections"]
    if is_deck:
        job.check_pages(len(sections))
        blocks = [block for page, slide in enumerate(sections, 1) for block in _slide(slide, page)]
    else:
        body = (element for section in sections for element in section["elements"])
        blocks = [*_margins(sections, _HEADERS), *_blocks(body, None), *_margins(sections, _FOOTERS)]
    title = confirmed_title(tree["metadata"].get("title"), blocks) if _states_a_title(path) else None
    return Extraction(tuple(blocks), title, len(sections) if is_deck else None)


def _states_a_title(path: Path) -> bool:
    """Where a file does not, office-oxide takes its first line for one."""
    with contextlib.suppress(OSError), olefile.OleFileIO(str(path)) as storage:
        return bool(storage.getproperties("\x05SummaryInformation").get(_TITLE_PROPERTY))
    return False


def _slide(slide: Node, page: int) -> Iterator[Block]:
    shown = (block for block in _blocks(slide["elements"], page) if block.text != _FIELD)
    yield from sorted(shown, key=lambda block: block.kind != "heading")
    yield from _blocks(slide.get("speaker_notes") or (), page)


def _margins(sections: list[Node], kinds: tuple[str, ...]) -> list[Block]:
    """Each once, however many sections repeat it."""
    margins = (section[kind] for section in sections for kind in kinds if section.get(kind))
    return list(dict.fromkeys(Block(block.text) for margin in margins for block in _blocks(margin["content"], None)))


def _blocks(elements: Iterable[Node], page: int | None) -> Iterator[Block]:
    for element in elements:
        kind = element["type"]
        if kind == "heading":
            yield Block(" ".join(_text(element).split()), "heading", max(element["level"], 1), page)
        elif kind == "paragraph":
            yield Block(_text(element).strip(), page=page)
        elif kind == "table":
            yield from table_blocks(map(_cells, element["rows"]), page)
        elif kind == "list":
            yield from _items(element, page)
        elif isinstance(content := element.get("content"), list):
            # Text boxes, notes and comments.
            yield from _blocks(content, page)


def _items(listing: Node, page: int | None) -> Iterator[Block]:
    for item in listing["items"]:
        yield from _blocks(item["content"], page)
        if item.get("nested"):
            yield from _items(item["nested"], page)


def _cells(row: Node) -> list[str]:
    cells = []
    for cell in row["cells"]:
        cells.append(" ".join(block.text for block in _blocks(cell["content"], None)))
        cells += [""] * (cell.get("col_span", 1) - 1)
    return cells


def _text(paragraph: Node) -> str:
    return resolved("".join(map(_run, paragraph["content"])))


def _run(run: Node) -> str:
    text = "\n" if run["type"] == "line_break" else run.get("text", "")
    if run.get("strikethrough"):
        return gap(text)
    script = ALIGNMENTS.get(run.get("vertical_align", ""))
    return script.around(text) if script else text
