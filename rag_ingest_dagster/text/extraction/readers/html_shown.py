"""Rewrites a web page to what its reader sees: no struck or hidden text, and its forms' values."""

import re
from collections.abc import Iterator
from functools import lru_cache

from rag_ingest_dagster.text.extraction.readers.marks import box, gap
from rag_ingest_dagster.text.extraction.readers.packages import Node

_DECLARED = re.compile(r"(?<![\w-])(display|visibility|text-decoration)(?:-line)?\s*:\s*([^;]*)", re.IGNORECASE)
_UNSEEN_BY = {"display": "none", "visibility": "hidden", "text-decoration": "line-through"}
_COMMENT = re.compile(r"/\*(?>[^*]|\*(?!/))*+(?:\*/)?|<!--|-->")
_PLAIN_CLASS = re.compile(r"(\w*\.[\w-]+)")
# Never by tags alone, since a book's sheets are read as one, whichever chapter each is for.
_SELECTOR = re.compile(r"(?=.*[.#])(?>[.#]?[\w-]++)++(?>[ >](?>[.#]?[\w-]++)++)*+")
_NOT_TYPED = {"hidden", "password", "submit", "reset", "button", "image", "file", "search", "color"}

Selector = tuple[tuple[str, ...], ...]
"""`ul > li.done` is `(("ul",), (">",), ("li", ".done"))`."""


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


def _names(node: Node) -> set[str]:
    """As selectors write them."""
    return {node.tag, f"#{node.get('id', '')}", *(f".{name}" for name in node.get("class", "").split())}


def _selects(selector: Selector, node: Node) -> bool:
    reached = {node}
    for step in reversed(selector):
        if step == (">",):
            reached = {parent for each in reached if (parent := each.getparent()) is not None}
        elif step == (" ",):
            # Those that were reached lie on one line of descent.
            reached = set(max((list(each.iterancestors()) for each in reached), key=len, default=()))
        else:
            reached = {each for each in reached if _names(each).issuperset(step)}
    return bool(reached)


@lru_cache(maxsize=4)
def _styles(css: str, scripted: bool) -> tuple[dict[str, set[tuple[Selector, str]]], dict[str, set[str]]]:
    """Hiding selectors and their properties, by their last name; and by what each name may be shown after all."""
    hiding: dict[str, set[tuple[Selector, str]]] = {}
    showing: dict[str, set[str]] = {}
    for selectors, declarations, conditional in _rules(css):
        for name, unseen in _declared(declarations).items():
            for selector in map(str.strip, selectors.split(",")):
                written = re.sub(r" ?> ?", ">", " ".join(selector.split()))
                if not unseen:
                    last_tag = re.findall(r"(?:^|[ >+~])(\w++)[^ >+~.#]*+$", written)
                    for each in (*re.findall(r"[.#][\w-]+", written), *last_tag):
                        showing.setdefault(each, set()).add(name)
                # A script often reveals what an id or a place hides, be it the whole page.
                elif not conditional and (
                    _PLAIN_CLASS if scripted and name != "text-decoration" else _SELECTOR
                ).fullmatch(written):
                    steps = tuple(tuple(re.findall(r"[.#]?[\w-]+|.", step)) for step in re.split("([ >])", written))
                    hiding.setdefault(steps[-1][-1], set()).add((steps, name))
    return hiding, showing


def drop_unseen(root: Node, css: str) -> None:
    hiding, showing = _styles(css, root.find(".//script") is not None)

    def is_unseen(node: Node) -> bool:
        names = _names(node)
        shown = {each for name in names - {node.tag} for each in showing.get(name, ())}
        by_sheet = {
            each: True
            for name in names
            for selector, each in hiding.get(name, ())
            if each not in shown and each not in showing.get(name, ()) and _selects(selector, node)
        }
        by_tag = {"text-decoration": node.tag in ("s", "strike", "del")}
        return any((by_tag | by_sheet | _declared(node.get("style", ""))).values())

    chosen = root.xpath("body//*" if hiding else "body//*[self::s or self::strike or self::del or @style]")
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
