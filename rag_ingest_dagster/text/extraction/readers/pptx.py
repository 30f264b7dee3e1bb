"""PowerPoint decks. Notes, comments, charts and diagrams, which unstructured omits or misplaces, follow each slide."""

import collections
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pptx
from lxml import etree

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.drawings import DRAWING, drawing_blocks, rewrite_as_shown
from rag_ingest_dagster.text.extraction.readers.elements import element_blocks, partition
from rag_ingest_dagster.text.extraction.readers.marks import resolved_blocks
from rag_ingest_dagster.text.extraction.readers.packages import (
    RELATION,
    Node,
    edited_office_package,
    office_part,
    open_package,
    parse_xml,
    related_parts,
    stated_title,
)
from rag_ingest_dagster.text.extraction.readers.pictures import Pictures
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

_MAIN = "ppt/presentation.xml"
_DRAWN_APART = ("/chart", "/diagramData", "/comments")


def read(path: Path, job: Job) -> Extraction:
    with open_package(path, job) as archive:
        listed = office_part(archive, _MAIN).findall("{*}sldIdLst/{*}sldId")
        job.check_pages(len(listed))
        package = edited_office_package(archive, _edit)
        title = stated_title(archive, "docProps/core.xml")
        pictured = dict(_pictures(archive, listed, job)) if job.ocr_pictures else {}
    by_slide: dict[int, list[Block]] = collections.defaultdict(list)
    for element in partition("pptx", file=package, include_page_breaks=False):
        page = element.metadata.page_number
        # A deeper "title" is a guess from a line's shortness.
        guessed = element.category == "Title" and element.metadata.category_depth
        by_slide[page] += [Block(element.text.strip(), page=page)] if guessed else element_blocks(element, page)
    slides = pptx.Presentation(package).slides
    blocks = []
    for page, slide in enumerate(slides, 1):
        if slide.element.get("show") in ("0", "false"):
            continue
        blocks += sorted(by_slide[page], key=lambda block: block.kind != "heading")
        blocks += [*pictured.get(page, ()), *_omitted(slide, page)]
    resolved = resolved_blocks(blocks)
    return Extraction(resolved, confirmed_title(title, resolved), len(slides))


def _pictures(archive: zipfile.ZipFile, listed: list[Node], job: Job) -> Iterator[tuple[int, list[Block]]]:
    pictures, parts = Pictures(job), related_parts(archive, _MAIN)
    for page, slide in enumerate((parts[entry.get(f"{RELATION}id")] for entry in listed), 1):
        found = pictures.in_part(archive, slide, office_part(archive, slide), page)
        yield page, [block for _, blocks in found for block in blocks]


def _edit(name: str, root: Node) -> None:
    if not name.startswith(("ppt/slide", "ppt/notesSlide")):
        return
    rewrite_as_shown(root)
    # python-pptx fails on what was drawn with a pen.
    etree.strip_elements(root, "{*}contentPart", with_tail=False)
    # unstructured drops a shape that starts even slightly over the slide's edge.
    for offset in root.iter(f"{DRAWING}off"):
        offset.attrib.update({axis: "0" for axis in "xy" if offset.get(axis, "").startswith("-")})
    for number in root.findall(f".//{DRAWING}fld[@type='slidenum']"):
        number.getparent().remove(number)


def _omitted(slide: Any, page: int) -> Iterator[Block]:
    for relation in slide.part.rels.values():
        if not relation.is_external and relation.reltype.endswith(_DRAWN_APART):
            drawing = parse_xml(relation.target_part.blob)
            yield from drawing_blocks(drawing, page)
            # The older kind of comment is plain text.
            yield from (Block(text.text or "", page=page) for text in drawing.iterfind("{*}cm/{*}text"))
    if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
        yield from (Block(paragraph.text.replace("\v", "\n"), page=page) for paragraph in notes.paragraphs)
