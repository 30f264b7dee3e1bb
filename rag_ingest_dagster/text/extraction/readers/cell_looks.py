"""What calamine leaves out of a workbook: number formats, notes, and text that is raised, lowered, struck or hidden.

Rows and columns that a filter or an outline has folded away are read, since they are meant to be opened again.
"""

import collections
import contextlib
import functools
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import xlrd

from rag_ingest_dagster.text.extraction.job import encrypted
from rag_ingest_dagster.text.extraction.readers.drawings import drawing_blocks
from rag_ingest_dagster.text.extraction.readers.marks import ALIGNMENTS, GAP, LOWERED, RAISED, gap
from rag_ingest_dagster.text.extraction.readers.number_formats import is_telling
from rag_ingest_dagster.text.extraction.readers.opendocument import inline_text
from rag_ingest_dagster.text.extraction.readers.opendocument_shown import OFFICE, TABLE, Styles
from rag_ingest_dagster.text.extraction.readers.packages import (
    Node,
    mentions,
    office_part,
    parse_xml,
    related_parts,
    streamed,
)
from rag_ingest_dagster.text.extraction.sniffing import is_compound


class Look(NamedTuple):
    """A cell, counted from 0, with its number format or with the text that it shows, whose marks are unresolved."""

    row: int
    column: int
    code: str = ""
    text: str = ""
    hidden: bool = False


class Note(NamedTuple):
    """A note or comment with the row and column that it is on, or a text box."""

    cell: tuple[int, int] | None
    text: str


Looks = Callable[[str], Iterator[Look | Note]]
"""Takes a sheet's name. A cell's notes come before its look."""

_BUILT_IN = {"9": "0%", "10": "0.00%", "12": "# ?/?", "13": "# ??/??"}
_RICH = (b"vertAlign", b"strike")
_STRINGS = "xl/sharedStrings.xml"
_NOTE_PARTS = ("xl/comments", "xl/threadedComments/", "xl/drawings/", "xl/diagrams/data")
_COLUMNS = 16_384
_ESCAPEMENTS = {1: RAISED, 2: LOWERED}
_LONG_DURATION = re.compile(r"PT0*(2[4-9]|[3-9]\d|[1-9]\d{2,})H(\d+)M(\d+)")
_PLAIN_NUMBER = re.compile(r"(?!0\d)[-−(]?[\d.,'\s]*+\)?(?:E[+-]\d+)?|#+")


@contextlib.contextmanager
def looks_of(path: Path) -> Iterator[Looks]:
    if is_compound(path):
        yield _xls(path)
        return
    with zipfile.ZipFile(path) as archive:
        yield _ods(archive) if "content.xml" in archive.NameToInfo else _xlsx(archive)


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str | None]:
    """By each sheet's name."""
    if "xl/workbook.xml" not in archive.NameToInfo:
        return {}
    related = related_parts(archive, "xl/workbook.xml")
    return {
        sheet.get("name"): related.get(next((value for key, value in sheet.items() if key.endswith("}id")), ""))
        for sheet in parse_xml(archive.read("xl/workbook.xml")).iter("{*}sheet")
    }


def _xlsx(archive: zipfile.ZipFile) -> Looks:
    sheets = _sheet_parts(archive)
    styles = parse_xml(archive.read("xl/styles.xml") if "xl/styles.xml" in archive.NameToInfo else b"<none/>")
    codes, struck = _xlsx_codes(styles), _xlsx_struck(styles)
    strings = {}
    if _STRINGS in archive.NameToInfo and (struck or mentions(archive, _STRINGS, *_RICH)):
        shared = enumerate(streamed(archive, _STRINGS, "si"))
        strings = {
            str(at): (_rich_text(each), _rich_text(each, True)) for at, each in shared if len(each.findall("{*}r"))
        }

    def look(cell: Node) -> tuple[str, str]:
        kind, is_struck = cell.get("t", "n"), cell.get("s", "0") in struck
        text = _rich_text(cell, is_struck) if kind == "inlineStr" else None
        if kind == "s" and (rich := strings.get(cell.findtext("{*}v"))):
            text = rich[is_struck]
        if text or is_struck:
            return "", text or GAP
        return codes.get(cell.get("s", "0"), "") if kind == "n" else "", ""

    def looks(sheet: str) -> Iterator[Look | Note]:
        if not (part := sheets.get(sheet)):
            return
        yield from _xlsx_notes(archive, part)
        if not (codes or struck or strings or mentions(archive, part, *_RICH, b'hidden="1', b'hidden="t')):
            return
        number, hidden, filtered = 0, set[int](), mentions(archive, part, b"filterColumn")
        for node in streamed(archive, part, "col", "row"):
            is_hidden = node.get("hidden") in ("1", "true") and node.get("outlineLevel", "0") == "0"
            if node.tag.endswith("col"):
                hidden.update(range(int(node.get("min")) - 1, min(int(node.get("max")), _COLUMNS)) if is_hidden else ())
                continue
            number, column = int(node.get("r") or number + 1), -1
            for cell in node.iterchildren("{*}c"):
                column = _column(reference.rstrip("0123456789")) if (reference := cell.get("r")) else column + 1
                if column in hidden or (is_hidden and not filtered):
                    yield Look(number - 1, column, text=GAP, hidden=True)
                elif any(shown := look(cell)):
                    yield Look(number - 1, column, *shown)

    return looks


