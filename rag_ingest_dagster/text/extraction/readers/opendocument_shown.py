"""Rewrites OpenDocument to what its reader sees: no struck or hidden text, marked scripts, and its forms' values."""

import itertools
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

from lxml import etree

from rag_ingest_dagster.text.extraction.readers.marks import LOWERED, RAISED, Script, box, gap
from rag_ingest_dagster.text.extraction.readers.packages import Node, inherited

TEXT, TABLE, DRAW, OFFICE, PRESENTATION, STYLE, _FORM = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("text", "table", "drawing", "office", "presentation", "style", "form")
)
_HIDDEN, _POSITION = f"{TEXT}display", f"{STYLE}text-position"
_STYLE_NAMES = (f"{TEXT}style-name", f"{TABLE}style-name", f"{DRAW}style-name")
_KEEPS_UNREAD: dict[str, Callable[[str], bool]] = {
    f"{STYLE}text-line-through-style": lambda value: value != "none",
    _HIDDEN: lambda value: value == "none",
    f"{PRESENTATION}visibility": lambda value: value == "hidden",
}

Unseen = dict[str, bool]
"""Whether each of the properties above keeps text from being read."""


class Styles:
    """Of one package. Most have none that matters, and then nothing is looked at."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        unseen, positions = {}, {}
        for style in _styles_of(archive):
            name, parent = style.get(f"{STYLE}name"), style.get(f"{STYLE}parent-style-name")
            stated = {key: value for properties in style for key, value in properties.items()}
            unseen[name] = parent, {key: keeps(stated[key]) for key, keeps in _KEEPS_UNREAD.items() if key in stated}
            if style.get(f"{STYLE}family") == "text":
                positions[name] = parent, {_POSITION: _script(stated[_POSITION])} if _POSITION in stated else {}
        self._unseen = inherited(unseen) if any(any(own.values()) for _, own in unseen.values()) else {}
        self._scripts = {name: each[_POSITION] for name, each in inherited(positions).items() if each[_POSITION]}

    def apply(self, node: Node, around: str = "") -> bool:
        """Tells whether anything in it was struck, hidden, raised or lowered. `around` names its default style."""
        changed = bool(self._unseen) and self._drop_unseen(node, self._unseen.get(around, {}))
        for span in list(node.iter(f"{TEXT}span")) if self._scripts else ():
            if script := self._scripts.get(span.get(f"{TEXT}style-name")):
                span.text, changed = script.opening + (span.text or ""), True
                etree.SubElement(span, f"{TEXT}span").text = script.closing
        return changed

    def _drop_unseen(self, node: Node, around: Unseen) -> bool:
        own = next(filter(None, map(node.get, _STYLE_NAMES)), "")
        # A comment has a look of its own.
        unseen = ({} if node.tag == f"{OFFICE}annotation" else around) | self._unseen.get(own, {})
        dropped = gone = any(unseen.values())
        if gone:
            node.text = node.text and gap(node.text)
        for child in node.iterchildren(etree.Element):
            dropped |= self._drop_unseen(child, unseen)
            if gone and child.tail:
                child.tail = gap(child.tail)
        return dropped


def _script(position: str) -> Script | None:
    """It is "super", "sub" or a share of the font's height, and then the size."""
    shift = position.strip().partition(" ")[0]
    return None if not shift.strip("-0.%") else LOWERED if shift.startswith(("sub", "-")) else RAISED


def _styles_of(archive: zipfile.ZipFile) -> Iterator[Node]:
    """They come before the body, which may be large."""
    tags = (f"{STYLE}style", f"{OFFICE}body")
    for part in filter(archive.NameToInfo.__contains__, ("styles.xml", "content.xml")):
        with archive.open(part) as file:
            events = etree.iterparse(file, ("start", "end"), tag=tags, resolve_entities=False, huge_tree=True)
            before_body = itertools.takewhile(lambda event: event[1].tag != tags[1], events)
            yield from (node for event, node in before_body if event == "end")


def drop_hidden(body: Node) -> None:
    """What is hidden by itself, and not by a style."""
    hidden = body.findall(f".//{TEXT}section[@{_HIDDEN}='none']")
    hidden += body.findall(f".//{TEXT}hidden-text[@{TEXT}is-hidden='true']")
    for mark in body.iterfind(f".//{TEXT}hidden-paragraph[@{TEXT}is-hidden='true']"):
        hidden += list(mark.iterancestors(f"{TEXT}p", f"{TEXT}h"))[:1]
    for node in hidden:
        node.clear(keep_tail=True)


def write_form_values(body: Node) -> None:
    controls = {each.get(f"{_FORM}id"): each for each in body.iterfind(f".//{{*}}forms//*[@{_FORM}id]")}
    for node in list(body.iter(f"{DRAW}control", "{*}fieldmark", "{*}content-control")):
        if node.tag == f"{DRAW}control":
            node.text = _value(controls[name]) if (name := node.get(f"{DRAW}control")) in controls else ""
        elif node.tag.endswith("fieldmark"):
            node.text = _field_value([tuple(_by_name(each).get(key) for key in ("name", "value")) for each in node])
        elif _by_name(node).get("showing-place-holder") == "true":
            node.clear(keep_tail=True)
        inline = next(node.iterancestors(f"{TEXT}p", f"{TEXT}h"), None) is not None
        node.tag = f"{TEXT}span" if inline else f"{TEXT}p"


def _by_name(node: Node) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in node.items()}


def _value(control: Node) -> str:
    said, kind = _by_name(control), control.tag.removeprefix(_FORM)
    if kind in ("checkbox", "radio"):
        ticked = said.get("current-state") == "checked" or said.get("current-selected") == "true"
        return f"{box(ticked)} {said.get('label', '')}".strip()
    if kind == "listbox":
        return ", ".join(
            each.get("label", "") for each in map(_by_name, control) if each.get("current-selected") == "true"
        )
    return "" if kind in ("password", "hidden") else said.get("current-value", "")


def _field_value(parameters: list[tuple[Any, ...]]) -> str:
    """Of a field that LibreOffice keeps as Word has it."""
    named = {each[0]: each[1] for each in parameters}
    if "Checkbox_Checked" in named:
        return box(named["Checkbox_Checked"] == "true")
    entries = (value for name, value in parameters if name == "Dropdown_ListEntry")
    return next((value for at, value in enumerate(entries) if str(at) == named.get("Dropdown_Selected")), "")
