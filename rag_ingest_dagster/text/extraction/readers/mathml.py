"""MathML, the equations of web pages, EPUB and OpenDocument, as text."""

from lxml import etree

from rag_ingest_dagster.text.extraction.readers import formulas
from rag_ingest_dagster.text.extraction.readers.packages import Node

_MAX_DEPTH = 60


def local_name(node: Node) -> str:
    """An HTML parser leaves the prefix in the tag, and an XML parser the namespace."""
    return str(node.tag).rpartition("}")[2].rpartition(":")[2]


def equation_text(math: Node) -> str:
    text = formulas.line(_text(math, 0)) or str(math.get("alttext", ""))
    return f" {text} " if math.get("display") == "block" else text


def _text(node: Node, depth: int) -> str:
    name = local_name(node)
    if name in ("annotation", "annotation-xml", "mphantom"):
        return ""
    if depth > _MAX_DEPTH:
        return " ".join(node.itertext())
    children = list(node.iterchildren(etree.Element))
    if not children and name != "mspace":
        text = (node.text or "").strip()
        return f" {text} " if name == "mtext" or (name == "mi" and len(text) > 1) else text
    if name == "mtable":
        return formulas.grid((_text(cell, depth + 2) for cell in row.iterchildren(etree.Element)) for row in children)
    parts = [_text(child, depth + 1) for child in children]
    match name, parts:
        case "mfrac", [above, below]:
            return formulas.fraction(above, below, ruled=node.get("linethickness") not in ("0", "0pt", "0px", "0em"))
        case "msup" | "mover", [base, above]:
            return formulas.scripted(base, above=above)
        case "msub" | "munder", [base, below]:
            return formulas.scripted(base, below)
        case "msubsup" | "munderover", [base, below, above]:
            return formulas.scripted(base, below, above)
        case "mroot", [radicand, degree]:
            return formulas.root(radicand, degree)
        case "msqrt", _:
            return formulas.root("".join(parts))
        case "mfenced", _:
            separator = node.get("separators", ",").strip()[:1]
            return str(node.get("open", "(") + separator.join(parts) + node.get("close", ")"))
        case "mmultiscripts", [base, *scripts]:
            names = [local_name(child) for child in children[1:]]
            at = names.index("mprescripts") if "mprescripts" in names else len(names)
            return _with_pairs("", scripts[at + 1 :]) + _with_pairs(base, scripts[:at])
        case "mspace", _:
            return " " + "".join(parts)
    # Two numbers side by side are the rows of a sum or a long division.
    pairs = zip(["", *parts], parts, strict=False)
    return "".join(f" {part}" if before[-1:].isdecimal() and part[:1].isdecimal() else part for before, part in pairs)


def _with_pairs(base: str, scripts: list[str]) -> str:
    return formulas.scripted(base, " ".join(scripts[::2]), " ".join(scripts[1::2]))
