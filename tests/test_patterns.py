"""Before 3.11.5, Python loses its place when a round of a possessive group fails, unless the group is atomic.

Debian 12 has 3.11.2. There `(?:-x)*+` takes a lone hyphen, and a search may never end, while `(?>-x)*+` is right.
"""

import ast
import re
from pathlib import Path
from re import _parser

import pytest

import rag_ingest_dagster

POSSESSIVE_GROUP = re.compile(r"\)(?:[*+?]|\{[\d,]+\})\+")


def texts(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "0" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def is_unsafe(part):
    if not isinstance(part, tuple | list | _parser.SubPattern):
        return False
    if len(part) == 2 and part[0] is _parser.POSSESSIVE_REPEAT:
        body = part[1][2]
        one_character = body.getwidth() == (1, 1) and body[0][0] is not _parser.BRANCH
        if len(body) > 1 or not (one_character or body[0][0] is _parser.ATOMIC_GROUP):
            return True
    return any(map(is_unsafe, part))


@pytest.mark.parametrize(
    ("pattern", "unsafe"), [("a|((?:-x)*+)", True), ("(a|bc){1,3}+", True), ("(?>-x)*+", False), ("[ab]++", False)]
)
def test_an_unsafe_group_is_told_from_a_safe_one(pattern, unsafe):
    assert is_unsafe(_parser.parse(pattern)) is unsafe


def test_every_possessive_group_is_atomic():
    patterns = [
        (path.name, text)
        for path in Path(rag_ingest_dagster.__file__).parent.rglob("*.py")
        for text in texts(ast.parse(path.read_bytes()))
        if POSSESSIVE_GROUP.search(text)
    ]
    assert patterns
    assert [name for name, text in patterns if is_unsafe(_parser.parse(text, re.VERBOSE if "\n" in text else 0))] == []
