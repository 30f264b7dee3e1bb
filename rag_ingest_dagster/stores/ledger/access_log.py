"""Who changed access, erased, or looked after the index. It holds ids and numbers, never text.

Each entry is in the lake too, as `access/TIME.json.gz`, and is written there first.
"""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import select

from rag_ingest_dagster.domain.clock import now, to_iso
from rag_ingest_dagster.stores.lake import Lake, is_draft
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import access_log

OperationName = Literal["reindex", "promote", "rollback", "discard", "audit", "repair"]
Action = Literal[
    "token.issued",
    "token.revoked",
    "connection.added",
    "connection.removed",
    "erased",
    "expired",
    "retention.set",
    "retention.removed",
    "mapping.applied",
    "mapping.removed",
    "dead-letters.read",
    "dead-letters.retried",
    "dead-letters.dismissed",
    "backup",
    "restored",
    "loss.accepted",
    "loss.reopened",
    OperationName,
]

PYTHON = "python"
"""The actor where a program calls our functions and names nobody."""


FOLDER = "access"
_ENTRIES = select(*access_log.c["time", "actor", "action", "details"])


def _path(time: int) -> str:
    return f"{FOLDER}/{time:016d}.json.gz"


class AccessLog:
    def __init__(self, database: Database, lake: Lake | None) -> None:
        self._db = database
        self._lake = lake

    def add(self, actor: str, action: Action, **details: Any) -> None:
        given = {name: value for name, value in details.items() if value is not None and value is not False}
        with self._db.write():
            entry = {"time": max(now(), self._last_time() + 1), "actor": actor, "action": action, "details": given}
            self._store([entry])
            self._db.change(access_log.insert(), entry)

    def _last_time(self) -> int:
        return self._db.value(select(access_log.c.time).order_by(access_log.c.id.desc()).limit(1)) or 0

    def _store(self, entries: Sequence[dict[str, Any]]) -> None:
        if self._lake and entries:
            self._lake.put(_path(entries[-1]["time"]), entries)

    def _entries(self) -> list[dict[str, Any]]:
        return [row._asdict() for row in self._db.rows(_ENTRIES.order_by(access_log.c.id))]

    def copy_to_lake(self) -> None:
        """For the entries of a release that kept them in the ledger alone."""
        with self._db.write():
            self._store(self._entries())

    def is_behind(self) -> bool:
        return bool(self._lake and any(self._lake.paths(FOLDER, after=_path(self._last_time()))))

    def read_lake(self) -> None:
        """Takes in the entries that only the lake has, in their order."""
        assert self._lake
        with self._db.write():
            known = {entry["time"]: entry for entry in self._entries()}
            had = set(map(_path, known))
            others = (path for path in self._lake.paths(FOLDER) if path not in had and not is_draft(path))
            if found := {entry["time"]: entry for path in others for entry in self._lake.get_sound(path) or ()}:
                self._db.change(access_log.delete())
                self._db.change(access_log.insert(), [entry for _, entry in sorted((found | known).items())])

    def newest(self, limit: int, offset: int = 0) -> list[dict[str, Any]]:
        rows = self._db.rows(_ENTRIES.order_by(access_log.c.id.desc()).limit(limit).offset(offset))
        return [row._asdict() | {"time": to_iso(row.time)} for row in rows]
