"""JSON and JSON Lines, as a paragraph of `key: value` lines for each record."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block, Extraction

_VALUE_START = re.compile(r"\S")


def read_text(text: str) -> Extraction:
    # Numbers stay as they were written: 4.50 is not searched for as 4.5.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
    blocks: list[Block] = []
    position = 0
    while start := _VALUE_START.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise TerminalError(f"corrupt JSON at {place}{_cause(text, error.pos)}; mend it there") from None
        blocks += _records(value, "")
    return Extraction(tuple(blocks))


def _cause(text: str, position: int) -> str:
    """The usual ways in which a file is nearly JSON."""
    rest = text[position : position + 100].lstrip()
    if rest.startswith(("//", "/*", "#")):
        return " (a comment)"
    if rest.startswith("```"):
        return " (a Markdown fence)"
    if rest.startswith(("'", "“", "”")):
        return " (a quote that is not a straight double one)"
    if re.match(r",\s*[\]}]", rest) or (rest.startswith(("]", "}")) and text[:position].rstrip().endswith(",")):
        return " (a comma before a closing bracket)"
    return "" if rest else " (it ends too early)"


def _records(value: Any, key: str) -> Iterator[Block]:
    if _is_list_of_records(value):
        for item in value:
            yield from _records(item, key)
        return
    nested: list[tuple[Any, str]] = []
    yield Block("\n".join(_lines(value, key, nested)))
    for records, name in nested:
        yield from _records(records, name)


def _lines(value: Any, key: str, nested: list[tuple[Any, str]]) -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _lines(member, f"{key}.{name}" if key else name, nested)
    elif _is_list_of_records(value):
        nested.append((value, key.rpartition(".")[2]))
    else:
        items = value if isinstance(value, list) else [value]
        shown = (json.dumps(item) if isinstance(item, bool) else item for item in items if item not in (None, ""))
        if text := ", ".join(shown):
            yield f"{key}: {text}" if key else text


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)
