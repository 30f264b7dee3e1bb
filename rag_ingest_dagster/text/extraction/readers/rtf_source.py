"""Rewrites RTF source, so that what striprtf would flatten or drop comes through it as text or between marks."""

import re
from typing import NamedTuple

from lxml import etree
from striprtf.striprtf import rtf_to_text

from rag_ingest_dagster.text.extraction.readers.formulas import MATH, office_equations
from rag_ingest_dagster.text.extraction.readers.marks import LOWERED, MIN_SHIFT, RAISED, Script, box
from rag_ingest_dagster.text.extraction.readers.packages import Node

# Unicode reserves these for a program's internal use.
ASIDE, UNSEEN = Script("\ufdd9", "\ufdda"), Script("\ufddb", "\ufddc")

_TOKEN = re.compile(
    r"\\[\\{}]|(?P<aside>\{(?:\\\*)?\\(?:footnote|annotation|shptxt)(?![a-z]) ?)|[{}]"
    r"|\\(?P<word>super|sub|nosupersub|up|dn|striked?|v|plain)(?![a-zA-Z])(?P<number>\d{0,9}) ?"
)
_WORTH_MARKING = re.compile(r"\\(?:footnote|annotation|shptxt|super|sub|(?:up|dn)[1-9]\d*|striked?|v)(?![a-z])")
_SCRIPTS = {"super": RAISED, "up": RAISED, "sub": LOWERED, "dn": LOWERED}
# striprtf passes over a shape whole. Opened, its properties and its copy for older programs are still passed over.
_SHAPE = re.compile(r"\{(?:\\\*)?\\shp(?:inst|grp)?(?![a-z]) ?")
_EQUATION = re.compile(r"\{\\mmath(?![a-zA-Z])")
_GROUP_TOKEN = re.compile(r"\\[\\{}]|\}|\{(?:\s*(?:\\\*)?\\m([a-zA-Z]+) ?)?")
_CODE_PAGE = re.compile(r"\\ansicpg\d+")
_FIELD_START = re.compile(r"(?=\{\\field(?![a-z]))")
_ENTRY = re.compile(r"\{\\\*\\ffl(?![a-z]) ?((?>\\.|[^\\{}])*+)\}")
_BOX, _LIST, _AS_AT_FIRST = "1", "2", "25"


class _Group(NamedTuple):
    """What holds for the text of an open group."""

    moved_by: str = ""
    """The control word that has raised or lowered it."""
    unseen_by: frozenset[str] = frozenset()
    """Those that keep it from being read."""
    asides: int = 0
    """How many footnotes, comments or text boxes it lies in."""

    @property
    def marks(self) -> tuple[Script | None, ...]:
        return _SCRIPTS.get(self.moved_by), UNSEEN if self.unseen_by else None, ASIDE if self.asides else None

    def after(self, word: str, number: str) -> "_Group":
        if word == "plain":
            return _Group(asides=self.asides)
        if word in ("strike", "striked", "v"):
            return self._replace(unseen_by=self.unseen_by - {word} if number == "0" else self.unseen_by | {word})
        if word in ("up", "dn") and int(number or MIN_SHIFT) < MIN_SHIFT:
            return self._replace(moved_by="") if self.moved_by in ("up", "dn") else self
        return self._replace(moved_by=word)


def text_of(source: str) -> str:
    # Characters beyond the basic plane arrive as two surrogates.
    return str(rtf_to_text(source, errors="replace").encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def with_marks(source: str) -> str:
    """Around what is raised, lowered, struck or hidden, and around footnotes, comments and text boxes."""
    if not _WORTH_MARKING.search(source):
        return source
    groups = [_Group()]

    def marked(token: re.Match[str]) -> str:
        before = groups[-1]
        if token[0] == "}" and len(groups) > 1:
            groups.pop()
            return _change(before, groups[-1]) + "}"
        if token["aside"]:
            groups.append(before._replace(asides=before.asides + 1))
        elif token[0] == "{":
            groups.append(before)
        elif token["word"]:
            groups[-1] = before.after(token["word"], token["number"])
        return ("{" if token["aside"] else token[0]) + _change(before, groups[-1])

    return _TOKEN.sub(marked, _SHAPE.sub("{", source))


def _change(before: _Group, after: _Group) -> str:
    if before is after:
        return ""
    changed = ((old, new) for old, new in zip(before.marks, after.marks, strict=True) if old != new)
    marks = "".join((old.closing if old else "") + (new.opening if new else "") for old, new in changed)
    # An aside within another is only set apart by spaces.
    return f"{marks} " if 0 < before.asides != after.asides > 0 else marks


def with_form_values(source: str) -> str:
    return "".join(_chosen(field) + field for field in _FIELD_START.split(source)) if "\\fftype" in source else source


def _chosen(field: str) -> str:
    """What is typed into a field is ordinary text."""
    instructions = field.partition("\\fldrslt")[0]
    stated = dict(re.findall(r"\\ff(type|res|defres)(\d+)", instructions))
    result = stated.get("res", _AS_AT_FIRST)
    result = stated.get("defres", "0") if result == _AS_AT_FIRST else result
    if stated.get("type") == _BOX:
        return box(result != "0")
    entries = _ENTRY.findall(instructions) if stated.get("type") == _LIST else ()
    return next((f"{{{entry}}}" for at, entry in enumerate(entries) if str(at) == result), "")


def with_equations_as_text(source: str) -> str:
    code_page = found[0] if (found := _CODE_PAGE.search(source, 0, 1000)) else ""
    parts: list[str] = []
    position = 0
    while start := _EQUATION.search(source, position):
        root, end = _tree(source, start.start(), code_page)
        text = " ".join(text for _, text in office_equations(root))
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
            text = text_of(f"{{\\rtf1{code_page}{{{source[position : token.start()]}}}}}")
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
