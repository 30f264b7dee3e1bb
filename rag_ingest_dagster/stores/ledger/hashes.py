"""Columns of hashes. Python and PostgreSQL have them in hexadecimal, and SQLite in half the room."""

from functools import lru_cache
from typing import Any

from sqlalchemy import Dialect, Text, TypeDecorator

# No hash begins so. It marks what else such a column may hold, such as a digest with a place.
_NO_HASH = bytes(12)
# A batch names each of its documents some fifty times.
KEPT = 16_384


@lru_cache(KEPT)
def packed(name: str | None) -> bytes | None:
    if name is None:
        return None
    try:
        if (stored := bytes.fromhex(name)).hex() == name and not stored.startswith(_NO_HASH):
            return stored
    except ValueError:
        pass
    return _NO_HASH + name.encode()


@lru_cache(KEPT)
def _unpacked(stored: bytes | None) -> str | None:
    if stored is None:
        return None
    return stored.removeprefix(_NO_HASH).decode() if stored.startswith(_NO_HASH) else stored.hex()


class Hash(TypeDecorator[str]):
    """A parameter or a column that is compared with one must have this type too, or SQLite finds them all unequal."""

    impl, cache_ok = Text, True

    def bind_processor(self, dialect: Dialect) -> Any:
        return packed if dialect.name == "sqlite" else None

    def result_processor(self, dialect: Dialect, coltype: Any) -> Any:
        return _unpacked if dialect.name == "sqlite" else None