def _xlsx_notes(archive: zipfile.ZipFile, part: str) -> Iterator[Note]:
    roots = [office_part(archive, name) for own in _attached(archive, part) for name in (own, *_attached(archive, own))]
    threads = [comment for root in roots for comment in root.iter("{*}threadedComment")]
    # For older programs, each thread is repeated as a note, with advice to upgrade.
    threaded = {comment.get("ref") for comment in threads}
    for root in roots:
        for note in (each for each in root.iter("{*}comment") if each.get("ref") not in threaded):
            yield Note(_cell_at(note.get("ref")), _rich_text(note) or "".join(note.itertext("{*}t", with_tail=False)))
        yield from (Note(None, block.text) for block in drawing_blocks(root))
    yield from (Note(_cell_at(each.get("ref")), each.findtext("{*}text") or "") for each in threads)


def _attached(archive: zipfile.ZipFile, part: str) -> list[str]:
    related = related_parts(archive, part).values()
    return [name for name in related if name.startswith(_NOTE_PARTS) and name.endswith(".xml")]


def _strikes(font: Node) -> bool:
    return any(each.get("val") not in ("0", "false") for each in font.iterchildren("{*}strike"))


def _xlsx_struck(styles: Node) -> set[str]:
    """The indexes of the cells' styles."""
    fonts = {str(index) for index, font in enumerate(styles.iterfind("{*}fonts/{*}font")) if _strikes(font)}
    return {
        str(index) for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")) if style.get("fontId") in fonts
    }


def _xlsx_codes(styles: Node) -> dict[str, str]:
    """The formats that tell something, by the index of the cell's style."""
    own = {entry.get("numFmtId"): entry.get("formatCode", "") for entry in styles.iterfind("{*}numFmts/{*}numFmt")}
    known = _BUILT_IN | own
    codes = (known.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(index): code for index, code in enumerate(codes) if is_telling(code)}


def _rich_text(string: Node, in_struck_cell: bool = False) -> str:
    """Empty unless it is made of runs. One with no font of its own has its cell's."""
    parts = []
    for run in string.iter("{*}r"):
        font, alignment, text = run.find("{*}rPr"), run.find("{*}rPr/{*}vertAlign"), run.findtext("{*}t") or ""
        script = None if alignment is None else ALIGNMENTS.get(alignment.get("val"))
        struck = in_struck_cell if font is None else _strikes(font)
        parts.append(gap(text) if struck else script.around(text) if script else text)
    return "".join(parts).replace("_x000D_", "")


def _cell_at(reference: str | None) -> tuple[int, int] | None:
    """The row and column of such as `B7`."""
    found = re.fullmatch(r"([A-Za-z]{1,3})(\d{1,7})", reference or "")
    return (int(found[2]) - 1, _column(found[1])) if found else None


@functools.lru_cache(maxsize=16_384)
def _column(letters: str) -> int:
    return functools.reduce(lambda total, letter: total * 26 + ord(letter) - ord("A") + 1, letters.upper(), 0) - 1


