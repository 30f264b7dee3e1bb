"""RTF. striprtf gives flat text, so cells and headings are first marked with characters that it passes through."""

import re
from pathlib import Path

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.marks import gap, resolved, resolved_blocks
from rag_ingest_dagster.text.extraction.readers.rtf_source import (
    ASIDE,
    UNSEEN,
    text_of,
    with_equations_as_text,
    with_form_values,
    with_marks,
)
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks

# Unicode reserves these for a program's internal use.
_CELL, _ROW, _IN_TABLE, _HEADING = "\ufdd0\ufdd1\ufdd2\ufdd3"
_REWRITES = {
    # Pictures are most of a file, and striprtf would go through them a character at a time.
    r"[0-9a-fA-F]{200,}|[0-9a-fA-F]{64,}+(?:[\r\n]+[0-9a-fA-F]{64,})+": "",
    # striprtf's own treatment of links takes quadratic time.
    r"(\\fldinst[^}]{0,300}?)HYPERLINK": r"\1",
    r"\{(?=[^{}]{0,300}?\\deleted\b)[^{}]*\}": "",
    # OpenOffice names a character style so, for which striprtf would drop the text that has it.
    r"(?<![{\\])\\\*(?=\\cs\d)": "",
    r"(?<!\\)\\cell(?![a-z]) ?": _CELL,
    r"(?<!\\)\\nest(?:cell|row)(?![a-z]) ?": "{ }",
    r"(?<!\\)\\row(?![a-z]) ?": _ROW + r"\\par ",
    r"(?<!\\)\\intbl(?![a-z]) ?": _IN_TABLE,
    r"(?<!\\)\\outlinelevel([0-8]) ?": _HEADING + r"\1",
}
_UNSEEN = re.compile("{0}([^{0}{1}]*+){1}?".format(*UNSEEN))
_ASIDE_OR_END = re.compile("({0}[^{0}{1}]*+{1}|[\n{2}])".format(*ASIDE, _CELL))
# The ends of paragraphs, and the marks of tables, headings, scripts and asides.
_STRUCTURE = re.compile("(\n|\ufdd3\\d|[\ufdd0-\ufdda])")


def read(path: Path, job: Job) -> Extraction:
    return read_rtf(path.read_bytes())


def read_rtf(data: bytes) -> Extraction:
    source = data.removeprefix(b"\xef\xbb\xbf").strip().decode("latin-1")
    if not source.startswith("{\\rtf"):
        raise TerminalError("corrupt file: it is not RTF; save it again and upload it")
    if "\\bin" not in source:
        # As escapes, raw bytes are decoded in their font's code page.
        source = re.sub(r"[\x80-\xff]", lambda byte: f"\\'{ord(byte[0]):02x}", source)
    for pattern, replacement in _REWRITES.items():
        source = re.sub(pattern, replacement, source)
    text = text_of(with_marks(with_equations_as_text(with_form_values(source))))
    return Extraction(resolved_blocks(_blocks(_with_asides_moved(_without_unseen(text)))))


def _without_unseen(text: str) -> str:
    def structure(found: re.Match[str]) -> str:
        return "".join(part if at % 2 else gap(part) for at, part in enumerate(_STRUCTURE.split(found[1])))

    return _UNSEEN.sub(structure, text).replace(UNSEEN.closing, "")


def _with_asides_moved(text: str) -> str:
    """They stand in the middle of a sentence. Each goes after its paragraph, or to the end of its cell."""
    parts: list[str] = []
    waiting: list[str] = []
    for piece in _ASIDE_OR_END.split(f"{text}\n"):
        if piece.startswith(ASIDE.opening):
            waiting.append(piece)
        elif piece in ("\n", _CELL):
            parts += *(("\n" if piece == "\n" else " ") + aside for aside in waiting), piece
            waiting = []
        else:
            parts.append(piece)
    return "".join(parts).replace(ASIDE.opening, "").replace(ASIDE.closing, "")


def _blocks(text: str) -> list[Block]:
    blocks: list[Block] = []
    table: list[str] = []
    in_row = False
    for line in [*text.split("\n"), ""]:
        heading = re.search(f"{_HEADING}(\\d)", line)
        plain = re.sub(f"{_HEADING}\\d|{_IN_TABLE}", "", line).strip()
        if in_row or any(mark in line for mark in (_CELL, _ROW, _IN_TABLE)):
            table.append(plain)
            in_row = _ROW not in line
            continue
        blocks += _table(table)
        table = []
        plain = resolved(plain).strip()
        blocks.append(Block(plain, "heading", int(heading[1]) + 1) if heading else Block(plain))
    return blocks + _table(table)


def _table(lines: list[str]) -> list[Block]:
    return table_blocks(row.split(_CELL) for row in " ".join(lines).split(_ROW))
