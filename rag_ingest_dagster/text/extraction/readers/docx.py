"""Word documents. What unstructured would pass over is first rewritten as ordinary paragraphs."""

import re
import zipfile
from pathlib import Path

from lxml import etree

from rag_ingest_dagster.domain.text import Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.elements import element_blocks, partition
from rag_ingest_dagster.text.extraction.readers.packages import (
    Node,
    edited_office_package,
    office_part,
    open_package,
    stated_title,
)
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_DROPPED = [_W + name for name in ("del", "moveFrom", "sdtPr", "sdtEndPr", "lastRenderedPageBreak")]
_WRAPPERS = [_W + name for name in ("ins", "moveTo", "sdt", "sdtContent", "smartTag", "fldSimple", "customXml", "dir")]
_NOTE_KINDS = ("footnote", "endnote", "comment")
_TEXT_PART = re.compile(r"word/(document|header|footer)\w*\.xml")

Notes = dict[tuple[str, str], Node]
"""By the tag and id of the reference to each."""


def read(path: Path, job: Job) -> Extraction:
    with open_package(path, job) as archive:
        notes = _notes(archive)
        package = edited_office_package(archive, lambda name, root: _edit(name, root, notes))
        title = stated_title(archive, "docProps/core.xml")
    elements = partition("docx", file=package, include_page_breaks=False)
    blocks = []
    margins: set[str] = set()
    for element in elements:
        if element.category in ("Header", "Footer"):
            if element.text in margins:
                continue
            margins.add(element.text)
        blocks += element_blocks(element)
    return Extraction(tuple(blocks), confirmed_title(title, blocks))


def _notes(archive: zipfile.ZipFile) -> Notes:
    return {
        (f"{_W}{kind}Reference", note.get(f"{_W}id")): note
        for kind in _NOTE_KINDS
        if f"word/{kind}s.xml" in archive.NameToInfo
        for note in office_part(archive, f"word/{kind}s.xml")
    }


def _edit(name: str, root: Node, notes: Notes) -> None:
    if name == "word/styles.xml":
        _name_headings(root)
    elif _TEXT_PART.fullmatch(name):
        _accept_changes(root)
        _lift_asides(root, notes)
        # Again, for the notes that have come in.
        _accept_changes(root)
        for formula in list(root.iter(f"{_MATH}oMath")):
            text = "".join(formula.itertext(f"{_MATH}t", with_tail=False))
            formula.clear()
            formula.tag = f"{_W}r"
            etree.SubElement(formula, f"{_W}t").text = text
        etree.strip_tags(root, f"{_MATH}oMathPara")


def _name_headings(styles: Node) -> None:
    """unstructured knows a heading by its English name; Word knows it by its outline level."""
    for style in styles.iter(f"{_W}style"):
        level, name = style.find(f"{_W}pPr/{_W}outlineLvl"), style.find(f"{_W}name")
        if level is not None and name is not None and level.get(f"{_W}val") in tuple("012345678"):
            name.set(f"{_W}val", f"Heading {int(level.get(f'{_W}val')) + 1}")


def _accept_changes(root: Node) -> None:
    for mark in root.findall(f".//{_W}trPr/{_W}del"):
        row = mark.getparent().getparent()
        row.getparent().remove(row)
    etree.strip_elements(root, *_DROPPED, with_tail=False)
    etree.strip_tags(root, *_WRAPPERS)


def _lift_asides(root: Node, notes: Notes) -> None:
    """Puts each note and text box after the paragraph that holds it, and so under the right heading."""
    anchors = list(root.iter(f"{_W}txbxContent", *(f"{_W}{kind}Reference" for kind in _NOTE_KINDS)))
    for anchor in reversed(anchors):
        aside = anchor if anchor.tag == f"{_W}txbxContent" else notes.get((anchor.tag, anchor.get(f"{_W}id")))
        paragraph = next(anchor.iterancestors(f"{_W}p"), None)
        if aside is not None and paragraph is not None:
            for part in reversed(aside):
                paragraph.addnext(part)
