"""Reads a mapping file. Whatever is wrong with it is refused here, with its line and cause."""

import difflib
import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.labels import MAX_METADATA_KEYS
from rag_ingest_dagster.sources.event_types import EVENT_TYPES
from rag_ingest_dagster.sources.mappings.expressions import Expression
from rag_ingest_dagster.sources.mappings.rules import EXPRESSIONS, FIELDS, FLAGS, Rule
from rag_ingest_dagster.sources.own_events import OWN_TYPES
from rag_ingest_dagster.sources.parsing import UNTYPED_SUBJECT

BUILT_IN = ("work",)
MAX_FILE_BYTES = 256 * 1024
MAX_TYPES = 500

_MAX_NAME_CHARACTERS = 200
_DOC_TYPE = re.compile(r"\w([\w.-]{0,62}\w)?")
_OUR_DOC_TYPES = ("message", "doc", "media", "file")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# As expressions these name a field that no event has, and the documents would be public.
_LABELS = ("public", "private", "confidential", "internal", "restricted", "secret", "team")
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_SHAPE = "a mapping file is a list, and each entry begins as in `- types: [ticket.opened]`"


class _Flaw(Exception):
    def __init__(self, place: Node | int, cause: str) -> None:
        super().__init__(f"line {place if isinstance(place, int) else place.start_mark.line + 1}: {cause}")


def read_rules(name: str) -> list[Rule]:
    """`name` is a file's path, or the name of a built-in mapping."""
    if name in BUILT_IN:
        return parse_rules((files(__package__) / f"{name}.yaml").read_bytes(), name)
    try:
        with Path(name).open("rb") as file:
            return parse_rules(file.read(MAX_FILE_BYTES + 1), name)
    except OSError as error:
        raise SetupError(f"cannot read {name}: {error.strerror}; give a mapping file, or `work`") from None


def parse_rules(data: bytes, name: str) -> list[Rule]:
    if len(data) > MAX_FILE_BYTES:
        raise SetupError(f"{name} is over the limit of {MAX_FILE_BYTES // 1024} KiB for a mapping file")
    try:
        return list(map(_Reader().rule, _entries(data)))
    except _Flaw as flaw:
        raise SetupError(f"{name}, {flaw}") from None
    except RecursionError:
        raise SetupError(f"{name} is nested too deep, or merges an entry into itself; {_SHAPE}") from None


