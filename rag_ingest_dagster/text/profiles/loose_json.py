"""Reads the JSON that a small model writes: wrapped in prose, oddly quoted, short of commas, or cut off."""

import json
import re
from collections.abc import Iterator

Value = str | list["Value"] | dict[str, "Value"]

_TOKEN = re.compile(
    r"""
      (?P<mark>[{}\[\]])
    | "(?P<double>(?>[^"\\]|\\.|"(?=[^\s,:\]}"]|[ ][^\s"\]}:,/]))*+)"?
    | '(?P<single>(?>[^'\\]|\\.|'(?!\s*+[,:\]}]))*+)'?
    | “(?P<curly>[^”]*+)”?
    | //[^\n]*+
    | (?P<bare>[^\s,:{}\[\]"][^,:{}\[\]"\n]*+)
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r'(?>\\u[0-9a-fA-F]{4})++|\\["\\/bfnrt]')
_MAX_DEPTH = 16

_Tokens = Iterator[re.Match[str]]


def read_objects(text: str) -> Iterator[dict[str, Value]]:
    """Every outermost object in the text. Numbers and booleans come as strings, and null as an empty one."""
    position = 0
    while (position := text.find("{", position)) >= 0:
        tokens = _TOKEN.finditer(text, position + 1)
        yield _object(tokens, 1)
        following = next(tokens, None)
        position = following.start() if following else len(text)


def _object(tokens: _Tokens, depth: int) -> dict[str, Value]:
    items = _items(tokens, depth)
    return {key: value for key, value in zip(items[::2], items[1::2], strict=False) if isinstance(key, str)}


def _items(tokens: _Tokens, depth: int) -> list[Value]:
    items: list[Value] = []
    for token in tokens:
        if token["mark"] in ("}", "]") or (token["mark"] and depth == _MAX_DEPTH):
            break
        if token["mark"]:
            items.append(_object(tokens, depth + 1) if token["mark"] == "{" else _items(tokens, depth + 1))
        elif token["bare"]:
            items.append("" if (word := token["bare"].strip()) in ("null", "None") else word)
        elif token.lastgroup:
            items.append(_unescaped(token[token.lastgroup]))
    return items


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text).replace("\\'", "'")
