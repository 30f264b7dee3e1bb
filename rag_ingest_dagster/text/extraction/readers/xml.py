"""XML of any vocabulary: records become `name: value` lines, and prose stays prose."""

import html.entities
import re
from collections.abc import Iterator

from lxml import etree

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.readers.formulas import local_name, mathml_text
from rag_ingest_dagster.text.extraction.readers.marks import LOWERED, RAISED, gap, resolved_blocks
from rag_ingest_dagster.text.extraction.readers.packages import Node, parse_xml

_DECLARATION = re.compile(r"\s*(?:<\?xml\s[^>]*>)?")
_PROSE = {"p", "para"}
_SCRIPTS = {"sup": RAISED, "superscript": RAISED, "sub": LOWERED, "subscript": LOWERED}
_STRUCK = ("strikethrough", "strike", "del")
_NOT_TEXT = ("{*}binary", "{*}script", etree.ProcessingInstruction)


def read_text(text: str) -> Extraction:
    if not text.strip():
        return Extraction(())
    try:
        root = parse_xml(_DECLARATION.sub("", text, count=1).encode())
    except etree.XMLSyntaxError as error:
        raise TerminalError(f"corrupt XML at line {error.lineno}; mend it there") from None
    etree.strip_elements(root, *_NOT_TEXT, with_tail=False)
    _expand_entities(root)
    _keep_numbers_apart(root)
    return Extraction(resolved_blocks(_blocks(root)))


def _expand_entities(root: Node) -> None:
    """One level deep, and only those whose text is in the document or in HTML: nothing is fetched or multiplied."""
    subset = root.getroottree().docinfo.internalDTD
    declared = {entity.name: entity.content for entity in subset.iterentities()} if subset is not None else {}
    for entity in list(root.iter(etree.Entity)):
        text = declared.get(entity.name) or html.entities.html5.get(f"{entity.name};", "")
        entity.tail = text + (entity.tail or "")
    etree.strip_elements(root, etree.Entity, with_tail=False)


def _keep_numbers_apart(root: Node) -> None:
    for math in root.findall(".//{http://www.w3.org/1998/Math/MathML}math"):
        text = mathml_text(math)
        math.clear(keep_tail=True)
        math.text = text
    for node in root.findall(".//{*}a[@type='note']"):
        node.text = f" {node.text or ''}"
    for node in list(root.iterdescendants(*(f"{{*}}{name}" for name in (*_SCRIPTS, *_STRUCK)))):
        # In a record, `sub` is a field like any other.
        before = node.getparent().text if node.getprevious() is None else node.getprevious().tail
        if (before or "").strip() or local_name(node.getparent()) in _PROSE:
            script, text = _SCRIPTS.get(local_name(node)), "".join(node.itertext())
            node.clear(keep_tail=True)
            node.text = script.around(text) if script else gap(text)


def _blocks(node: Node) -> Iterator[Block]:
    if _is_leaf(node):
        yield Block("\n".join(_lines(node)))
        return
    lines = _attributes(node)
    for child in node:
        if _is_leaf(child) and local_name(child) not in _PROSE:
            lines += [", ".join(_lines(child))] if child.attrib else _lines(child)
        else:
            yield Block("\n".join(lines))
            lines = []
            yield from _blocks(child)
    yield Block("\n".join(lines))


def _is_leaf(node: Node) -> bool:
    """Text between the children makes them inline markup."""
    texts = (node.text, *(child.tail for child in node))
    return len(node) == 0 or local_name(node) in _PROSE or any(text and text.strip() for text in texts)


def _lines(leaf: Node) -> list[str]:
    text = " ".join("".join(leaf.itertext()).split())
    if local_name(leaf) in _PROSE:
        return [text]
    return [f"{local_name(leaf)}: {text}", *_attributes(leaf)] if text else _attributes(leaf)


def _attributes(node: Node) -> list[str]:
    # Those in a namespace, such as schema locations, are for programs.
    return [f"{name}: {value}" for name, value in node.items() if not name.startswith("{") and value.strip()]
