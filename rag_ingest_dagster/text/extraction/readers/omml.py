"""The equations of Word and PowerPoint (Office Math Markup) as text."""

from collections.abc import Iterator

from lxml import etree

from rag_ingest_dagster.text.extraction.readers import formulas
from rag_ingest_dagster.text.extraction.readers.packages import Node

MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"


def equations(root: Node) -> Iterator[tuple[Node, str]]:
    """Each outermost equation with its text. The caller may replace it."""
    tags = (f"{MATH}oMathPara", f"{MATH}oMath")
    for node in [node for node in root.iter(*tags) if next(node.iterancestors(*tags), None) is None]:
        text = formulas.line(_text(node))
        # One that is displayed has a line of its own, even within a paragraph.
        yield node, f" {text} " if node.tag == tags[0] else text


def _text(node: Node) -> str:
    def parts(name: str) -> list[str]:
        return [_text(child) for child in node.iterchildren(MATH + name)]

    def part(name: str) -> str:
        return "".join(parts(name))

    def option(name: str, default: str) -> str:
        found = node.find(f"{node.tag}Pr/{MATH}{name}")
        return default if found is None else str(found.get(f"{MATH}val", ""))

    match node.tag.rpartition("}")[2]:
        case "t":
            return str(node.text or "")
        case "f":
            return formulas.fraction(part("num"), part("den"), ruled=option("type", "bar") != "noBar")
        case "sSup" | "sSub" | "sSubSup":
            return formulas.scripted(part("e"), part("sub"), part("sup"))
        case "sPre":
            return formulas.scripted("", part("sub"), part("sup")) + part("e")
        case "limLow":
            return formulas.scripted(part("e"), below=part("lim"))
        case "limUpp":
            return formulas.scripted(part("e"), above=part("lim"))
        case "rad":
            return formulas.root(part("e"), part("deg"))
        case "nary":
            return f"{formulas.scripted(option('chr', '∫'), part('sub'), part('sup'))} {part('e')}"
        case "d":
            return option("begChr", "(") + option("sepChr", "|").join(parts("e")) + option("endChr", ")")
        case "func":
            name, argument = part("fName"), part("e")
            return f" {name}{'' if argument.startswith('(') else ' '}{argument} "
        case "acc":
            return part("e") + option("chr", "\u0302")
        case "m":
            return formulas.grid(map(_text, row.iterchildren(f"{MATH}e")) for row in node.iterchildren(f"{MATH}mr"))
        case "eqArr":
            # An ampersand is where the lines are aligned.
            return formulas.grid([line.replace("&", "")] for line in parts("e"))
        case "oMathPara":
            return formulas.grid([line] for line in parts("oMath"))
    return "".join(map(_text, node.iterchildren(etree.Element)))
