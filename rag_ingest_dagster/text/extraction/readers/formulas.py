"""An equation's parts on one line, as people type them: (a+b)/2, x², √(x+1)."""

import re
from collections.abc import Iterable

from rag_ingest_dagster.text.extraction.readers.scripts import lowered, raised

_ONE_TERM = re.compile(r"[-−√∂]?(?:\d[\d.,]*+|[^\W\d_]++)[⁰¹²³⁴-⁹⁺⁻₀-₉′!%]*+|\([^()]*\)")
_INVISIBLE = dict.fromkeys((0x200B, 0x2061, 0x2063), "") | {0x2062: " ", 0x2064: " "}
_NEEDLESS_SPACE = re.compile(r"(?<=[(\[{]) | (?=[)\]},;])")


def line(text: str) -> str:
    return _NEEDLESS_SPACE.sub("", " ".join(text.translate(_INVISIBLE).split()))


def fraction(above: str, below: str, *, ruled: bool = True) -> str:
    """The spaces keep 3½ from becoming 31/2."""
    return f" {_term(above)}/{_term(below)} " if ruled else f" {line(above)}; {line(below)} "


def scripted(base: str, below: str = "", above: str = "") -> str:
    # A fraction is known by the spaces around it.
    base = _term(base) if "/" in base and base.startswith(" ") else base.rstrip()
    text = base + lowered(line(below)) + raised(line(above))
    return f"{text} " if re.search(r"[_^][^\W_]++$", text[len(base) :]) else text


def root(radicand: str, degree: str = "") -> str:
    return f"{' ' + raised(line(degree)) if line(degree) else ''}√{_term(radicand)} "


def grid(rows: Iterable[Iterable[str]]) -> str:
    return f" {'; '.join(', '.join(filter(None, map(line, cells))) for cells in rows)} "


def _term(text: str) -> str:
    text = line(text)
    return text if _ONE_TERM.fullmatch(text) else f"({text})"
