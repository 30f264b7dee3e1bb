"""Small named values: cursors, the last tick of each sensor, the installation's id."""

from typing import Any

from sqlalchemy import bindparam, delete, select

from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import facts

_VALUE = select(facts.c.value).where(facts.c.name == bindparam("name"))


class Facts:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, name: str, default: Any = None) -> Any:
        return next((value for (value,) in self._db.rows(_VALUE, {"name": name}) if value is not None), default)

    def set(self, name: str, value: Any) -> None:
        """Writes only a change."""
        if value != self.get(name):
            self.put(name, value)

    def put(self, name: str, value: Any) -> None:
        self._db.upsert(facts, [{"name": name, "value": value}])

    def remove(self, name: str) -> None:
        self._db.change(delete(facts).where(facts.c.name == name))

    def under(self, prefix: str) -> dict[str, Any]:
        rows = self._db.rows(select(facts).where(facts.c.name.startswith(prefix, autoescape=True)))
        return {row.name.removeprefix(prefix): row.value for row in rows if row.value is not None}
