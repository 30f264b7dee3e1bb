"""Workbooks: XLSX, XLS and ODS."""

import datetime
import zipfile
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers.packages import open_package, refuse_encrypted_office
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks


def read(path: Path, job: Job) -> Extraction:
    refuse_encrypted_office(path)
    if zipfile.is_zipfile(path):
        open_package(path, job).close()
    try:
        # Given a path, calamine would go by its extension.
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
    except PasswordError:
        raise encrypted() from None
    blocks: list[Block] = []
    for index, sheet in enumerate(workbook.sheets_metadata):
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            if tables := table_blocks(_rows(workbook.get_sheet_by_index(index))):
                blocks += [Block(sheet.name, "heading", 1), *tables]
            job.progress((index + 1) / len(workbook.sheet_names))
    return Extraction(tuple(blocks))


def _rows(sheet: CalamineSheet) -> list[list[str]]:
    rows = [[_shown(value) for value in row] for row in sheet.to_python()]
    top, left = sheet.start or (0, 0)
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
    return str(value)