def _entries(data: bytes) -> list[Node]:
    """Nodes and not values, since they know their lines, and keep `no` and `1.10` as they were written."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise _Flaw(data.count(b"\n", 0, error.start) + 1, "this is not UTF-8; save the file as UTF-8") from None
    if text.lstrip().startswith(("[", "{")):
        # JSON may be indented with tabs, and has none inside a string.
        text = text.replace("\t", " ")
    try:
        roots = [root for root in yaml.compose_all(text, yaml.SafeLoader) if root.tag != _NULL]
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise _Flaw(line, f"the control character U+{error.character:04X} is not allowed in YAML") from None
    except yaml.MarkedYAMLError as error:
        raise _not_yaml(error, text.splitlines()) from None
    if not (entries := [each for root in roots for each in _listed(root)]):
        raise _Flaw(1, f"there is no mapping in it; {_SHAPE}")
    return entries


def _not_yaml(error: yaml.MarkedYAMLError, lines: list[str]) -> _Flaw:
    mark, begun = error.problem_mark, error.context_mark
    assert mark
    if "'\\t'" in str(error.problem):
        return _Flaw(mark.line + 1, "YAML allows no tab here; indent and separate with spaces")
    for number in range((begun or mark).line, min(mark.line + 1, len(lines))):
        if lines[number].startswith("```"):
            return _Flaw(number + 1, "this is a Markdown code fence; remove it, and the one at the end")
        if "\xa0" in lines[number]:
            return _Flaw(number + 1, "this line has a no-break space, as text from a web page may; type a plain space")
    cause = f"not valid YAML: {error.problem}"
    if begun and begun.line != mark.line:
        cause += f", {error.context} that begins on line {begun.line + 1}"
    advice = "check the indentation, and put an expression that has brackets, braces or `: ` in double quotes"
    return _Flaw(mark.line + 1, f"{cause}; {advice}")


def _listed(node: Node) -> list[Node]:
    return node.value if isinstance(node, SequenceNode) else [node]


class _Reader:
    def __init__(self) -> None:
        self._lines: dict[str, int] = {}
        """Where each type is mapped."""
        self._merged: dict[int, dict[str, tuple[Node, Node]]] = {}

    def _pairs(self, node: Node) -> dict[str, tuple[Node, Node]]:
        """Each key and its value, by name, with those that `<<` brings in."""
        if not isinstance(node, MappingNode):
            raise _Flaw(node, f"expected fields with their values; {_SHAPE}")
        if id(node) not in self._merged:
            own: dict[str, tuple[Node, Node]] = {}
            inherited: dict[str, tuple[Node, Node]] = {}
            for key, value in node.value:
                if key.tag == _MERGE:
                    for other in _listed(value):
                        inherited = self._pairs(other) | inherited
                elif (name := _word(key, "a field's name")) in own:
                    raise _Flaw(key, f"{name} is given twice; a new entry begins with `- `")
                else:
                    own[name] = key, value
            self._merged[id(node)] = inherited | own
        return self._merged[id(node)]

    def rule(self, entry: Node) -> Rule:
        pairs = self._pairs(entry)
        for name, (key, _) in pairs.items():
            if name not in FIELDS:
                meant = difflib.get_close_matches(name.lower(), FIELDS, n=1)
                advice = f"did you mean {meant[0]}?" if meant else f"the fields are {', '.join(FIELDS)}"
                raise _Flaw(key, f"{name[:80]!r} is not a field of a mapping; {advice}")
        given = {name: value for name, (_, value) in pairs.items()}
        if missing := [name for name in ("types", "doc_type", "id") if name not in given]:
            raise _Flaw(entry, f"this entry has no {' and no '.join(missing)}")
        values: dict[str, Any] = {"types": self._types(given["types"]), "doc_type": _doc_type(given["doc_type"])}
        values |= {name: _flag(given[name], name) for name in FLAGS if name in given}
        for name, node in given.items():
            if name == "metadata" and isinstance(node, MappingNode):
                values[name] = self._metadata(node)
            elif name in EXPRESSIONS:
                values[name] = _expression(node, name)
        if not (values.get("delete") or values.get("partial") or given.keys() & {"title", "text"}):
            raise _Flaw(entry, "this entry has no title and no text; give one, or `partial: true`, or `delete: true`")
        return Rule(values)

    def _types(self, node: Node) -> list[str]:
        names = []
        for each in _listed(node):
            names.append(name := _word(each, "each of types"))
            folded = name.lower()
            if re.search(r"[*>,\x00-\x1f]", name) or len(name) > _MAX_NAME_CHARACTERS:
                advice = "list each in full, with no wildcard, as in [ticket.opened, ticket.changed]"
                raise _Flaw(each, f"{name[:80]!r} is not an event type; {advice}")
            if folded in (*EVENT_TYPES, *OWN_TYPES, UNTYPED_SUBJECT) or folded.startswith("rag."):
                raise _Flaw(each, f"{name} is a built-in event type, and cannot be mapped")
            if folded in self._lines:
                raise _Flaw(each, f"{name} is mapped twice, also on line {self._lines[folded]}")
            if len(self._lines) == MAX_TYPES:
                raise _Flaw(each, f"this is over the limit of {MAX_TYPES} mapped types")
            self._lines[folded] = each.start_mark.line + 1
        if not names:
            raise _Flaw(node, "types is empty")
        return names

    def _metadata(self, node: Node) -> dict[str, str]:
        pairs = self._pairs(node)
        if len(pairs) > MAX_METADATA_KEYS:
            raise _Flaw(node, f"metadata has more than {MAX_METADATA_KEYS} keys")
        return {key: _expression(value, f"metadata.{key}") for key, (_, value) in pairs.items()}


def _word(node: Node, name: str) -> str:
    if not isinstance(node, ScalarNode):
        found = "a list" if isinstance(node, SequenceNode) else "a set of fields"
        raise _Flaw(node, f"{name} must be text, and YAML reads this as {found}; put it in double quotes")
    if node.tag.startswith("!"):
        raise _Flaw(node, f"{name} begins with !, which YAML takes for a tag; put it in double quotes")
    if node.tag == _NULL or not node.value.strip():
        raise _Flaw(node, f"{name} is empty")
    try:
        # JSON spells an emoji as two escapes, which YAML leaves apart.
        return node.value.strip().encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise _Flaw(node, f"{name} holds half of a surrogate pair") from None


def _doc_type(node: Node) -> str:
    name = _word(node, "doc_type")
    if not _DOC_TYPE.fullmatch(name):
        raise _Flaw(node, "doc_type must be one word of up to 64 letters, digits, `_`, `-` or `.`")
    if name.lower() in _OUR_DOC_TYPES:
        raise _Flaw(node, f"{name} is a built-in doc_type; choose another")
    return name


def _flag(node: Node, name: str) -> bool:
    if (truth := _TRUTH.get(node.value.lower()) if isinstance(node, ScalarNode) else None) is None:
        raise _Flaw(node, f"{name} must be true or false")
    return truth


def _expression(node: Node, name: str) -> str:
    source = _word(node, name)
    try:
        word = Expression(name, source).word
    except ValueError as error:
        raise _Flaw(node, f"{name} is not a valid JMESPath expression: {error}") from None
    if name == "visibility" and word and word.lower() in _LABELS:
        advice = f'for the label, write "\'{word}\'", with both quotes; for the field, "@.{word}"'
        raise _Flaw(node, f"visibility: {word} would read the event's field `{word}`; {advice}")
    return source
