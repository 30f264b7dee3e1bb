"""Has RTF say what its reader sees: no struck or hidden text, and its forms' values."""

import re

from rag_ingest_dagster.text.extraction.readers.unseen import box, gap

# Unicode reserves these for a program's internal use.
_OPENING, _CLOSING = "\ufddb", "\ufddc"
_UNSEEN_WORD = re.compile(r"\\(?:striked?|v)(?![a-zA-Z])")
_TOKEN = re.compile(r"\\[\\{}]|[{}]|\\(striked?|v|plain)(?![a-zA-Z])(\d*) ?")
_UNSEEN = re.compile(f"{_OPENING}([^{_OPENING}{_CLOSING}]*+){_CLOSING}?")
# The ends of paragraphs, and the marks of tables, headings, scripts and asides.
_STRUCTURE = re.compile("(\n|\ufdd3\\d|[\ufdd0-\ufdda])")
_FIELD_START = re.compile(r"(?=\{\\field(?![a-z]))")
_ENTRY = re.compile(r"\{\\\*\\ffl(?![a-z]) ?((?>\\.|[^\\{}])*+)\}")
_BOX, _LIST, _AS_AT_FIRST = "1", "2", "25"


def with_unseen_marked(source: str) -> str:
    if not _UNSEEN_WORD.search(source):
        return source
    # For each open group, the control words that keep its text from being read.
    groups = [frozenset[str]()]

    def marked(token: re.Match[str]) -> str:
        before = groups[-1]
        if token[0] == "{":
            groups.append(before)
        elif token[0] == "}" and len(groups) > 1:
            groups.pop()
        elif word := token[1]:
            groups[-1] = frozenset() if word == "plain" else before - {word} if token[2] == "0" else before | {word}
        mark = "" if bool(before) == bool(groups[-1]) else _CLOSING if before else _OPENING
        return mark + token[0] if token[0] == "}" else token[0] + mark

    return _TOKEN.sub(marked, source)


def without_unseen(text: str) -> str:
    def structure(found: re.Match[str]) -> str:
        return "".join(part if at % 2 else gap(part) for at, part in enumerate(_STRUCTURE.split(found[1])))

    return _UNSEEN.sub(structure, text).replace(_CLOSING, "")


def with_form_values(source: str) -> str:
    return "".join(_chosen(field) + field for field in _FIELD_START.split(source)) if "\\fftype" in source else source


def _chosen(field: str) -> str:
    """What is typed into a field is ordinary text."""
    instructions = field.partition("\\fldrslt")[0]
    stated = dict(re.findall(r"\\ff(type|res|defres)(\d+)", instructions))
    result = stated.get("res", _AS_AT_FIRST)
    result = stated.get("defres", "0") if result == _AS_AT_FIRST else result
    if stated.get("type") == _BOX:
        return box(result != "0")
    entries = _ENTRY.findall(instructions) if stated.get("type") == _LIST else ()
    return next((f"{{{entry}}}" for at, entry in enumerate(entries) if str(at) == result), "")
