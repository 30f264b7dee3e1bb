"""What the reason of a dead letter says: its cause, which many share, and the place of the fault in its bytes."""

import json
import re
from contextlib import suppress

# What follows these words differs from one event to the next, and the cure does not.
_WHOLE_CAUSES = ("broken JSON", "not UTF-8")
_NUMBER = re.compile(r"(?<![\w.-])(?<!limit of )(?<!ISO )\d[\d,.]*(?<![,.])(?![\w-])")
_PREAMBLE = re.compile(r"^(wrong type|unreadable time): ")
_KINDS: dict[str, type | tuple[type, ...]] = {
    "an object": dict,
    "a list": list,
    "a string": str,
    "true or false": bool,
    "a number": (int, float),
}
_MOST_TRIES = 100


def cause_of(reason: str) -> str:
    """The reason without its sizes and positions."""
    head = reason.partition(":")[0]
    return head if head in _WHOLE_CAUSES else _NUMBER.sub("N", reason)


def as_text(body: bytes) -> str:
    """A byte that is not UTF-8 is spelt as `\\xff`."""
    return body.decode("utf-8-sig", errors="backslashreplace")


def fault_in(body: bytes, reason: str) -> tuple[int, int] | None:
    """Its start and end in `as_text(body)`. None where no one place is at fault, as when a field is missing."""
    if found := re.match(r"not UTF-8: byte (\d+)", reason):
        start = len(as_text(body.removeprefix(b"\xef\xbb\xbf")[: int(found[1])]))
        return start, start + len(r"\xff")
    text = as_text(body)
    if found := re.match(r"broken JSON: .* at character (\d+)$", reason):
        return min(int(found[1]), len(text)), min(int(found[1]) + 1, len(text))
    if reason.startswith("the event's time"):
        return _field(text, "occurred_at") or _field(text, "ts")
    if reason.startswith(("missing", "broken JSON", "too large", "nested too deep")):
        return None
    subject = re.split(r" (?:must|is|are|holds|has) ", _PREAMBLE.sub("", reason))[0]
    kind = _KINDS.get(reason.rpartition(", not ")[2], object)
    return _field(text, re.split(r"[ .]", subject)[-1], kind)


def _field(text: str, name: str, kind: type | tuple[type, ...] = object) -> tuple[int, int] | None:
    """The first of that name whose value is of that kind."""
    names = re.finditer(rf'(?<!\\)"{re.escape(name)}"\s*:\s*', text)
    for found, _ in zip(names, range(_MOST_TRIES), strict=False):
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder().raw_decode(text, found.end())
            if isinstance(value, kind):
                return found.start(), end
    return None
