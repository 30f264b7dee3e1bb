"""What lies on top of a sheet's cells: notes, comments and text boxes."""

import collections
import zipfile
from collections.abc import Iterator
from pathlib import Path

from rag_ingest_dagster.text.extraction.readers.cell_looks import cell_at, open_xls, rich_text, sheet_parts
from rag_ingest_dagster.text.extraction.readers.drawings import drawing_blocks
from rag_ingest_dagster.text.extraction.readers.opendocument import inline_text, mark_scripts, script_styles, styles_of
from rag_ingest_dagster.text.extraction.readers.opendocument_shown import drop_styled, unseen_styles
from rag_ingest_dagster.text.extraction.readers.packages import Node, mentions, office_part, related_parts, streamed
from rag_ingest_dagster.text.extraction.readers.scripts import resolved
from rag_ingest_dagster.text.extraction.sniffing import is_compound

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_XLSX_PARTS = ("xl/comments", "xl/threadedComments/", "xl/drawings/", "xl/diagrams/data")

Cell = tuple[int, int] | None
Notes = Iterator[tuple[str, Cell, str]]
"""Each with the name of its sheet, and the row and column that it is on."""


def notes_by_sheet(path: Path) -> dict[str, dict[Cell, list[str]]]:
    found: dict[str, dict[Cell, list[str]]] = collections.defaultdict(dict)
    for sheet, cell, text in _notes(path):
        if text := resolved(text).strip():
            found[sheet].setdefault(cell, []).append(text)
    return found


def _notes(path: Path) -> Notes:
    if is_compound(path):
        yield from _xls(path)
        return
    with zipfile.ZipFile(path) as archive:
        yield from _ods(archive) if "content.xml" in archive.NameToInfo else _xlsx(archive)


def _xlsx(archive: zipfile.ZipFile) -> Notes:
    for sheet, part in sheet_parts(archive).items():
        own = _attached(archive, part) if part else []
        roots = [office_part(archive, name) for each in own for name in (each, *_attached(archive, each))]
        threads = [comment for root in roots for comment in root.iter("{*}threadedComment")]
        # For older programs, each thread is repeated as a note, with advice to upgrade.
        threaded = {comment.get("ref") for comment in threads}
        for root in roots:
            notes = (note for note in root.iter("{*}comment") if note.get("ref") not in threaded)
            for note in notes:
                yield (
                    sheet,
                    cell_at(note.get("ref")),
                    rich_text(note) or "".join(note.itertext("{*}t", with_tail=False)),
                )
            yield from ((sheet, None, block.text) for block in drawing_blocks(root))
        yield from ((sheet, cell_at(each.get("ref")), each.findtext("{*}text") or "") for each in threads)


def _attached(archive: zipfile.ZipFile, part: str) -> list[str]:
    related = related_parts(archive, part).values()
    return [name for name in related if name.startswith(_XLSX_PARTS) and name.endswith(".xml")]


def _ods(archive: zipfile.ZipFile) -> Notes:
    if not mentions(archive, "content.xml", b"<office:annotation", b"<draw:"):
        return
    scripts, unseen = script_styles(archive), unseen_styles(styles_of(archive))
    rows: collections.Counter[str] = collections.Counter()
    for node in streamed(archive, "content.xml", "table-row", "shapes"):
        sheet = next(node.iterancestors(f"{_TABLE}table")).get(f"{_TABLE}name")
        is_row, column = node.tag.endswith("row"), 0
        for cell in node.iterchildren("{*}*"):
            for paragraph in filter(_is_not_a_cells_own, cell.findall(".//{*}p")):
                drop_styled(paragraph, unseen)
                mark_scripts(paragraph, scripts)
                is_note = is_row and next(paragraph.iterancestors("{*}annotation"), None) is not None
                yield sheet, (rows[sheet], column) if is_note else None, inline_text(paragraph)
            column += int(cell.get(f"{_TABLE}number-columns-repeated") or 1)
        rows[sheet] += is_row * int(node.get(f"{_TABLE}number-rows-repeated") or 1)


def _is_not_a_cells_own(paragraph: Node) -> bool:
    return not paragraph.getparent().tag.startswith(_TABLE)


def _xls(path: Path) -> Notes:
    book = open_xls(path)
    for name in book.sheet_names() if book else ():
        yield from ((name, cell, note.text) for cell, note in book.sheet_by_name(name).cell_note_map.items())
        book.unload_sheet(name)
