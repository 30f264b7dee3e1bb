"""Quicker forms of the standard library's helpers for records, for the paths that every message and search takes."""

from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import cache
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


def changed(record: T, **changes: Any) -> T:
    """As `dataclasses.replace`, which sets every field anew and is ten times slower. It runs no `__post_init__`."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **changes)
    return copy


@cache
def defaults_of(kind: Any) -> dict[str, Any]:
    """None for a field that has none, or has a factory."""
    return {each.name: None if each.default is MISSING else each.default for each in fields(kind)}


def made(kind: type[T], /, **values: Any) -> T:
    """As calling a frozen dataclass, which sets its thirty fields one by one. It checks no name."""
    record = object.__new__(kind)
    vars(record).update(defaults_of(cast(type, kind)), **values)
    return record


class cached(Generic[T]):
    """As `functools.cached_property`, which on Python 3.11 makes all instances, in all threads, wait for one lock."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: Any, _: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._name] = self._compute(instance)
        return value
