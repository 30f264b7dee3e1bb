"""Word documents. What unstructured would pass over is first rewritten as ordinary paragraphs."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.docx_shown import (
    W,
    drop_unseen,
    unseen_styles,
    value_of,
    write_form_values,
)
from rag_ingest_dagster.text.extraction.readers.drawings import drawing_blocks
from rag_ingest_dagster.text.extraction.readers.elements import element_blocks, partition
from rag_ingest_dagster.text.extraction.readers.omml import equations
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
from rag_ingest_dagster.text.extraction.readers.scripts import (
    ALIGNMENTS,
    LOWERED,
    MIN_SHIFT,
    RAISED,
    Script,
    resolved_blocks,
)
from rag_ingest_dagster.text.extraction.readers.titles import confirmed_title

_DROPPED = [W + name for name in ("del", "moveFrom", "sdtPr", "sdtEndPr", "lastRenderedPageBreak")]
_WRAPPERS = [W + name for name in ("ins", "moveTo", "sdt", "sdtContent", "smartTag", "fldSimple", "customXml", "dir")]
_STYLES = "word/styles.xml"
_NOTE_KINDS = ("footnote", "endnote", "comment")
_TEXT_PART = re.compile(r"word/(document|header|footer)\w*\.xml")
_SHIFTED_NUMBER = re.compile(r"[-−+]?\d{1,3}")
# These fonts' own codes for the signs that stand beside numbers, and for tick boxes.
_SYMBOLS = {
    "Symbol": dict(zip(b"%+-<=>\xa3\xa5\xb0\xb1\xb3\xb4\xb8\xb9\xbb\xd7DWabmp", "%+−<=>≤∞°±≥×÷≠≈·ΔΩαβμπ", strict=True)),
    "Wingdings": dict(zip(b"opqr\xa8x\xfd\xfe\xfb\xfc", "☐☐☐☐☐☒☒☒✗✓", strict=True)),
    "Wingdings 2": dict(zip(b"\xa3QRSTOP", "☐☒☒☒☒✗✓", strict=True)),
}

Notes = dict[tuple[str, str], Node]
"""By the tag and id of the reference to each."""


def read(path: Path, job: Job) -> Extraction:
    with open_package(path, job) as archive:
        package = edited_office_package(archive, _Editor(archive, job).edit)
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
    resolved = resolved_blocks(blocks)
    return Extraction(resolved, confirmed_title(title, resolved))


class _Editor:
    def __init__(self, archive: zipfile.ZipFile, job: Job) -> None:
        self._archive = archive
        self._pictures = Pictures(job) if job.ocr_pictures else None
        styles = office_part(archive, _STYLES) if _STYLES in archive.NameToInfo else etree.Element("styles")
        self._script_styles, self._unseen_styles = _script_styles(styles), unseen_styles(styles)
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
        write_form_values(root)
        _accept_changes(root)
        drop_unseen(root, self._unseen_styles)
        for equation, text in equations(root):
            equation.clear()
            equation.tag = f"{W}r"
            etree.SubElement(equation, f"{W}t").text = text
        _write_symbols(root)
        _mark_scripts(root, self._script_styles)
        self._write_drawings(name, root)
        for picture, blocks in self._pictures.in_part(self._archive, name, root, None) if self._pictures else ():
            _add_text_box(picture, blocks)

    def _write_drawings(self, name: str, root: Node) -> None:
        """A chart or a diagram is a part of its own."""
        parts = related_parts(self._archive, name)
        for reference in list(root.iter("{*}chart", "{*}relIds")):
            if part := parts.get(reference.get(f"{RELATION}dm") or reference.get(f"{RELATION}id")):
                _add_text_box(reference, drawing_blocks(office_part(self._archive, part)))


def _add_text_box(holder: Node, blocks: Iterable[Block]) -> None:
    box = etree.SubElement(holder, f"{W}txbxContent")
    for block in blocks:
        run = etree.SubElement(etree.SubElement(box, f"{W}p"), f"{W}r")
        etree.SubElement(run, f"{W}t").text = block.text


def _write_symbols(root: Node) -> None:
    """Left out, the sign in 2×3 would leave 23."""
    for symbol in root.iter(f"{W}sym"):
        signs, code = (
            _SYMBOLS.get(symbol.get(f"{W}font"), {}),
            re.fullmatch(r"[0-9a-fA-F]+", symbol.get(f"{W}char", "")),
        )
        symbol.tag, symbol.text = f"{W}t", signs.get(int(code[0][-2:], 16), " ") if code else " "


def _script_styles(styles: Node) -> dict[str, Script | None]:
    scripts: dict[str, Script | None] = {}
    for style in styles.iter(f"{W}style"):
        alignment = value_of(style, "rPr", "vertAlign")
        inherited = scripts.get(value_of(style, "basedOn"))
        scripts[style.get(f"{W}styleId")] = ALIGNMENTS.get(alignment) if alignment else inherited
    return scripts


def _mark_scripts(root: Node, styles: dict[str, Script | None]) -> None:
    settings = root.iter(f"{W}vertAlign", f"{W}rStyle", f"{W}position")
    for run in dict.fromkeys(setting.getparent().getparent() for setting in settings):
        alignment, shift = value_of(run, "rPr", "vertAlign"), value_of(run, "rPr", "position")
        script = ALIGNMENTS.get(alignment) if alignment else styles.get(value_of(run, "rPr", "rStyle"))
        shifted = shift.removeprefix("-").isdecimal() and abs(int(shift)) >= MIN_SHIFT
        for text in run.iterchildren(f"{W}t"):
            if script:
                text.text = script.around(text.text or "")
            elif shifted and _SHIFTED_NUMBER.fullmatch(text.text or ""):
                text.text = (RAISED if int(shift) > 0 else LOWERED).around(text.text)


def _name_headings(styles: Node) -> None:
    """unstructured knows a heading by its English name; Word knows it by its outline level."""
    for style in styles.iter(f"{W}style"):
        level, name = style.find(f"{W}pPr/{W}outlineLvl"), style.find(f"{W}name")
        if level is not None and name is not None and level.get(f"{W}val") in tuple("012345678"):
            name.set(f"{W}val", f"Heading {int(level.get(f'{W}val')) + 1}")


def _accept_changes(root: Node) -> None:
    for mark in root.findall(f".//{W}trPr/{W}del"):
        row = mark.getparent().getparent()
        row.getparent().remove(row)
    etree.strip_elements(root, *_DROPPED, with_tail=False)
    etree.strip_tags(root, *_WRAPPERS)


def _lift_asides(root: Node, notes: Notes) -> None:
    """Puts each note and text box after the paragraph that holds it, and so under the right heading."""
    anchors = list(root.iter(f"{W}txbxContent", *(f"{W}{kind}Reference" for kind in _NOTE_KINDS)))
    for anchor in reversed(anchors):
        aside = anchor if anchor.tag == f"{W}txbxContent" else notes.get((anchor.tag, anchor.get(f"{W}id")))
        paragraph = next(anchor.iterancestors(f"{W}p"), None)
        if aside is not None and paragraph is not None:
            for part in reversed(aside):
                paragraph.addnext(part)
