"""Rewrites a part of a Word document to what its reader sees, in plain runs of text."""

import re
from collections.abc import Callable
from typing import Any

from lxml import etree

from rag_ingest_dagster.text.extraction.readers.formulas import office_equations
from rag_ingest_dagster.text.extraction.readers.marks import ALIGNMENTS, LOWERED, MIN_SHIFT, RAISED, box, gap
from rag_ingest_dagster.text.extraction.readers.packages import Node, inherited

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_UNSEEN = [W + name for name in ("strike", "dstrike", "vanish")]
_DROPPED = [W + name for name in ("del", "moveFrom", "sdtPr", "sdtEndPr", "lastRenderedPageBreak")]
_WRAPPERS = [W + name for name in ("ins", "moveTo", "sdt", "sdtContent", "smartTag", "fldSimple", "customXml", "dir")]
_SHIFTED_NUMBER = re.compile(r"[-−+]?\d{1,3}")
# These fonts' own codes for the signs that stand beside numbers, and for tick boxes.
_SYMBOLS = {
    "Symbol": dict(zip(b"%+-<=>\xa3\xa5\xb0\xb1\xb3\xb4\xb8\xb9\xbb\xd7DWabmp", "%+−<=>≤∞°±≥×÷≠≈·ΔΩαβμπ", strict=True)),
    "Wingdings": dict(zip(b"opqr\xa8x\xfd\xfe\xfb\xfc", "☐☐☐☐☐☒☒☒✗✓", strict=True)),
    "Wingdings 2": dict(zip(b"\xa3QRSTOP", "☐☒☒☒☒✗✓", strict=True)),
}


class Styles:
    def __init__(self, styles: Node) -> None:
        def whole(settings: Callable[[Node], dict[str, Any]]) -> dict[str, dict[str, Any]]:
            listed = styles.iter(f"{W}style")
            return inherited({each.get(f"{W}styleId"): (_value_of(each, "basedOn"), settings(each)) for each in listed})

        self._unseen, self._aligned = whole(_settings), whole(_alignment)

    def rewrite_as_shown(self, root: Node) -> None:
        """With its forms' values and its changes accepted, without struck or hidden runs, and with scripts marked."""
        _write_form_values(root)
        # A row that is deleted or hidden goes with the other deletions.
        for mark in [*root.iterfind(f".//{W}trPr/{W}del"), *filter(_is_on, root.iterfind(f".//{W}trPr/{W}hidden"))]:
            mark.getparent().getparent().tag = f"{W}del"
        etree.strip_elements(root, *_DROPPED, with_tail=False)
        etree.strip_tags(root, *_WRAPPERS)
        _drop_unseen(root, self._unseen)
        for equation, text in office_equations(root):
            equation.clear()
            equation.tag = f"{W}r"
            etree.SubElement(equation, f"{W}t").text = text
        _write_symbols(root)
        _mark_scripts(root, self._aligned)


def _value_of(node: Node, *path: str) -> str:
    found = node.find("/".join(W + name for name in path))
    return "" if found is None else str(found.get(f"{W}val", ""))


def _is_on(setting: Node) -> bool:
    return setting is not None and next(iter(setting.values()), "1") not in ("0", "false", "off")


def _settings(holder: Node) -> dict[str, bool]:
    return {each.tag: _is_on(each) for each in holder.iterfind(f"{W}rPr/*") if each.tag in _UNSEEN}


def _alignment(holder: Node) -> dict[str, str]:
    return {"alignment": stated} if (stated := _value_of(holder, "rPr", "vertAlign")) else {}


def _drop_unseen(root: Node, styles: dict[str, dict[str, Any]]) -> None:
    if not styles and next(root.iter(*_UNSEEN), None) is None:
        return
    for paragraph in list(root.iter(f"{W}p")):
        around = styles.get(_value_of(paragraph, "pPr", "pStyle"), {})
        for run in [run for run in paragraph.iter("{*}r") if next(run.iterancestors(f"{W}p"), None) is paragraph]:
            styled = styles.get(_value_of(run, "rPr", "rStyle"), {})
            # A character style turns off what its paragraph's has turned on.
            settings = {name: bool(around.get(name)) != bool(styled.get(name)) for name in (*around, *styled)}
            # Older versions of Word hide the mark of every comment.
            if any((settings | _settings(run)).values()) and run.find(f"{W}commentReference") is None:
                text = "".join(run.itertext("{*}t", with_tail=False))
                run.clear()
                etree.SubElement(run, f"{W}t").text = gap(text) if run.tag == f"{W}r" else ""


def _write_form_values(root: Node) -> None:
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
    return str(entries.get(_value_of(field, "ddList", "result") or _value_of(field, "ddList", "default") or "0", ""))


def _write_symbols(root: Node) -> None:
    """Left out, the sign in 2×3 would leave 23."""
    for symbol in root.iter(f"{W}sym"):
        signs = _SYMBOLS.get(symbol.get(f"{W}font"), {})
        code = re.fullmatch(r"[0-9a-fA-F]+", symbol.get(f"{W}char", ""))
        symbol.tag, symbol.text = f"{W}t", signs.get(int(code[0][-2:], 16), " ") if code else " "


def _mark_scripts(root: Node, styles: dict[str, dict[str, Any]]) -> None:
    settings = root.iter(f"{W}vertAlign", f"{W}rStyle", f"{W}position")
    for run in dict.fromkeys(setting.getparent().getparent() for setting in settings):
        stated = styles.get(_value_of(run, "rPr", "rStyle"), {}) | _alignment(run)
        script, shift = ALIGNMENTS.get(stated.get("alignment", "")), _value_of(run, "rPr", "position")
        shifted = shift.removeprefix("-").isdecimal() and abs(int(shift)) >= MIN_SHIFT
        for text in run.iterchildren(f"{W}t"):
            if script:
                text.text = script.around(text.text or "")
            elif shifted and _SHIFTED_NUMBER.fullmatch(text.text or ""):
                text.text = (RAISED if int(shift) > 0 else LOWERED).around(text.text)
