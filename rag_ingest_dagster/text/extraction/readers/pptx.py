"""PowerPoint decks. Speaker notes, charts and diagrams, which unstructured omits or misplaces, follow each slide."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pptx

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.elements import element_blocks, partition
from rag_ingest_dagster.text.extraction.readers.packages import (
    Node,
    edited_office_package,
    office_part,
    open_package,
    parse_xml,
    stated_title,
)
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

_A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


def read(path: Path, job: Job) -> Extraction:
    with open_package(path, job) as archive:
        job.check_pages(len(office_part(archive, "ppt/presentation.xml").findall("{*}sldIdLst/{*}sldId")))
        package = edited_office_package(archive, _edit)
        title = stated_title(archive, "docProps/core.xml")
    by_slide: dict[int, list[Block]] = collections.defaultdict(list)
    for element in partition("pptx", file=package, include_page_breaks=False):
        page = element.metadata.page_number
        # A deeper "title" is a guess from a line's shortness.
        guessed = element.category == "Title" and element.metadata.category_depth
        by_slide[page] += [Block(element.text.strip(), page=page)] if guessed else element_blocks(element, page)
    slides = pptx.Presentation(package).slides
    blocks = []
    for page, slide in enumerate(slides, 1):
        blocks += sorted(by_slide[page], key=lambda block: block.kind != "heading")
        blocks += _omitted(slide, page)
    return Extraction(tuple(blocks), confirmed_title(title, blocks), len(slides))


def _edit(name: str, root: Node) -> None:
    if not name.startswith("ppt/slide"):
        return
    # unstructured drops a shape that starts even slightly over the slide's edge.
    for offset in root.iter(f"{_A}off"):
        offset.attrib.update({axis: "0" for axis in "xy" if offset.get(axis, "").startswith("-")})
    for number in root.findall(f".//{_A}fld[@type='slidenum']"):
        number.getparent().remove(number)


def _omitted(slide: Any, page: int) -> Iterator[Block]:
    for relation in slide.part.rels.values():
        if not relation.is_external and relation.reltype.endswith(("/chart", "/diagramData")):
            drawing = parse_xml(relation.target_part.blob)
            yield from (Block(_text(paragraph), page=page) for paragraph in drawing.iter(f"{_A}p"))
            yield from table_blocks(_chart_rows(drawing), page)
    if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
        yield from (Block(paragraph.text.replace("\v", "\n"), page=page) for paragraph in notes.paragraphs)


def _text(paragraph: Node) -> str:
    return "".join(paragraph.itertext(f"{_A}t", with_tail=False))


def _chart_rows(chart: Node) -> list[list[str]]:
    series = list(chart.iter("{*}ser"))
    if not series:
        return []
    values = [_points(one, "val") for one in series]
    header = ["", *(one.findtext("{*}tx//{*}v") or "" for one in series)]
    categories = _points(series[0], "cat").items()
    return [header, *([label, *(column.get(index, "") for column in values)] for index, label in categories)]


def _points(series: Node, axis: str) -> dict[str, str]:
    return {point.get("idx"): point.findtext("{*}v") or "" for point in series.iterfind(f"{{*}}{axis}//{{*}}pt")}
