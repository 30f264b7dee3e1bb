"""Rewrites OpenDocument to what its reader sees: no struck or hidden text, and its forms' values."""

from collections.abc import Iterable
from typing import Any

from lxml import etree

from rag_ingest_dagster.text.extraction.readers.packages import Node
from rag_ingest_dagster.text.extraction.readers.unseen import box, gap, inherited

TEXT, TABLE, DRAW, OFFICE, PRESENTATION, STYLE, _FORM = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("text", "table", "drawing", "office", "presentation", "style", "form")
)
_STRUCK, _HIDDEN, _SKIPPED = f"{STYLE}text-line-through-style", f"{TEXT}display", f"{PRESENTATION}visibility"
_STYLE_NAMES = (f"{TEXT}style-name", f"{TABLE}style-name", f"{DRAW}style-name")

Unseen = dict[str, Any]
"""Whether each of the properties above keeps text from being read."""


def unseen_styles(styles: Iterable[Node]) -> dict[str, Unseen]:
    def settings(style: Node) -> Unseen:
        stated = {name: value for properties in style for name, value in properties.items()}
        unseen = {_STRUCK: stated.get(_STRUCK) != "none", _HIDDEN: stated.get(_HIDDEN) == "none"}
        unseen[_SKIPPED] = stated.get(_SKIPPED) == "hidden"
        return {name: value for name, value in unseen.items() if name in stated}

    whole = inherited(
        {each.get(f"{STYLE}name"): (each.get(f"{STYLE}parent-style-name"), settings(each)) for each in styles}
    )
    return whole if any(any(each.values()) for each in whole.values()) else {}


def drop_styled(node: Node, styles: dict[str, Unseen], around: Unseen | None = None) -> bool:
    """Tells whether anything in it was struck or hidden."""
    own = next(filter(None, map(node.get, _STYLE_NAMES)), "")
    # A comment has a look of its own.
    unseen = ({} if node.tag == f"{OFFICE}annotation" else around or {}) | styles.get(own, {})
    dropped = False
    if gone := any(unseen.values()):
        node.text, dropped = node.text and gap(node.text), True
    for child in node.iterchildren(etree.Element):
        dropped |= drop_styled(child, styles, unseen)
        if gone and child.tail:
            child.tail = gap(child.tail)
    return dropped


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
