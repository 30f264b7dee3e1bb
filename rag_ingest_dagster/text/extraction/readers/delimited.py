"""CSV and TSV, with whichever separator the file really has."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator

from rag_ingest_dagster.domain.text import Extraction
from rag_ingest_dagster.text.embedded import without_base64
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks

# The comma loses a tie, since it also stands inside numbers and names.
_SEPARATORS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\1*\n', re.IGNORECASE)
_LINE = re.compile(r".*\n|.+")
_SAMPLE_CHARS = 200_000


def read_text(text: str) -> Extraction:
    # A `data:` address holds two of the separators, and would fill the sample.
    text = without_base64(text.replace("\0", ""))
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    if hint := _EXCEL_HINT.match(text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(text[:_SAMPLE_CHARS], candidate))
    return Extraction(tuple(table_blocks(_rows(text, separator))))


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader((line[0] for line in _LINE.finditer(text)), delimiter=separator, skipinitialspace=True)


def _regularity(sample: str, separator: str) -> float:
    """The share of rows that have the commonest number of cells. csv.Sniffer gives up on a title or a ragged row."""
    rows = [row for row in itertools.islice(_rows(sample, separator), 200) if len(row) > 1 or "".join(row).strip()]
    widths = collections.Counter(len(row) for row in rows if len(row) > 1)
    share = max(widths.values(), default=0) / max(len(rows), 1)
    # A separator in a few rows of a one-column list is just punctuation.
    return share if 2 * widths.total() >= len(rows) else share / 100 if separator == "\t" else -share
