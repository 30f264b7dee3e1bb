"""Finds the structure of Markdown or plain text, in one pass and without rewriting it.

A block is a slice of the input, with its markup and the line breaks after it, so the blocks add up to the input again.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rag_ingest_dagster.domain.text import Block, Extraction

LINE = re.compile(r"[^\r\n]*+(?:\r\n|[\r\n])|[^\r\n]++")
TABLE_RULE = re.compile(r"(?=[^|]*+\|)\s*+\|?+\s*+:?-++:?\s*+(?>\|\s*+:?-++:?\s*+)*+\|?\s*+")

_ATX = re.compile(r" {0,3}(#{1,6})[ \t]++(?=\S)")
_UNDERLINE = re.compile(r" {0,3}(?:={2,}+|-{2,}+)\s*+")
_FENCE = re.compile(r"\s*+(?:(?:[-*+]|\d{1,9}[.)]) ++)?(`{3,}+(?![^`]*+`)|~{3,}+)")
_NOT_A_TITLE = re.compile(r"\s*+(?:>|(?:[-*+]|\d{1,9}[.)])\s|[-=*_]{2,}+\s*+$)")
_FRONT_MATTER_START = re.compile(r"(---|\+\+\+)[ \t]*+(?=[\r\n]++(?>#[^\r\n]*+[\r\n]++)*+[\w-]++ *+[:=])")
_FRONT_MATTER_TITLE = re.compile(r"[\r\n]title *+[:=][ \t]*+(?:[>|][-+]?[\r\n]++[ \t]++)?([^\r\n]*+)", re.IGNORECASE)
_HEADING_ID = re.compile(r"\{:? ?#[^{}]*+\}$")


class _Start(NamedTuple):
    position: int
    kind: Literal["heading", "paragraph", "code", "table"]
    level: int = 0


def parse_markdown(text: str) -> Extraction:
    text = text.removeprefix("\ufeff").strip()
    front_matter = _front_matter(text)
    starts = [*([_Start(0, "code")] if front_matter else []), *_block_starts(text, len(front_matter))]
    ends = [*(start.position for start in starts[1:]), len(text)]
    blocks = tuple(
        Block(text[start.position : end], start.kind, start.level) for start, end in zip(starts, ends, strict=False)
    )
    return Extraction(blocks, _declared_title(front_matter) or _first_top_heading(blocks))


def heading_name(heading: Block) -> str:
    """A heading's words on one line, whether it is bare or has its Markdown marks."""
    name = heading.text.strip()
    if (marks := _ATX.match(name)) and len(marks[1]) == heading.level:
        name = name[marks.end() :]
        if (unclosed := name.rstrip("#")).endswith(" "):
            name = unclosed.rstrip()
    elif len(lines := name.splitlines()) == 2 and _UNDERLINE.fullmatch(lines[1]):
        name = lines[0].rstrip()
    return " ".join(_HEADING_ID.sub("", name).split())


def _front_matter(text: str) -> str:
    if opening := _FRONT_MATTER_START.match(text):
        closing = re.compile(rf"[\r\n]{re.escape(opening[1])}[ \t]*+(?:\r\n|[\r\n]|\Z)").search(text, opening.end())
        if closing:
            return text[: closing.end()]
    return ""


def _declared_title(front_matter: str) -> str | None:
    if not (found := _FRONT_MATTER_TITLE.search(front_matter)):
        return None
    title = found[1].strip()
    return title[1:-1] if len(title) > 1 and title[0] == title[-1] and title[0] in "\"'" else title


def _first_top_heading(blocks: tuple[Block, ...]) -> str | None:
    top = min((block for block in blocks if block.kind == "heading"), key=lambda block: block.level, default=None)
    return (heading_name(top) or None) if top else None


def _block_starts(text: str, position: int) -> Iterator[_Start]:
    # A block is announced only once its first two lines are known: the second can make a heading or a table of it.
    inside: str | None = None
    fence = ""
    line = LINE.match(text, position)
    while line:
        content, following = line[0], LINE.match(text, line.end())
        if fence:
            if (closing := content.strip()).startswith(fence) and not closing.strip(fence[0]):
                fence = ""
        elif content.isspace():
            inside = None
        elif opening := _FENCE.match(content):
            yield _Start(line.start(), "code")
            inside, fence = None, opening[1]
        elif marks := _ATX.match(content):
            yield _Start(line.start(), "heading", len(marks[1]))
            inside = None
        elif "|" in content and inside == "table":
            pass
        elif "|" in content and following and TABLE_RULE.fullmatch(following[0]):
            yield _Start(line.start(), "table")
            inside = "table"
        elif inside != "paragraph":
            if following and _UNDERLINE.fullmatch(following[0]) and not _NOT_A_TITLE.match(content):
                yield _Start(line.start(), "heading", 1 if "=" in following[0] else 2)
                inside, following = None, LINE.match(text, following.end())
            else:
                yield _Start(line.start(), "paragraph")
                inside = "paragraph"
        line = following
