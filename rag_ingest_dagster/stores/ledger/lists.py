"""A list as one parameter. With one parameter for each value, a statement is written and prepared anew each time."""

import json
from typing import Any

from sqlalchemy import ARRAY, Dialect, Text, TypeDecorator, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement


class _Texts(TypeDecorator[Any]):
    impl, cache_ok = Text, True

    def load_dialect_impl(self, dialect: Dialect) -> Any:
        return Text() if dialect.name == "sqlite" else ARRAY(Text)

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return json.dumps(list(value), ensure_ascii=False) if dialect.name == "sqlite" else list(value)


class _IsListed(FunctionElement[Any]):
    inherit_cache = True


def is_listed(column: Any, parameter: str) -> Any:
    """The condition that a column's text is one of those in that parameter."""
    return _IsListed(column, bindparam(parameter, type_=_Texts))


@compiles(_IsListed)
def _written(element: _IsListed, compiler: Any, **how: Any) -> str:
    column, texts = (compiler.process(each, **how) for each in element.clauses)
    is_sqlite = compiler.dialect.name == "sqlite"
    return f"{column} IN (SELECT value FROM json_each({texts}))" if is_sqlite else f"{column} = ANY({texts})"
