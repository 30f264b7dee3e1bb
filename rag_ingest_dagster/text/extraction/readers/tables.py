"""Rows of cells to table blocks whose first line is the header."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.text.extraction.readers.marks import closed

Row = dict[int, str]
"""The filled cells, by column."""

_MAX_TITLE_ROWS = 10
_SAMPLE_ROWS = 50


@dataclass
class _Table:
    """Only the first rows are kept as cells; as tab-separated lines, the rest take a tenth of the memory."""

    head: list[Row] = field(default_factory=list)
    tail: list[str] = field(default_factory=list)
    columns: set[int] = field(default_factory=set)
    tail_columns: set[int] = field(default_factory=set)

    def add(self, row: Row) -> None:
        self.columns.update(row)
        if len(self.head) < _SAMPLE_ROWS:
            self.head.append(row)
        else:
            self.tail_columns.update(row)
            self.tail.append("\t".join([row.get(column, "") for column in range(max(row) + 1)]))

    def blocks(self, page: int | None) -> Iterator[Block]:
        titles = _count_titles(self.head)
        yield from (Block(" ".join(row.values()), page=page) for row in self.head[:titles])
        columns = sorted(self.tail_columns.union(*self.head[titles:]))
        rows = itertools.chain(self.head[titles:], (dict(enumerate(line.split("\t"))) for line in self.tail))
        lines = (" | ".join([row.get(column, "") for column in columns]).strip() for row in rows)
        yield Block("\n".join(lines), "table", page=page)


def table_blocks(rows: Iterable[Sequence[str]], page: int | None = None) -> list[Block]:
    """Drops empty rows and columns, and sets titles apart from the table below them."""
    tables: list[_Table] = []
    for filled, group in itertools.groupby(map(_filled, rows), bool):
        if filled:
            run = iter(group)
            opening = list(itertools.islice(run, _SAMPLE_ROWS))
            if not tables or _starts_another(tables[-1], opening):
                tables.append(_Table())
            for row in itertools.chain(opening, run):
                tables[-1].add(row)
    return [block for table in tables for block in table.blocks(page)]


def _filled(cells: Sequence[str]) -> Row:
    return {column: text for column, cell in enumerate(cells) if cell and (text := " ".join(closed(cell).split()))}


def _starts_another(table: _Table, rows: list[Row]) -> bool:
    """An empty row ends a table only if what follows has a title, or a header wider than the table."""
    if len(table.head) < 2 or len(table.columns) < 2 or len(rows) < 2:
        return False
    if len(table.head) <= _MAX_TITLE_ROWS and _count_titles(table.head + rows) >= len(table.head):
        return False
    titles = _count_titles(rows)
    return _is_worded(rows[titles]) and (titles > 0 or not rows[titles].keys() <= table.columns)


def _count_titles(rows: list[Row]) -> int:
    """The leading rows that are far narrower than the header after them."""
    width = max(map(len, rows))
    first_column = min(map(min, rows))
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


def _is_worded(row: Row) -> bool:
    return all(any(map(str.isalpha, cell)) for cell in row.values())
