"""What calamine leaves out of a workbook: each cell's number format, and raised or lowered text."""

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
from rag_ingest_dagster.text.extraction.readers.number_formats import is_telling
from rag_ingest_dagster.text.extraction.readers.opendocument import inline_text, mark_scripts, script_styles
from rag_ingest_dagster.text.extraction.readers.packages import Node, mentions, parse_xml, related_parts, streamed
from rag_ingest_dagster.text.extraction.readers.scripts import ALIGNMENTS, LOWERED, RAISED, Script, resolved
from rag_ingest_dagster.text.extraction.sniffing import is_compound


class Look(NamedTuple):
    """A cell, counted from 0, with its number format or with the text that it shows."""

    row: int
    column: int
    code: str = ""
    text: str = ""


Looks = Callable[[str], Iterator[Look]]
"""Takes a sheet's name."""

_BUILT_IN = {"9": "0%", "10": "0.00%", "12": "# ?/?", "13": "# ??/??"}
_ESCAPEMENTS = {1: RAISED, 2: LOWERED}
_TABLE, _OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office"))
_LONG_DURATION = re.compile(r"PT0*(2[4-9]|[3-9]\d|[1-9]\d{2,})H(\d+)M(\d+)")
_PLAIN_NUMBER = re.compile(r"(?!0\d)[-−(]?[\d.,'\s]*+\)?(?:E[+-]\d+)?|#+")


@contextlib.contextmanager
def looks_of(path: Path) -> Iterator[Looks]:
    if is_compound(path):
        yield _xls(path)
        return
    with zipfile.ZipFile(path) as archive:
        yield _ods(archive) if "content.xml" in archive.NameToInfo else _xlsx(archive)


def _nothing(sheet: str) -> Iterator[Look]:
    return iter(())


def sheet_parts(archive: zipfile.ZipFile) -> dict[str, str | None]:
    """By each sheet's name."""
    if "xl/workbook.xml" not in archive.NameToInfo:
        return {}
    related = related_parts(archive, "xl/workbook.xml")
    return {
        sheet.get("name"): related.get(next((value for key, value in sheet.items() if key.endswith("}id")), ""))
        for sheet in parse_xml(archive.read("xl/workbook.xml")).iter("{*}sheet")
    }


def _xlsx(archive: zipfile.ZipFile) -> Looks:
    sheets = sheet_parts(archive)
    codes = _xlsx_codes(parse_xml(archive.read("xl/styles.xml"))) if "xl/styles.xml" in archive.NameToInfo else {}
    strings = {}
    if mentions(archive, "xl/sharedStrings.xml", b"vertAlign"):
        shared = enumerate(streamed(archive, "xl/sharedStrings.xml", "si"))
        strings = {str(index): text for index, string in shared if (text := rich_text(string))}

    def looks(sheet: str) -> Iterator[Look]:
        part = sheets.get(sheet)
        if not part or not (codes or strings or mentions(archive, part, b"vertAlign")):
            return
        number = 0
        for row in streamed(archive, part, "row"):
            number, column = int(row.get("r") or number + 1), -1
            for cell in row.iterchildren("{*}c"):
                column = _column(reference.rstrip("0123456789")) if (reference := cell.get("r")) else column + 1
                kind = cell.get("t", "n")
                if kind == "n" and (code := codes.get(cell.get("s", "0"))):
                    yield Look(number - 1, column, code)
                elif kind == "inlineStr" or (kind == "s" and strings):
                    text = strings.get(cell.findtext("{*}v")) if kind == "s" else rich_text(cell)
                    yield Look(number - 1, column, text=text or "")

    return looks


def _xlsx_codes(styles: Node) -> dict[str, str]:
    """The formats that tell something, by the index of the cell's style."""
    own = {entry.get("numFmtId"): entry.get("formatCode", "") for entry in styles.iterfind("{*}numFmts/{*}numFmt")}
    known = _BUILT_IN | own
    codes = (known.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(index): code for index, code in enumerate(codes) if is_telling(code)}


