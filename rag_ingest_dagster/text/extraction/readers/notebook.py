"""Jupyter notebooks: prose, code, and the text of what the code printed or returned."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.embedded import without_base64
from rag_ingest_dagster.text.extraction.readers import commonmark, html
from rag_ingest_dagster.text.markdown import heading_name

# What Python prints for a figure, a widget or any object that has no text: <Figure size 640x480 with 1 Axes>.
_PLACEHOLDER = re.compile(r"\s*\[?<[^\n]*>\]?\s*")
_WIDGET = "application/vnd.jupyter.widget-view+json"


def read_text(text: str) -> Extraction:
    if not text.strip():
        return Extraction(())
    try:
        notebook = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise TerminalError(f"corrupt notebook at line {error.lineno}; mend it there, or save it again") from None
    if not isinstance(notebook, dict) or notebook.keys().isdisjoint(("cells", "worksheets")):
        raise TerminalError("corrupt notebook: it has no cells; save it again from Jupyter, or name it .json")
    # Until format 4, cells were on worksheets.
    cells = [cell for sheet in notebook.get("worksheets") or [notebook] for cell in sheet.get("cells") or ()]
    blocks = tuple(block for cell in cells for block in _cell(cell))
    heading = next((heading_name(block) for block in blocks if block.level == 1), None)
    return Extraction(blocks, _joined((notebook.get("metadata") or {}).get("title")) or heading)


def _joined(lines: Any) -> str:
    if isinstance(lines, str) or not lines:
        return lines or ""
    # Format 2 kept lines without their ends.
    return ("" if any("\n" in line or "\r" in line for line in lines) else "\n").join(lines)


def _cell(cell: dict[str, Any]) -> Iterator[Block]:
    source = _joined(cell.get("source") or cell.get("input"))
    if cell.get("cell_type") == "markdown":
        yield from _prose(source)
    elif cell.get("cell_type") == "heading":
        yield Block(source, "heading", cell.get("level", 1))
    else:
        yield Block(source.strip("\n"), "code" if cell.get("cell_type") == "code" else "paragraph")
    for output in cell.get("outputs") or ():
        yield from _output(output)


def _prose(markdown: str) -> tuple[Block, ...]:
    # The empty line keeps a cell's end apart from the next cell's start.
    return commonmark.read_text(f"{without_base64(markdown).strip()}\n\n").blocks


def _output(output: dict[str, Any]) -> Iterator[Block]:
    forms = output.get("data") or {}
    plain = _joined(forms.get("text/plain") or output.get("text"))
    is_placeholder = output.get("output_type") != "stream" and bool(_PLACEHOLDER.fullmatch(plain))
    if "ename" in output:
        yield Block(f"{output['ename']}: {output.get('evalue', '')}", "code")
    elif "text/markdown" in forms:
        yield from _prose(_joined(forms["text/markdown"]))
    elif "text/html" in forms and (is_placeholder or not plain or "<table" in _joined(forms["text/html"])):
        yield from html.read_text(_joined(forms["text/html"])).blocks
    elif not is_placeholder and _WIDGET not in forms:
        # A progress bar writes its line over and over.
        lines = (line.rstrip("\r").rpartition("\r")[2] for line in plain.split("\n"))
        yield Block("\n".join(lines).strip("\n"), "code")
