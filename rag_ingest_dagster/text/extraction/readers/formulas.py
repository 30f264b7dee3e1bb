"""Equations on one line, as people type them: (a+b)/2, x², √(x+1).

Word and PowerPoint keep them as Office Math Markup; web pages, EPUB and OpenDocument as MathML.
"""

import re
from collections.abc import Iterable, Iterator

from lxml import etree

from rag_ingest_dagster.text.extraction.readers.marks import lowered, raised
from rag_ingest_dagster.text.extraction.readers.packages import Node

MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"

_MAX_DEPTH = 60
_ONE_TERM = re.compile(r"[-−√∂]?(?:\d[\d.,]*+|[^\W\d_]++)[⁰¹²³⁴-⁹⁺⁻₀-₉′!%]*+|\([^()]*\)")
_INVISIBLE = dict.fromkeys((0x200B, 0x2061, 0x2063), "") | {0x2062: " ", 0x2064: " "}
_NEEDLESS_SPACE = re.compile(r"(?<=[(\[{]) | (?=[)\]},;])")


def office_equations(root: Node) -> Iterator[tuple[Node, str]]:
    """Each outermost equation with its text. The caller may replace it."""
    tags = (f"{MATH}oMathPara", f"{MATH}oMath")
    for node in [node for node in root.iter(*tags) if next(node.iterancestors(*tags), None) is None]:
        text = _line(_office(node))
        # One that is displayed has a line of its own, even within a paragraph.
        yield node, f" {text} " if node.tag == tags[0] else text


def _office(node: Node) -> str:
    def parts(name: str) -> list[str]:
        return [_office(child) for child in node.iterchildren(MATH + name)]

    def part(name: str) -> str:
        return "".join(parts(name))

    def option(name: str, default: str) -> str:
        found = node.find(f"{node.tag}Pr/{MATH}{name}")
        return default if found is None else str(found.get(f"{MATH}val", ""))

    match node.tag.rpartition("}")[2]:
        case "t":
            return str(node.text or "")
        case "f":
            return _fraction(part("num"), part("den"), ruled=option("type", "bar") != "noBar")
        case "sSup" | "sSub" | "sSubSup":
            return _scripted(part("e"), part("sub"), part("sup"))
        case "sPre":
            return _scripted("", part("sub"), part("sup")) + part("e")
        case "limLow":
            return _scripted(part("e"), below=part("lim"))
        case "limUpp":
            return _scripted(part("e"), above=part("lim"))
        case "rad":
            return _root(part("e"), part("deg"))
        case "nary":
            return f"{_scripted(option('chr', '∫'), part('sub'), part('sup'))} {part('e')}"
        case "d":
            return option("begChr", "(") + option("sepChr", "|").join(parts("e")) + option("endChr", ")")
        case "func":
            name, argument = part("fName"), part("e")
            return f" {name}{'' if argument.startswith('(') else ' '}{argument} "
        case "acc":
            return part("e") + option("chr", "\u0302")
        case "m":
            return _grid(map(_office, row.iterchildren(f"{MATH}e")) for row in node.iterchildren(f"{MATH}mr"))
        case "eqArr":
            # An ampersand is where the lines are aligned.
            return _grid([line.replace("&", "")] for line in parts("e"))
        case "oMathPara":
            return _grid([line] for line in parts("oMath"))
    return "".join(map(_office, node.iterchildren(etree.Element)))


def local_name(node: Node) -> str:
    """An HTML parser leaves the prefix in the tag, and an XML parser the namespace."""
    return str(node.tag).rpartition("}")[2].rpartition(":")[2]


def mathml_text(math: Node) -> str:
    text = _line(_mathml(math, 0)) or str(math.get("alttext", ""))
    return f" {text} " if math.get("display") == "block" else text


def _mathml(node: Node, depth: int) -> str:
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
        return _grid((_mathml(cell, depth + 2) for cell in row.iterchildren(etree.Element)) for row in children)
    parts = [_mathml(child, depth + 1) for child in children]
    match name, parts:
        case "mfrac", [above, below]:
            return _fraction(above, below, ruled=node.get("linethickness") not in ("0", "0pt", "0px", "0em"))
        case "msup" | "mover", [base, above]:
            return _scripted(base, above=above)
        case "msub" | "munder", [base, below]:
            return _scripted(base, below)
        case "msubsup" | "munderover", [base, below, above]:
            return _scripted(base, below, above)
        case "mroot", [radicand, degree]:
            return _root(radicand, degree)
        case "msqrt", _:
            return _root("".join(parts))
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
    return _scripted(base, " ".join(scripts[::2]), " ".join(scripts[1::2]))


def _line(text: str) -> str:
    return _NEEDLESS_SPACE.sub("", " ".join(text.translate(_INVISIBLE).split()))


def _fraction(above: str, below: str, *, ruled: bool = True) -> str:
    """The spaces keep 3½ from becoming 31/2."""
    return f" {_term(above)}/{_term(below)} " if ruled else f" {_line(above)}; {_line(below)} "


def _scripted(base: str, below: str = "", above: str = "") -> str:
    # A fraction is known by the spaces around it.
    base = _term(base) if "/" in base and base.startswith(" ") else base.rstrip()
    text = base + lowered(_line(below)) + raised(_line(above))
    return f"{text} " if re.search(r"[_^][^\W_]++$", text[len(base) :]) else text


def _root(radicand: str, degree: str = "") -> str:
    return f"{' ' + raised(_line(degree)) if _line(degree) else ''}√{_term(radicand)} "


def _grid(rows: Iterable[Iterable[str]]) -> str:
    return f" {'; '.join(', '.join(filter(None, map(_line, cells))) for cells in rows)} "


def _term(text: str) -> str:
    text = _line(text)
    return text if _ONE_TERM.fullmatch(text) else f"({text})"