def rich_text(string: Node) -> str | None:
    """None if nothing in it is raised or lowered."""
    if string.find(".//{*}vertAlign") is None:
        return None
    parts = []
    for run in string.iter("{*}r"):
        alignment, text = run.find("{*}rPr/{*}vertAlign"), run.findtext("{*}t") or ""
        script = None if alignment is None else ALIGNMENTS.get(alignment.get("val"))
        parts.append(script.around(text) if script else text)
    return resolved("".join(parts).replace("_x000D_", ""))


@functools.lru_cache(maxsize=16_384)
def _column(letters: str) -> int:
    return functools.reduce(lambda total, letter: total * 26 + ord(letter) - ord("A") + 1, letters.upper(), 0) - 1


def _ods(archive: zipfile.ZipFile) -> Looks:
    """A cell holds the text that it showed when it was saved. All sheets are in one part, which is read once."""
    scripts = script_styles(archive)
    found: dict[str, list[Look]] = collections.defaultdict(list)
    numbers: collections.Counter[str] = collections.Counter()
    for row in streamed(archive, "content.xml", "table-row"):
        sheet = next(row.iterancestors(f"{_TABLE}table")).get(f"{_TABLE}name")
        rows, column = int(row.get(f"{_TABLE}number-rows-repeated") or 1), 0
        for cell in row.iterchildren(f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell"):
            columns = int(cell.get(f"{_TABLE}number-columns-repeated") or 1)
            if len(cell) and (text := _ods_text(cell, scripts)):
                places = itertools.product(range(rows), range(column, column + columns))
                found[sheet] += [Look(numbers[sheet] + down, across, text=text) for down, across in places]
            column += columns
        numbers[sheet] += rows
    return lambda sheet: iter(found.pop(sheet, ()))


def _ods_text(cell: Node, scripts: dict[str, Script | None]) -> str | None:
    """None where the stored value says as much, or more."""
    kind = cell.get(f"{_OFFICE}value-type")
    if kind == "string" and scripts and mark_scripts(cell, scripts):
        return resolved(" ".join(map(inline_text, cell.iterchildren("{*}p"))))
    # calamine leaves a day or more as it is stored: PT36H00M00S.
    if long := _LONG_DURATION.match(cell.get(f"{_OFFICE}time-value", "")):
        return ":".join(long.groups())
    if kind not in ("float", "percentage", "currency"):
        return None
    text = " ".join(map(inline_text, cell.iterchildren("{*}p"))).strip()
    lost = not re.search("[1-9]", text) and float(cell.get(f"{_OFFICE}value") or 0)
    return None if lost or _PLAIN_NUMBER.fullmatch(text) else text


def open_xls(path: Path) -> Any:
    """None where xlrd, which is stricter than calamine, refuses it: the values are worth having without the rest."""
    try:
        return xlrd.open_workbook(path, formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO())
    except Exception as error:
        if "encrypted" in str(error):
            raise encrypted() from None
        return None


def _xls(path: Path) -> Looks:
    if (book := open_xls(path)) is None:
        return _nothing
    known = {key: entry.format_str or "" for key, entry in book.format_map.items()}
    codes = {index: code for index, style in enumerate(book.xf_list) if is_telling(code := known[style.format_key])}

    def looks(name: str) -> Iterator[Look]:
        sheet = book.sheet_by_name(name)
        for row in range(sheet.nrows if codes else 0):
            for column, kind in enumerate(sheet.row_types(row)):
                if kind == xlrd.XL_CELL_NUMBER and (code := codes.get(sheet.cell_xf_index(row, column))):
                    yield Look(row, column, code)
        for (row, column), runs in sheet.rich_text_runlist_map.items():
            yield Look(row, column, text=_xls_text(book, sheet.cell_value(row, column), runs))
        book.unload_sheet(name)

    return looks


def _xls_text(book: Any, text: str, runs: list[tuple[int, int]]) -> str:
    """Each run is where it starts, and its font."""
    parts = [text[: runs[0][0]] if runs else text]
    for (start, font), (end, _) in itertools.pairwise([*runs, (len(text), 0)]):
        script = _ESCAPEMENTS.get(book.font_list[font].escapement)
        parts.append(script.around(text[start:end]) if script else text[start:end])
    return resolved("".join(parts))
