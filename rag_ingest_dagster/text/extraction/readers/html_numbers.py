"""What a web page says by position: superscripts, subscripts, footnote marks and equations."""

import re
from functools import lru_cache

from lxml import etree

from rag_ingest_dagster.text.extraction.readers.formulas import local_name, mathml_text
from rag_ingest_dagster.text.extraction.readers.marks import LOWERED, RAISED, Script
from rag_ingest_dagster.text.extraction.readers.packages import Node

_TAGS = {"sup": RAISED, "sub": LOWERED}
_ALIGNED = re.compile(r"vertical-align\s*:\s*(?:(super)|sub)\b", re.IGNORECASE)
_LENGTH = r"\s*:\s*(-?)0*\.?0*[1-9][\d.]*(?:em|ex|%|pt|px)"
_SHIFTED = re.compile(rf"(?<![\w-])(vertical-align|top|bottom){_LENGTH}", re.IGNORECASE)
_RELATIVE = re.compile(r"position\s*:\s*relative", re.IGNORECASE)
_SMALLER = re.compile(r"font-size\s*:\s*(?:0?\.[4-8]\d*r?em|[4-8]\d(?:\.\d+)?%|smaller|x+-small)", re.IGNORECASE)
_CLASS_SELECTOR = re.compile(r"(?:span|a|small)?\.([\w-]+)")
_NOTE_LINK = re.compile(r"note-?(?:ref|anchor)|fn-?(?:ref|anchor)|MsoFootnoteReference", re.IGNORECASE)
_NOTE_MARK = re.compile(r"\d{1,4}|[a-z]|[ivx]{1,5}")
_INLINE = ("sup", "sub", "span", "a", "small", "font", "i", "b", "em", "strong")


def write_equations(root: Node) -> None:
    """Comes before hidden elements go, because a page may hide the MathML and show a drawing of it."""
    for script in root.xpath("//script[starts-with(@type, 'math/tex')]"):
        _replace(script, f" {script.text or ''} ")
    for math in [node for node in root.iter(etree.Element) if node.tag.endswith("math") and local_name(node) == "math"]:
        if (holder := math.getparent()) is None:
            continue
        _replace(math, mathml_text(math))
        if "mathml" in holder.get("class", "").lower():
            holder.attrib.pop("style", None)
            for drawing in holder.xpath("../*[@aria-hidden='true']"):
                drawing.drop_tree()


def stylesheets(root: Node) -> str:
    """One that is not for every screen is written as the conditional rule that it is."""
    sheets = ((style.get("media", "").lower().split(","), style.text or "") for style in root.iter("style"))
    return "\n".join(
        css if {"", "all", "screen"} & set(map(str.strip, media)) else f"@media other {{{css}}}"
        for media, css in sheets
    )


@lru_cache(maxsize=4)
def script_classes(css: str) -> dict[str, Script]:
    """Exports from word processors raise text by a class, and have no `sup`."""
    classes: dict[str, Script] = {}
    for rule in css.split("}"):
        selectors, _, declarations = rule.rpartition("{")
        if script := _aligned(declarations):
            plain = (_CLASS_SELECTOR.fullmatch(each.strip()) for each in re.split(r"[,{;/]", selectors))
            classes |= {selector[1]: script for selector in plain if selector}
    return classes


def mark_scripts(root: Node, classes: dict[str, Script]) -> None:
    for node in list(root.iter(*_INLINE)):
        if not (script := _script(node, classes)) and not (node.tag in ("a", "span") and _is_note_link(node)):
            continue
        text = node.text_content().strip()
        if _NOTE_MARK.fullmatch(text) and script != LOWERED and _leads_to_a_note(node):
            _replace(node, node.text_content().replace(text, f"[{text}]"))
        elif script and not _repeats_its_parent(node, script, classes):
            node.text = script.opening + (node.text or "")
            etree.SubElement(node, "span").text = script.closing


def _script(node: Node, classes: dict[str, Script]) -> Script | None:
    by_class = next((classes[name] for name in node.get("class", "").split() if name in classes), None)
    return _TAGS.get(node.tag) or _aligned(node.get("style", "")) or by_class


def _aligned(declarations: str) -> Script | None:
    if found := _ALIGNED.search(declarations):
        return RAISED if found[1] else LOWERED
    # Books move smaller letters by a length. At full size, that only lines things up.
    if not _SMALLER.search(declarations) or not (found := _SHIFTED.search(declarations)):
        return None
    side = found[1].lower()
    if side != "vertical-align" and not _RELATIVE.search(declarations):
        return None
    return RAISED if bool(found[2]) == (side == "top") else LOWERED


def _repeats_its_parent(node: Node, script: Script, classes: dict[str, Script]) -> bool:
    parent = node.getparent()
    if parent is None or _script(parent, classes) != script:
        return False
    return bool(parent.text_content().strip(script.around(" ")) == node.text_content().strip())


def _is_note_link(node: Node) -> bool:
    if any(_NOTE_LINK.search(node.get(name, "")) for name in ("class", "role", "epub:type")):
        return True
    # A note begins with a link back to its mark, and often with no space after that.
    runs_on = (node.tail or "")[:1].isalnum()
    return runs_on and node.get("href", "").startswith("#") and bool(node.text_content().isdecimal())


def _leads_to_a_note(node: Node) -> bool:
    links = [*node.iter("a"), *node.iterancestors("a")]
    return _is_note_link(node) or any(
        "#" in link.get("href", "") and len(link.text_content().strip()) <= len("[1234]") for link in links
    )


def _replace(node: Node, text: str) -> None:
    node.clear(keep_tail=True)
    node.tag, node.text = "span", text
