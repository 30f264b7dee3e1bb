"""The one place that touches unstructured: loads its partitioners offline, and turns their elements into blocks."""

import importlib
import os
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

import lxml.html

from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.text.extraction.readers.packages import Node
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks

_TOKENIZER = "unstructured.nlp.tokenize"
_MAX_COLUMN_SPAN = 100


def partition(kind: str, **arguments: Any) -> list[Any]:
    os.environ.update(DO_NOT_TRACK="1", SCARF_NO_ANALYTICS="true", UNSTRUCTURED_DISABLE_NOTICE="1")
    sys.modules.setdefault(_TOKENIZER, _offline_tokenizer())
    partitioner = getattr(importlib.import_module(f"unstructured.partition.{kind}"), f"partition_{kind}")
    # One empty language switches language detection off.
    elements: list[Any] = partitioner(languages=[""], **arguments)
    return elements


def _offline_tokenizer() -> types.ModuleType:
    """The real module imports spaCy and torch and downloads a model, only to guess which paragraphs are narrative."""
    module = types.ModuleType(_TOKENIZER)
    vars(module).update(sent_tokenize=lambda text: [text], word_tokenize=str.split, pos_tag=lambda text: [])
    return module


def element_blocks(element: Any, page: int | None = None) -> list[Block]:
    if element.category == "Table" and element.metadata.text_as_html:
        parser = lxml.html.HTMLParser(huge_tree=True)
        return table_blocks(table_rows(lxml.html.fromstring(element.metadata.text_as_html, parser=parser)), page)
    if element.category == "CodeSnippet":
        return [Block(element.text, "code", page=page)]
    if element.category == "Title":
        return [Block(" ".join(element.text.split()), "heading", (element.metadata.category_depth or 0) + 1, page)]
    return [Block(element.text.strip(), page=page)]


def table_rows(table: Node) -> Iterator[list[str]]:
    """An HTML table as a grid. A cell merged downwards is repeated, since its rows may end in different chunks."""
    above: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(table.iter("tr")):
        above = {column: merged for column, merged in above.items() if merged[1] > number}
        cells = {column: text for column, (text, _) in above.items()}
        column = 0
        for cell in row.iter("td", "th"):
            while column in cells:
                column += 1
            for inner in cell.iter("br", "p", "div", "li", "dd", "dt", "pre"):
                inner.text, inner.tail = f" {inner.text or ''}", f" {inner.tail or ''}"
            for image in cell.iter("img"):
                image.text = f" {image.get('alt', '')} "
            for offset in range(min(_span(cell, "colspan"), _MAX_COLUMN_SPAN)):
                cells[column + offset] = "" if offset else cell.text_content()
                above[column + offset] = cells[column + offset], number + _span(cell, "rowspan")
        yield [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]


def _span(cell: Node, name: str) -> int:
    digits = re.match(r"\s*(\d{1,6})", cell.get(name, ""))
    return max(int(digits[1]), 1) if digits else 1
