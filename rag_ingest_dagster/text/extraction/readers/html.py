"""Web pages, without their scripts and navigation."""

import re

import lxml.html
from lxml import etree

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Extraction
from rag_ingest_dagster.text.extraction.readers.elements import element_blocks, partition, table_rows
from rag_ingest_dagster.text.extraction.readers.html_numbers import (
    mark_scripts,
    script_classes,
    stylesheets,
    write_equations,
)
from rag_ingest_dagster.text.extraction.readers.html_shown import drop_unseen, write_form_values
from rag_ingest_dagster.text.extraction.readers.marks import resolved_blocks
from rag_ingest_dagster.text.extraction.readers.packages import Node

_NEVER_SHOWN = ("script", "style", "noscript", "template", "title", "svg", "button", "iframe")
_NAVIGATION_ROLES = {"navigation", "menu", "menubar", "search", "banner", "contentinfo"}
_NAVIGATION_NAMES = {"nav", "navbar", "navigation", "breadcrumb", "breadcrumbs"}
# unstructured drops these with all that is in them, and all that is outside of `main`.
_CONTAINERS = ("details", "summary", "figure", "figcaption", "form", "fieldset", "legend", "main")
_INLINE = ("label", "font", "span", "b", "i", "u", "em", "strong", "a", "sup", "sub")
_TABLE_PARTS = ("table", "caption", "thead", "tbody", "tfoot", "tr", "td", "th")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SELF_CLOSED = re.compile(r"<(title|script|style|textarea|iframe)\b[^<>]*/>", re.IGNORECASE)
_MAX_DEPTH = 100


def read_text(markup: str, linked_css: str = "") -> Extraction:
    """`linked_css` is that of style sheets outside of the page."""
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    # XHTML may close these in the opening tag, which HTML reads as open until the end of the file.
    markup = _SELF_CLOSED.sub("", _UNPRINTABLE.sub(" ", markup))
    root = etree.fromstring(re.sub(r"</(?:body|html)\s*>", "", markup, flags=re.IGNORECASE).encode(), parser)
    if any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):
        raise TerminalError("its HTML is nested too deeply; save it again from a browser")
    if root is None:
        return Extraction(())
    title = root.findtext("head/title")
    css = f"{linked_css}\n{stylesheets(root)}"
    write_equations(root)
    write_form_values(root)
    drop_unseen(root, css)
    _drop_furniture(root)
    links = tuple(map(str, root.xpath("//a/@href")))
    mark_scripts(root, script_classes(css))
    etree.strip_tags(root, *_INLINE)
    for container in list(root.iter(*_CONTAINERS)):
        container.tag = "div"
    for table in [table for table in root.iter("table") if _is_layout(table)]:
        _unwrap(table)
    for table in list(root.iter("table")):
        _flatten(table)
    _limit_depth(root)
    elements = partition("html", text=lxml.html.tostring(root, encoding="unicode"))
    blocks = resolved_blocks(block for element in elements for block in element_blocks(element))
    return Extraction(blocks, title, links=links)


def _drop_furniture(root: Node) -> None:
    etree.strip_elements(root, "nav", *_NEVER_SHOWN, with_tail=False)
    # Where a page marks its content, a header or footer outside of that belongs to the site.
    site_wide = "//*[self::header or self::footer or self::aside][not(ancestor::main | ancestor::article | .//h1)]"
    furniture = root.xpath(site_wide) if root.find(".//main") is not None else []
    furniture.extend(filter(_is_furniture, root.xpath("body//*[@role or @hidden or @class or @id]")))
    for element in dict.fromkeys(furniture):
        element.drop_tree()


def _is_furniture(element: Node) -> bool:
    if element.get("hidden") not in (None, "until-found"):
        return True
    names = f"{element.get('class', '')} {element.get('id', '')}".lower().split()
    if element.get("role", "").lower() in _NAVIGATION_ROLES:
        return element.find(".//h1") is None
    if _NAVIGATION_NAMES.isdisjoint(names):
        return False
    # A section about navigation may bear the same name; a menu is mostly links.
    linked = sum(len("".join(link.text_content().split())) for link in element.iter("a"))
    return 2 * linked > len("".join(element.text_content().split()))


def _is_layout(table: Node) -> bool:
    """Mail and older pages are arranged with tables, whose cells hold whole documents."""
    if table.get("role") == "presentation" or len(table.xpath("tr | */tr")) < 2:
        return True
    has_header = table.xpath("boolean(tr/th | */tr/th)")
    return not has_header and bool(table.xpath("boolean(.//table | .//h1 | .//h2 | .//h3 | .//pre)"))


def _unwrap(element: Node) -> None:
    for part in element.iterchildren(*_TABLE_PARTS[1:]):
        _unwrap(part)
    element.tag = "div"


def _flatten(table: Node) -> None:
    """Rewrites a table as a plain grid, because unstructured ignores merged cells."""
    if table.tag != "table":
        return
    for part in list(table.xpath(".//table/descendant-or-self::*")):
        if part.tag in _TABLE_PARTS:
            part.tag = "div"
    for caption in table.findall("caption"):
        caption.tag = "p"
        table.addprevious(caption)
    rows = list(table_rows(table))
    table.clear(keep_tail=True)
    for cells in rows:
        row = etree.SubElement(table, "tr")
        for text in cells:
            etree.SubElement(row, "td").text = _UNPRINTABLE.sub(" ", text)


def _limit_depth(root: Node) -> None:
    """Unclosed tags nest without end, and unstructured's parser stops silently at 256 levels."""
    for element in root.xpath("/*" * _MAX_DEPTH):
        text = _UNPRINTABLE.sub(" ", " ".join(element.itertext()))
        element.clear(keep_tail=True)
        element.tag, element.text = "div", text
