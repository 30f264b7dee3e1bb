"""Footnotes, comments and text boxes of RTF. They stand in the middle of a sentence, and are moved behind it."""

import re

# Unicode reserves these for a program's internal use.
_OPENING, _CLOSING = "\ufdd9", "\ufdda"
_ASIDE = re.compile(r"\{(?:\\\*)?\\(?:footnote|annotation|shptxt)(?![a-z]) ?")
_TOKEN = re.compile(rf"\\[\\{{}}]|({_ASIDE.pattern})|[{{}}]")
# striprtf passes over a shape whole. Opened, its properties and its copy for older programs are still passed over.
_SHAPE = re.compile(r"\{(?:\\\*)?\\shp(?:inst|grp)?(?![a-z]) ?")


def with_asides_marked(source: str) -> str:
    if not _ASIDE.search(source):
        return source
    # For each open group, what to write at its end.
    endings: list[str] = []

    def marked(token: re.Match[str]) -> str:
        if token[1]:
            endings.append(" " if _CLOSING in endings else _CLOSING)
            return "{" + (_OPENING if endings[-1] == _CLOSING else " ")
        if token[0] == "{":
            endings.append("")
        elif token[0] == "}" and endings:
            return endings.pop() + "}"
        return token[0]

    return _TOKEN.sub(marked, _SHAPE.sub("{", source))


def with_asides_moved(text: str, cell_end: str) -> str:
    """Each goes after its paragraph, or to the end of its cell."""
    parts: list[str] = []
    waiting: list[str] = []
    for piece in re.split(f"({_OPENING}[^{_OPENING}{_CLOSING}]*+{_CLOSING}|[\n{cell_end}])", f"{text}\n"):
        if piece.startswith(_OPENING):
            waiting.append(piece)
        elif piece in ("\n", cell_end):
            parts += *(("\n" if piece == "\n" else " ") + aside for aside in waiting), piece
            waiting = []
        else:
            parts.append(piece)
    return "".join(parts).replace(_OPENING, "").replace(_CLOSING, "")
