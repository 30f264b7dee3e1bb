"""Rows of cells to table blocks whose first line is the header."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from rag_ingest_dagster.domain.text import Block

Row = dict[int, str]
"""The filled cells, by column."""

_MAX_TITLE_ROWS = 10


def table_blocks(rows: Iterable[Sequence[str]], page: int | None = None) -> list[Block]:
    """Drops empty rows and columns, and sets titles apart from the table below them."""
    blocks = []
    for table in _tables(map(_filled, rows)):
        titles = _count_titles(table)
        blocks += [Block(" ".join(row.values()), page=page) for row in table[:titles]]
        columns = sorted(_columns(table[titles:]))
        lines = (" | ".join(row.get(column, "") for column in columns).strip() for row in table[titles:])
        blocks.append(Block("\n".join(lines), "table", page=page))
    return blocks


def _filled(cells: Sequence[str]) -> Row:
    return {column: text for column, cell in enumerate(cells) if cell and (text := " ".join(cell.split()))}


def _columns(rows: list[Row]) -> set[int]:
    return set(itertools.chain.from_iterable(rows))


def _tables(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """An empty row ends a table only if what follows has a title, or a header wider than the table."""
    table: list[Row] = []
    columns: set[int] = set()
    for filled, run in itertools.groupby(rows, bool):
        if not filled:
            continue
        group = list(run)
        if len(table) > 1 and len(columns) > 1 and len(group) > 1:
            titles = _count_titles(group)
            header = group[titles]
            if _is_worded(header) and (titles or not header.keys() <= columns) and not _is_preamble(table, group):
                yield table
                table, columns = [], set()
        table += group
        columns |= _columns(group)
    if table:
        yield table


def _count_titles(rows: list[Row]) -> int:
    """The leading rows that are far narrower than the header after them."""
    sample = rows[: 5 * _MAX_TITLE_ROWS]
    width = max(map(len, sample))
    first_column = min(_columns(sample))
    for index, row in enumerate(rows[: min(_MAX_TITLE_ROWS + 1, len(rows) - 1)]):
        # Over two columns, a lone cell in the second is a header with an empty corner.
        alone = len(row) == 1 and (width > 2 or (width == 2 and first_column in row))
        labelled = len(row) == 2 and width > 2 and (row[min(row)].endswith(":") or width > 4)
        if not alone and not labelled:
            return index + _is_upper_header(rows[index : index + 3], width, first_column)
    return 0


def _is_upper_header(rows: list[Row], width: int, first_column: int) -> bool:
    """Whether the first row only groups the columns, which the second names."""
    if len(rows) < 3 or len(rows[0].keys() | {first_column}) >= width:
        return False
    return len(rows[1]) == width and _is_worded(rows[1]) and not _is_worded(rows[2])


def _is_preamble(rows: list[Row], following: list[Row]) -> bool:
    return len(rows) <= _MAX_TITLE_ROWS and _count_titles(rows + following) >= len(rows)


def _is_worded(row: Row) -> bool:
    return all(any(map(str.isalpha, cell)) for cell in row.values())
