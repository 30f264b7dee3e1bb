"""Rewrites what striprtf would flatten or drop in RTF source: superscripts, subscripts and equations."""

import re

from lxml import etree
from striprtf.striprtf import rtf_to_text

from rag_ingest_dagster.text.extraction.readers.omml import MATH, equations
from rag_ingest_dagster.text.extraction.readers.packages import Node
from rag_ingest_dagster.text.extraction.readers.scripts import LOWERED, MIN_SHIFT, RAISED

_SCRIPT_WORD = re.compile(r"\\(?:super|sub|(?:up|dn)[1-9]\d*)(?![a-z])")
_SCRIPT_TOKEN = re.compile(r"\\[\\{}]|[{}]|\\(?:(super|sub|nosupersub|plain)|(up|dn)(\d{0,9}))(?![a-z]) ?")
_SCRIPTS = {"super": RAISED, "up": RAISED, "sub": LOWERED, "dn": LOWERED}
_EQUATION = re.compile(r"\{\\mmath(?![a-zA-Z])")
_GROUP_TOKEN = re.compile(r"\\[\\{}]|\}|\{(?:\s*(?:\\\*)?\\m([a-zA-Z]+) ?)?")
_CODE_PAGE = re.compile(r"\\ansicpg\d+")


def with_scripts_marked(source: str) -> str:
    if not _SCRIPT_WORD.search(source):
        return source
    # For each open group, the control word that has moved its text.
    groups = [""]

    def marked(token: re.Match[str]) -> str:
        before = groups[-1]
        if token[0] == "{":
            groups.append(before)
        elif token[0] == "}" and len(groups) > 1:
            groups.pop()
            return _change(before, groups[-1]) + "}"
        elif token[1] or (token[2] and int(token[3] or MIN_SHIFT) >= MIN_SHIFT):
            groups[-1] = token[1] or token[2]
        elif token[2] and before in ("up", "dn"):
            groups[-1] = ""
        return token[0] + _change(before, groups[-1])

    return _SCRIPT_TOKEN.sub(marked, source)


def _change(before: str, after: str) -> str:
    old, new = _SCRIPTS.get(before), _SCRIPTS.get(after)
    return "" if old == new else (old.closing if old else "") + (new.opening if new else "")


def with_equations_as_text(source: str) -> str:
    code_page = found[0] if (found := _CODE_PAGE.search(source, 0, 1000)) else ""
    parts: list[str] = []
    position = 0
    while start := _EQUATION.search(source, position):
        root, end = _tree(source, start.start(), code_page)
        text = " ".join(text for _, text in equations(root))
        parts += source[position : start.start()], "{" + re.sub(r"[\\{}]", r"\\\g<0>", text) + "}"
        position = end
    return "".join([*parts, source[position:]])


def _tree(source: str, position: int, code_page: str) -> tuple[Node, int]:
    """An equation's groups are named after the elements of Office Math, so they are read as those."""
    root = etree.Element("equation")
    open_groups = [root]
    for token in _GROUP_TOKEN.finditer(source, position):
        if token[0].startswith("\\"):
            continue
        node = open_groups[-1]
        if token.start() > position and next(node.iterancestors(f"{MATH}mathPict"), None) is None:
            text = rtf_to_text(f"{{\\rtf1{code_page}{{{source[position : token.start()]}}}}}", errors="replace")
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            text = "".join(filter(str.isprintable, text))
            if node.getparent() is not None and node.getparent().tag.endswith("Pr"):
                node.set(f"{MATH}val", node.get(f"{MATH}val", "") + text.strip())
            elif text:
                etree.SubElement(node, f"{MATH}t").text = text
        position = token.end()
        if token[0] != "}":
            open_groups.append(etree.SubElement(node, MATH + token[1]) if token[1] else node)
            continue
        open_groups.pop()
        if len(open_groups) == 1:
            break
    return root, position
