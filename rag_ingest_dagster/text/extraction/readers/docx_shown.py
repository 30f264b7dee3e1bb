"""Rewrites a part of a Word document to what its reader sees: no struck or hidden runs, and its forms' values."""

from typing import Any

from lxml import etree

from rag_ingest_dagster.text.extraction.readers.packages import Node
from rag_ingest_dagster.text.extraction.readers.unseen import box, gap, inherited

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_UNSEEN = [W + name for name in ("strike", "dstrike", "vanish")]

Styles = dict[str, dict[str, Any]]


def unseen_styles(styles: Node) -> Styles:
    own = {
        style.get(f"{W}styleId"): (value_of(style, "basedOn"), _settings(style)) for style in styles.iter(f"{W}style")
    }
    return inherited(own)


def value_of(node: Node, *path: str) -> str:
    found = node.find("/".join(W + name for name in path))
    return "" if found is None else str(found.get(f"{W}val", ""))


def _is_on(setting: Node) -> bool:
    return setting is not None and next(iter(setting.values()), "1") not in ("0", "false", "off")


def _settings(holder: Node) -> dict[str, bool]:
    return {each.tag: _is_on(each) for each in holder.iterfind(f"{W}rPr/*") if each.tag in _UNSEEN}


def drop_unseen(root: Node, styles: Styles) -> None:
    for mark in filter(_is_on, root.findall(f".//{W}trPr/{W}hidden")):
        row = mark.getparent().getparent()
        row.getparent().remove(row)
    if not styles and next(root.iter(*_UNSEEN), None) is None:
        return
    for paragraph in list(root.iter(f"{W}p")):
        around = styles.get(value_of(paragraph, "pPr", "pStyle"), {})
        for run in [run for run in paragraph.iter("{*}r") if next(run.iterancestors(f"{W}p"), None) is paragraph]:
            styled = styles.get(value_of(run, "rPr", "rStyle"), {})
            # A character style turns off what its paragraph's has turned on.
            settings = {name: bool(around.get(name)) != bool(styled.get(name)) for name in (*around, *styled)}
            # Older versions of Word hide the mark of every comment.
            if any((settings | _settings(run)).values()) and run.find(f"{W}commentReference") is None:
                text = "".join(run.itertext("{*}t", with_tail=False))
                run.clear()
                etree.SubElement(run, f"{W}t").text = gap(text) if run.tag == f"{W}r" else ""


def write_form_values(root: Node) -> None:
    for control in list(root.iter(f"{W}sdt")):
        texts = control.findall(f"{W}sdtContent//{W}t") or control.findall(f"{W}sdtContent//{W}sym")
        if (tick := control.find(f"{W}sdtPr/{{*}}checkbox")) is not None and texts:
            texts[0].tag, texts[0].text = f"{W}t", box(_is_on(tick.find("{*}checked")))
        elif _is_on(control.find(f"{W}sdtPr/{W}showingPlcHdr")):
            for text in texts:
                text.text = gap()
    for field in root.findall(f".//{W}fldChar/{W}ffData"):
        etree.SubElement(field.getparent().getparent(), f"{W}t").text = _chosen(field)


def _chosen(field: Node) -> str:
    """Of the older kind of field. What is typed into one is ordinary text."""
    if (tick := field.find(f"{W}checkBox")) is not None:
        stated = tick.find(f"{W}checked")
        return box(_is_on(tick.find(f"{W}default") if stated is None else stated))
    entries = {str(at): each.get(f"{W}val", "") for at, each in enumerate(field.iterfind(f"{W}ddList/{W}listEntry"))}
    return str(entries.get(value_of(field, "ddList", "result") or value_of(field, "ddList", "default") or "0", ""))
