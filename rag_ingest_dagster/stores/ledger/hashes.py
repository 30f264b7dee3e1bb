"""Columns of SHA-256 hashes. Python and PostgreSQL have them in hexadecimal, and SQLite in half the room."""

from typing import Any

from sqlalchemy import Dialect, Text, TypeDecorator

_DIGITS = 64
# No hash begins so. It marks what else such a column may hold, such as a hint's receipt or a digest with a place.
_NO_HASH = bytes(12)


def packed(name: str | None) -> bytes | None:
    if name is None:
        return None
    try:
        if len(name) == _DIGITS and (stored := bytes.fromhex(name)).hex() == name:
            return stored
    except ValueError:
        pass
    return _NO_HASH + name.encode()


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
