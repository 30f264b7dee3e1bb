"""Who changed access, erased, or looked after the index. It holds ids and numbers, never text."""

from typing import Any, Literal

from sqlalchemy import select

from rag_ingest_dagster.domain.clock import now, to_iso
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import access_log

OperationName = Literal["reindex", "promote", "rollback", "discard", "audit", "repair"]
Action = Literal[
    "token.issued",
    "token.revoked",
    "erased",
    "expired",
    "retention.set",
    "retention.removed",
    "mapping.applied",
    "mapping.removed",
    "dead-letters.read",
    "dead-letters.retried",
    "dead-letters.dismissed",
    OperationName,
]

PYTHON = "python"
"""The actor where a program calls our functions and names nobody."""


class AccessLog:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, actor: str, action: Action, **details: Any) -> None:
        given = {name: value for name, value in details.items() if value is not None and value is not False}
        self._db.change(access_log.insert(), {"time": now(), "actor": actor, "action": action, "details": given})

    def newest(self, limit: int, offset: int = 0) -> list[dict[str, Any]]:
        rows = self._db.rows(select(access_log).order_by(access_log.c.id.desc()).limit(limit).offset(offset))
        return [
            {"time": to_iso(row.time), "actor": row.actor, "action": row.action, "details": row.details} for row in rows
        ]
