"""JMESPath, with errors that come early and that quote nothing of an event."""

from collections.abc import Iterator
from typing import Any

import jmespath
from jmespath import exceptions
from jmespath.functions import Functions

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.sources.fields import if_readable

MAX_EXPRESSION_CHARACTERS = 2000
_MAX_DEPTH = 50


class Expression:
    def __init__(self, name: str, source: str) -> None:
        """Raises `ValueError`, with the cause, for one that could work on no event."""
        self.name, self.source = name, source
        if len(source) > MAX_EXPRESSION_CHARACTERS:
            raise ValueError(f"it is over the limit of {MAX_EXPRESSION_CHARACTERS:,} characters")
        try:
            self._parsed = jmespath.compile(source)
        except exceptions.IncompleteExpressionError:
            raise ValueError("it ends too early") from None
        except exceptions.ParseError as error:
            raise ValueError(_syntax_error(source, error)) from None
        except RecursionError:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep") from None
        for node in _nodes(self._parsed.parsed):
            _check_call(node)

    @property
    def word(self) -> str | None:
        """The name of the top-level field, where the whole expression is one."""
        root = self._parsed.parsed
        return root["value"] if root["type"] == "field" else None

    def finds_something(self, body: dict[str, Any]) -> bool:
        return if_readable(self.of, body) is not None

    def of(self, body: dict[str, Any]) -> Any:
        try:
            return self._parsed.search(body)
        except exceptions.JMESPathTypeError as error:
            given = "null" if error.actual_type == "NoneType" else error.actual_type
            wanted = " or ".join(error.expected_types)
            raise TerminalError(
                f"wrong type: in {self.name}, {error.function_name}() takes {wanted}, not {given}"
            ) from None
        except Exception as error:
            # Python's own errors get through the library, as from comparing a string with a number.
            raise TerminalError(f"{self.name} cannot be worked out for this event ({type(error).__name__})") from None


def _syntax_error(source: str, error: exceptions.ParseError) -> str:
    place = error.lex_position
    if place >= len(source):
        return "it ends too early"
    character = source[place]
    cause = f"{character!r} is not expected at character {place + 1}"
    if character in "'\"`":
        return f"{cause}, or is not closed"
    if character in "-$@" or (character.isalpha() and not character.isascii()):
        return f'{cause}; write a path as payload.name, and a name with more than a-z, 0-9 and _ as payload."due-date"'
    return cause


def _nodes(node: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    if depth > _MAX_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
    # A slice has numbers for children.
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child, depth + 1)


def _check_call(node: dict[str, Any]) -> None:
    """The library looks a function up only when an event reaches it."""
    if node["type"] != "function_expression":
        return
    name, given = node["value"], len(node["children"])
    if name not in Functions.FUNCTION_TABLE:
        raise ValueError(f"there is no function {name}()")
    signature = Functions.FUNCTION_TABLE[name]["signature"]
    variadic = signature[-1].get("variadic")
    if given < len(signature) or (given > len(signature) and not variadic):
        count = f"{'at least ' if variadic else ''}{len(signature)} argument{'s' if len(signature) > 1 else ''}"
        raise ValueError(f"{name}() takes {count}, not {given}")
