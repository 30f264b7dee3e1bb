"""The text of DrawingML, in which all Office files keep their shapes, charts and diagrams."""

from lxml import etree

from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.text.extraction.readers.formulas import office_equations
from rag_ingest_dagster.text.extraction.readers.marks import LOWERED, RAISED, gap
from rag_ingest_dagster.text.extraction.readers.number_formats import formatted
from rag_ingest_dagster.text.extraction.readers.packages import Node
from rag_ingest_dagster.text.extraction.readers.tables import table_blocks

DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


def drawing_blocks(drawing: Node, page: int | None = None) -> list[Block]:
    """Its paragraphs, and a chart's values as a table. Scripts are marked, and not yet resolved."""
    rewrite_as_shown(drawing)
    paragraphs = (Block(text, page=page) for text in map(_text, drawing.iter(f"{DRAWING}p")) if text.strip())
    return [*paragraphs, *table_blocks(_chart_rows(drawing), page)]


def rewrite_as_shown(root: Node) -> None:
    """Without hidden shapes and struck runs, with equations as text, and with scripts marked."""
    for properties in root.xpath("//*[local-name() = 'cNvPr'][@hidden = '1' or @hidden = 'true']"):
        shape = properties.getparent().getparent()
        shape.getparent().remove(shape)
    for equation, text in office_equations(root):
        # It lies in a wrapper, which stands where a run would.
        run = equation if equation.getparent().tag == f"{DRAWING}p" else equation.getparent()
        run.clear()
        run.tag = f"{DRAWING}r"
        etree.SubElement(run, f"{DRAWING}t").text = text
    for text in root.iterfind(f".//{DRAWING}r[{DRAWING}rPr]/{DRAWING}t"):
        properties = text.getparent().find(f"{DRAWING}rPr")
        if properties.get("strike", "noStrike") != "noStrike":
            text.text = gap(text.text)
        elif (shift := properties.get("baseline", "")).strip("-0.%"):
            text.text = (LOWERED if shift.startswith("-") else RAISED).around(text.text or "")


def _text(paragraph: Node) -> str:
    parts = paragraph.iter(f"{DRAWING}t", f"{DRAWING}br")
    return "".join("\n" if part.tag == f"{DRAWING}br" else part.text or "" for part in parts)


def _chart_rows(chart: Node) -> list[list[str]]:
    series = list(chart.iter("{*}ser"))
    if not series:
        return []
    values = [_points(one, "val") for one in series]
    header = ["", *(one.findtext("{*}tx//{*}v") or "" for one in series)]
    categories = _points(series[0], "cat").items()
    return [header, *([label, *(column.get(index, "") for column in values)] for index, label in categories)]


def _points(series: Node, axis: str) -> dict[str, str]:
    code = series.findtext(f"{{*}}{axis}//{{*}}formatCode") or ""
    points = series.iterfind(f"{{*}}{axis}//{{*}}pt")
    return {point.get("idx"): _shown(point.findtext("{*}v") or "", point.get("formatCode", code)) for point in points}


def _shown(value: str, code: str) -> str:
    try:
        return formatted(float(value), code) or value
    except ValueError:
        return value
