"""Word documents. What unstructured would pass over is first rewritten as ordinary paragraphs."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from lxml import etree
from more_itertools import unique_everseen

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.docx_shown import Styles, W
from rag_ingest_dagster.text.extraction.readers.drawings import drawing_blocks
from rag_ingest_dagster.text.extraction.readers.elements import element_blocks, partition
from rag_ingest_dagster.text.extraction.readers.marks import resolved_blocks
from rag_ingest_dagster.text.extraction.readers.packages import (
    RELATION,
    Node,
    edited_office_package,
    office_part,
    open_package,
    related_parts,
    stated_title,
)
from rag_ingest_dagster.text.extraction.readers.pictures import Pictures
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

_STYLES = "word/styles.xml"
_NOTE_KINDS = ("footnote", "endnote", "comment")
_TEXT_PART = re.compile(r"word/(document|header|footer)\w*\.xml")

Notes = dict[tuple[str, str], Node]
"""By the tag and id of the reference to each."""


def read(path: Path, job: Job) -> Extraction:
    with open_package(path, job) as archive:
        package = edited_office_package(archive, _Editor(archive, job).edit)
        title = stated_title(archive, "docProps/core.xml")
    elements = partition("docx", file=package, include_page_breaks=False)
    # Each section repeats its header and footer.
    once = unique_everseen(elements, lambda each: each.text if each.category in ("Header", "Footer") else id(each))
    resolved = resolved_blocks(block for element in once for block in element_blocks(element))
    return Extraction(resolved, confirmed_title(title, resolved))


class _Editor:
    def __init__(self, archive: zipfile.ZipFile, job: Job) -> None:
        self._archive = archive
        self._pictures = Pictures(job) if job.ocr_pictures else None
        styles = office_part(archive, _STYLES) if _STYLES in archive.NameToInfo else etree.Element("styles")
        self._styles = Styles(styles)
        self._notes: Notes = {}
        for kind in _NOTE_KINDS:
            if (name := f"word/{kind}s.xml") in archive.NameToInfo:
                notes = office_part(archive, name)
                self._prepare(name, notes)
                self._notes |= {(f"{W}{kind}Reference", note.get(f"{W}id")): note for note in notes}

    def edit(self, name: str, root: Node) -> None:
        if name == _STYLES:
            _name_headings(root)
        elif _TEXT_PART.fullmatch(name):
            self._prepare(name, root)
            _lift_asides(root, self._notes)

    def _prepare(self, name: str, root: Node) -> None:
        self._styles.rewrite_as_shown(root)
        # A chart or a diagram is a part of its own.
        parts = related_parts(self._archive, name)
        for reference in list(root.iter("{*}chart", "{*}relIds")):
            if part := parts.get(reference.get(f"{RELATION}dm") or reference.get(f"{RELATION}id")):
                _add_text_box(reference, drawing_blocks(office_part(self._archive, part)))
        for picture, blocks in self._pictures.in_part(self._archive, name, root, None) if self._pictures else ():
            _add_text_box(picture, blocks)


def _add_text_box(holder: Node, blocks: Iterable[Block]) -> None:
    box = etree.SubElement(holder, f"{W}txbxContent")
    for block in blocks:
        run = etree.SubElement(etree.SubElement(box, f"{W}p"), f"{W}r")
        etree.SubElement(run, f"{W}t").text = block.text


def _name_headings(styles: Node) -> None:
    """unstructured knows a heading by its English name; Word knows it by its outline level."""
    for style in styles.iter(f"{W}style"):
        level, name = style.find(f"{W}pPr/{W}outlineLvl"), style.find(f"{W}name")
        if level is not None and name is not None and level.get(f"{W}val") in tuple("012345678"):
            name.set(f"{W}val", f"Heading {int(level.get(f'{W}val')) + 1}")


def _lift_asides(root: Node, notes: Notes) -> None:
    """Puts each note and text box after the paragraph that holds it, and so under the right heading."""
    anchors = list(root.iter(f"{W}txbxContent", *(f"{W}{kind}Reference" for kind in _NOTE_KINDS)))
    for anchor in reversed(anchors):
        aside = anchor if anchor.tag == f"{W}txbxContent" else notes.get((anchor.tag, anchor.get(f"{W}id")))
        paragraph = next(anchor.iterancestors(f"{W}p"), None)
        if aside is not None and paragraph is not None:
            for part in reversed(aside):
                paragraph.addnext(part)