def _ods(archive: zipfile.ZipFile) -> Looks:
    """A cell holds the text that it showed when it was saved. All sheets are in one part, which is read once."""
    styles, has_notes = Styles(archive), mentions(archive, "content.xml", b"<office:annotation", b"<draw:")
    found: dict[str, list[Look | Note]] = collections.defaultdict(list)
    numbers: collections.Counter[str] = collections.Counter()
    # For each column, whether it is hidden, and the style of those of its cells that name none.
    layouts: dict[str, list[tuple[bool, str]]] = collections.defaultdict(list)
    for line in streamed(archive, "content.xml", "table-column", "table-row", "shapes"):
        sheet = next(line.iterancestors(f"{TABLE}table")).get(f"{TABLE}name")
        if line.tag.endswith("shapes"):
            found[sheet] += _ods_notes(line, None, styles)
            continue
        layout, is_hidden = layouts[sheet], line.get(f"{TABLE}visibility") == "collapse"
        is_hidden = is_hidden and not line.getparent().tag.endswith("-group")
        if line.tag.endswith("column"):
            count = min(int(line.get(f"{TABLE}number-columns-repeated") or 1), _COLUMNS - len(layout))
            layout += [(is_hidden, line.get(f"{TABLE}default-cell-style-name", ""))] * count
            continue
        rows, column = int(line.get(f"{TABLE}number-rows-repeated") or 1), 0
        for cell in line.iterchildren(f"{TABLE}table-cell", f"{TABLE}covered-table-cell"):
            columns = range(column, column := column + int(cell.get(f"{TABLE}number-columns-repeated") or 1))
            if not len(cell):
                continue
            style = cell.get(f"{TABLE}style-name") or (layout[columns.start][1] if columns.start < len(layout) else "")
            found[sheet] += _ods_notes(cell, (numbers[sheet], columns.start), styles) if has_notes else ()
            text = _paragraphs(cell) if styles.apply(cell, style) else _ods_text(cell)
            for across in columns:
                hidden = is_hidden or (across < len(layout) and layout[across][0])
                if shown := GAP if hidden else text:
                    found[sheet] += [Look(numbers[sheet] + down, across, "", shown, hidden) for down in range(rows)]
        numbers[sheet] += rows
    return lambda sheet: iter(found.pop(sheet, ()))


def _ods_notes(holder: Node, cell: tuple[int, int] | None, styles: Styles) -> Iterator[Note]:
    for paragraph in (each for each in holder.findall(".//{*}p") if not each.getparent().tag.startswith(TABLE)):
        styles.apply(paragraph)
        is_note = next(paragraph.iterancestors("{*}annotation"), None) is not None
        yield Note(cell if is_note else None, inline_text(paragraph))


def _paragraphs(cell: Node) -> str:
    return " ".join(map(inline_text, cell.iterchildren("{*}p")))


def _ods_text(cell: Node) -> str | None:
    """None where the stored value says as much, or more."""
    # calamine leaves a day or more as it is stored: PT36H00M00S.
    if long := _LONG_DURATION.match(cell.get(f"{OFFICE}time-value", "")):
        return ":".join(long.groups())
    if cell.get(f"{OFFICE}value-type") not in ("float", "percentage", "currency"):
        return None
    text = _paragraphs(cell).strip()
    lost = not re.search("[1-9]", text) and float(cell.get(f"{OFFICE}value") or 0)
    return None if lost or _PLAIN_NUMBER.fullmatch(text) else text


def _xls(path: Path) -> Looks:
    try:
        book = xlrd.open_workbook(path, formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO())
    except Exception as error:
        if "encrypted" in str(error):
            raise encrypted() from None
        # xlrd is stricter than calamine, and the values are worth having without the rest.
        return lambda sheet: iter(())
    known = {key: entry.format_str or "" for key, entry in book.format_map.items()}
    codes = {index: code for index, style in enumerate(book.xf_list) if is_telling(code := known[style.format_key])}
    struck = {index for index, style in enumerate(book.xf_list) if book.font_list[style.font_index].struck_out}
    filtered = {name.scope for name in book.name_obj_list if name.name == "_FilterDatabase"}

    def hidden(lines: dict[int, Any]) -> set[int]:
        return {index for index, line in lines.items() if line.hidden and not line.outline_level}

    def looks(name: str) -> Iterator[Look | Note]:
        sheet = book.sheet_by_name(name)
        yield from (Note(cell, note.text) for cell, note in sheet.cell_note_map.items())
        rows, columns = set() if sheet.number in filtered else hidden(sheet.rowinfo_map), hidden(sheet.colinfo_map)
        for row in range(sheet.nrows):
            for column, kind in enumerate(sheet.row_types(row)):
                style, runs = sheet.cell_xf_index(row, column), sheet.rich_text_runlist_map.get((row, column))
                if (is_hidden := row in rows or column in columns) or (style in struck and not runs):
                    yield Look(row, column, text=GAP, hidden=is_hidden)
                elif runs:
                    fonts = [(0, book.xf_list[style].font_index), *runs]
                    yield Look(row, column, text=_xls_text(book, sheet.cell_value(row, column), fonts))
                elif kind == xlrd.XL_CELL_NUMBER and style in codes:
                    yield Look(row, column, codes[style])
        book.unload_sheet(name)

    return looks


def _xls_text(book: Any, text: str, runs: list[tuple[int, int]]) -> str:
    """Each run is where it starts, and its font."""
    parts = []
    for (start, font), (end, _) in itertools.pairwise([*runs, (len(text), 0)]):
        script, part = _ESCAPEMENTS.get(book.font_list[font].escapement), text[start:end]
        parts.append(gap(part) if book.font_list[font].struck_out else script.around(part) if script else part)
    return "".join(parts)
