"""However the heuristics arrange a page or a table, every word comes out exactly once."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from rag_ingest_dagster.text.extraction.readers.layout import Span, page_blocks
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def words(blocks):
    return [word for block in blocks for word in block.text.split() if word != "|"]


@seeded
@given(st.lists(st.lists(st.sampled_from(["", " ", "w", "1"]), max_size=6), max_size=12), st.integers(1, 9))
def test_tables(shapes, repeats):
    serial = itertools.count()
    rows = [[f"{cell}{next(serial)}" if cell.strip() else cell for cell in row] for row in shapes * repeats]
    assert words(table_blocks(rows)) == [cell for row in rows for cell in row if cell.strip()]


place = st.tuples(st.sampled_from([0, 200, 400]), st.sampled_from([30, 180, 180, 380]), st.integers(0, 40))


@seeded
@given(st.lists(st.tuples(place, st.sampled_from([0.1, 10, 10, 24])), min_size=20, max_size=60))
def test_pages(shapes):
    spans = [
        Span(f"{'w' * (width // 6)}{number}", left, left + width, 12 * row, height)
        for number, ((left, width, row), height) in enumerate(shapes)
    ]
    assert sorted(words(page_blocks(spans, 1))) == sorted(span.text for span in spans)
