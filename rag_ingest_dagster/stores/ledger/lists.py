"""A list as one parameter. With one parameter for each value, a statement is written and prepared anew each time."""

import json
from functools import lru_cache
from typing import Any

from sqlalchemy import ARRAY, Dialect, Text, TypeDecorator, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from rag_ingest_dagster.stores.ledger.hashes import KEPT, Hash, packed


class _Texts(TypeDecorator[Any]):
    impl, cache_ok = Text, True

    def load_dialect_impl(self, dialect: Dialect) -> Any:
        return Text() if dialect.name == "sqlite" else ARRAY(Text)

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return json.dumps(list(value), ensure_ascii=False) if dialect.name == "sqlite" else list(value)


class _Hashes(_Texts):
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return b"".join(map(_after_its_length, value)) if dialect.name == "sqlite" else list(value)


@lru_cache(KEPT)
def _after_its_length(name: str | None) -> bytes:
    return b"" if (stored := packed(name)) is None else b"%08d%b" % (len(stored), stored)


class _IsListed(FunctionElement[Any]):
    inherit_cache = True


def is_listed(column: Any, parameter: str) -> Any:
    """The condition that a column's text is one of those in that parameter."""
    return _IsListed(column, bindparam(parameter, type_=_Hashes if isinstance(column.type, Hash) else _Texts))


@lru_cache(maxsize=256)
def for_each(statement: Any, column: Any) -> Any:
    """For the rows that have a value of the parameter `among` in the column. Kept, as building it costs most."""
    if isinstance(column.type, Hash):
        return statement.where(is_listed(column, "among"))
    return statement.where(column.in_(bindparam("among", expanding=True)))


@compiles(_IsListed)
def _written(element: _IsListed, compiler: Any, **how: Any) -> str:
    column, values = (compiler.process(each, **how) for each in element.clauses)
    if compiler.dialect.name != "sqlite":
        return f"{column} = ANY({values})"
    if not isinstance(element.clauses.clauses[0].type, Hash):
        return f"{column} IN (SELECT value FROM json_each({values}))"
    return (
        f"{column} IN (WITH RECURSIVE places (at, size) AS (SELECT 1, 0 UNION ALL SELECT at + size + 8, "
        f"CAST(substr({values}, at + size, 8) AS INTEGER) FROM places WHERE at + size < length({values})) "
        f"SELECT substr({values}, at, size) FROM places WHERE at > 1)"
    )
