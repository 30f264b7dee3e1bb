"""Copies of frozen records, for the paths that every message takes."""

from typing import Any, TypeVar

T = TypeVar("T")


def changed(record: T, **changes: Any) -> T:
    """As `dataclasses.replace`, which sets every field anew and is ten times slower. It runs no `__post_init__`."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **changes)
    return copy
