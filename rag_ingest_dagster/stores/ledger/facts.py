"""Small named values: cursors, the last tick of each sensor, the installation's id."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from sqlalchemy import bindparam, delete, select

from rag_ingest_dagster.stores.ledger.database import Database, LedgerPart
from rag_ingest_dagster.stores.ledger.schema import facts

T = TypeVar("T")

_VALUE = select(facts.c.value).where(facts.c.name == bindparam("name"))


@dataclass(frozen=True)
class Fact(Generic[T]):
    """The name and type of one value, declared by the module that owns it. A name that ends in `:` is a family's."""

    name: str
    default: Any = None
    """As it would be stored."""
    read: Callable[[Any], T] = copy
    write: Callable[[T], Any] = copy

    def of(self, member: str) -> "Fact[T]":
        return replace(self, name=self.name + member)


class Facts(LedgerPart):
    def get(self, fact: Fact[T]) -> T:
        stored = self._stored(fact.name)
        return fact.read(fact.default if stored is None else stored)

    def set(self, fact: Fact[T], value: T | None) -> None:
        """Writes only a change."""
        if (None if value is None else fact.write(value)) != self._stored(fact.name):
            self.put(fact, value)

    def put(self, fact: Fact[T], value: T | None) -> None:
        self.put_stored({fact.name: None if value is None else fact.write(value)})

    def remove(self, fact: Fact[T]) -> None:
        self._db.change(delete(facts).where(facts.c.name == fact.name))

    def under(self, family: Fact[T]) -> dict[str, T]:
        rows = self._db.rows(select(facts).where(facts.c.name.startswith(family.name, autoescape=True)))
        return {row.name.removeprefix(family.name): family.read(row.value) for row in rows if row.value is not None}

    def all_stored(self) -> dict[str, Any]:
        """For copying them to another ledger, with `put_stored`."""
        return self.under(Fact(""))

    def put_stored(self, values: Mapping[str, Any]) -> None:
        self._db.upsert(facts, [{"name": name, "value": value} for name, value in values.items()])

    def _stored(self, name: str) -> Any:
        return next((value for (value,) in self._db.rows(_VALUE, {"name": name})), None)


class PartWithFacts(LedgerPart):
    def __init__(self, database: Database) -> None:
        self._db, self._facts = database, Facts(database)
