"""Markdown, without what it shows as struck out or does not show."""

import itertools
import re

from rag_ingest_dagster.domain.text import Extraction
from rag_ingest_dagster.text.extraction.readers.marks import closed, gap
from rag_ingest_dagster.text.markdown import parse_markdown

_SAME_PARAGRAPH = r"(?!\n[ \t\r]*+\n)"
_UNSEEN = re.compile(
    rf"""(?P<kept> \\. | (?<!`)(?P<ticks>`++) (?>{_SAME_PARAGRAPH}[^`])*+ (?P=ticks) )
    | (?<!~)~~(?![~\s]) (?>{_SAME_PARAGRAPH}(?!~~).)++ (?<=\S)~~
    | <(?P<tag>del|s|strike)> (?>(?!</?(?P=tag)>).)*+ </(?P=tag)>
    | <!-- (?>(?!<!--|-->).)*+ -->""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def read_text(markdown: str) -> Extraction:
    parsed = parse_markdown(markdown)
    if not re.search("~~|<!--|</[dsDS]", markdown):
        return parsed
    parts = []
    for is_code, blocks in itertools.groupby(parsed.blocks, lambda block: block.kind == "code"):
        text = "".join(block.text for block in blocks)
        parts.append(text if is_code else closed(_UNSEEN.sub(lambda found: found["kept"] or gap(), text)))
    return parse_markdown("".join(parts))
