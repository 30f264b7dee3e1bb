"""Quicker forms of the standard library's helpers for records, for the paths that every message and search takes."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


def changed(record: T, **changes: Any) -> T:
    """As `dataclasses.replace`, which sets every field anew and is ten times slower. It runs no `__post_init__`."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **changes)
    return copy


class cached(Generic[T]):
    """As `functools.cached_property`, which on Python 3.11 makes all instances, in all threads, wait for one lock."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: Any, _: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._name] = self._compute(instance)
        return value
