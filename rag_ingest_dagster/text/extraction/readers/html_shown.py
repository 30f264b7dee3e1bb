"""Rewrites a web page to what its reader sees: no struck or hidden text, and its forms' values."""

import re
from collections.abc import Iterator
from functools import lru_cache

from rag_ingest_dagster.text.extraction.readers.packages import Node
from rag_ingest_dagster.text.extraction.readers.unseen import box, gap

_DECLARED = re.compile(r"(?<![\w-])(display|visibility|text-decoration)(?:-line)?\s*:\s*([^;]*)", re.IGNORECASE)
_UNSEEN_BY = {"display": "none", "visibility": "hidden", "text-decoration": "line-through"}
_COMMENT = re.compile(r"/\*(?>[^*]|\*(?!/))*+(?:\*/)?|<!--|-->")
_PLAIN_CLASS = re.compile(r"(\w*\.[\w-]+)")
_NOT_TYPED = {"hidden", "password", "submit", "reset", "button", "image", "file", "search", "color"}


def _declared(declarations: str) -> dict[str, bool]:
    """For each property that it sets, whether that keeps the text from being read."""
    return {name.lower(): _UNSEEN_BY[name.lower()] in value.lower() for name, value in _DECLARED.findall(declarations)}


def _rules(css: str) -> Iterator[tuple[str, str, bool]]:
    """The selectors and declarations of each, and whether it holds only under a condition, as in print."""
    depth = 0
    for rule in _COMMENT.sub("", css).split("}"):
        *heads, declarations = rule.split("{")
        depth += len(heads)
        if heads:
            yield heads[-1].rpartition(";")[2], declarations, depth > 1
        depth = max(depth - 1, 0)


@lru_cache(maxsize=4)
def _classes(css: str) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The properties by which each plain selector hides, and those by which a class may be shown after all."""
    hiding: dict[str, set[str]] = {}
    showing: dict[str, set[str]] = {}
    for selectors, declarations, conditional in _rules(css):
        for name, unseen in _declared(declarations).items():
            for selector in map(str.strip, selectors.split(",")):
                if unseen and not conditional and _PLAIN_CLASS.fullmatch(selector):
                    hiding.setdefault(selector, set()).add(name)
                for each in () if unseen else re.findall(r"\.([\w-]+)", selector):
                    showing.setdefault(each, set()).add(name)
    return hiding, showing


def drop_unseen(root: Node, css: str) -> None:
    hiding, showing = _classes(css)

    def is_unseen(node: Node) -> bool:
        names = node.get("class", "").split()
        hidden = {each for name in names for tag in ("", node.tag) for each in hiding.get(f"{tag}.{name}", ())}
        by_class = dict.fromkeys(hidden.difference(*(showing.get(name, ()) for name in names)), True)
        by_tag = {"text-decoration": node.tag in ("s", "strike", "del")}
        return any((by_tag | by_class | _declared(node.get("style", ""))).values())

    chosen = root.xpath(f"body//*[self::s or self::strike or self::del or @style{' or @class' * bool(hiding)}]")
    for node in filter(is_unseen, chosen):
        text, spans = node.text_content(), {name: node.get(name) for name in ("colspan", "rowspan") if node.get(name)}
        node.clear(keep_tail=True)
        # A cell keeps its place, or those after it would stand under the wrong headers.
        node.tag, node.text = node.tag if node.tag in ("td", "th", "tr", "p", "div", "li") else "span", gap(text)
        node.attrib.update(spans)


def write_form_values(root: Node) -> None:
    for control in list(root.iter("input", "select", "textarea")):
        kind = control.get("type", "").lower()
        if control.tag == "select":
            value = ", ".join(option.text_content() for option in control.xpath(".//option[@selected]"))
        elif kind in ("checkbox", "radio"):
            # Pages also open their menus by a box that nobody sees, and that has no words beside it.
            beside = (control.tail or "").strip() or control.xpath("not(parent::body) and normalize-space(..)")
            value = box(control.get("checked") is not None) if beside else ""
        else:
            value = "" if kind in _NOT_TYPED else control.get("value") or control.text or ""
        control[:] = []
        control.tag, control.text = "span", f" {value} "
