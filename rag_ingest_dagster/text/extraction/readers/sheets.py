"""Workbooks: XLSX, XLS and ODS."""

import datetime
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers.cell_looks import Look, Note, looks_of
from rag_ingest_dagster.text.extraction.readers.marks import resolved
from rag_ingest_dagster.text.extraction.readers.number_formats import formatted
from rag_ingest_dagster.text.extraction.readers.packages import open_package
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks


def read(path: Path, job: Job) -> Extraction:
    if zipfile.is_zipfile(path):
        open_package(path, job).close()
    blocks: list[Block] = []
    # First, because calamine takes some XLS files with a password for damaged ones.
    with looks_of(path) as looks:
        workbook = _workbook(path)
        for index, sheet in enumerate(workbook.sheets_metadata):
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
                notes: dict[object, list[str]] = {}
                rows = _rows(workbook.get_sheet_by_index(index), _setting_notes_aside(looks(sheet.name), notes))
                said = dict.fromkeys(text for texts in notes.values() for text in texts)
                if content := [*table_blocks(rows), *map(Block, said)]:
                    blocks += [Block(sheet.name, "heading", 1), *content]
                job.progress((index + 1) / len(workbook.sheet_names))
    return Extraction(tuple(blocks))


def _setting_notes_aside(found: Iterable[Look | Note], notes: dict[object, list[str]]) -> Iterator[Look]:
    """By their cells, and without those of hidden ones. In passing, since a sheet's looks are streamed once."""
    for each in found:
        if isinstance(each, Look):
            if each.hidden:
                notes.pop((each.row, each.column), None)
            yield each
        elif text := resolved(each.text).strip():
            notes.setdefault(each.cell, []).append(text)


def _workbook(path: Path) -> CalamineWorkbook:
    try:
        # Given a path, calamine would go by its extension.
        with path.open("rb") as file:
            return CalamineWorkbook.from_filelike(file)
    except PasswordError:
        raise encrypted() from None


def _rows(sheet: CalamineSheet, looks: Iterable[Look]) -> list[list[str]]:
    values = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for look in looks:
        if 0 <= look.row - top < len(values) and 0 <= look.column - left < len(values[0]):
            value = values[look.row - top][look.column - left]
            shown: str | None = look.text
            if look.code and isinstance(value, int | float) and not isinstance(value, bool):
                shown = formatted(value, look.code)
            values[look.row - top][look.column - left] = resolved(shown) if shown else value
    rows = [[_shown(value) for value in row] for row in values]
    # A cell merged downwards labels each of its rows, and they may end in different chunks.
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                if any(row):
                    row[column - left] = rows[first - top][column - left]
    return rows


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        # A spreadsheet shows 15 digits, which hides the error of binary fractions.
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)
