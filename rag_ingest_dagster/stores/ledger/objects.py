"""What the last scan knew of a bucket."""

from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import delete, func, select, update

from rag_ingest_dagster.stores.ledger.database import LedgerPart
from rag_ingest_dagster.stores.ledger.schema import objects
from rag_ingest_dagster.stores.objects import key_bytes


def _text(key: bytes) -> str:
    return bytes(key).decode(errors="surrogateescape")


class KnownObjects(LedgerPart):
    def note(self, disk: str, etags: Mapping[str, str | None]) -> None:
        """An object with no etag is gone."""
        seen = [
            {"disk": disk, "key": key_bytes(key), "etag": tag, "missing": False} for key, tag in etags.items() if tag
        ]
        self._db.upsert(objects, seen)
        gone = (key_bytes(key) for key, etag in etags.items() if not etag)
        self._db.change_among(delete(objects).where(objects.c.disk == disk), objects.c.key, gone)

    def expect(self, disk: str, key: str) -> None:
        if not self.etags(disk, [key]):
            self._db.upsert(
                objects, [{"disk": disk, "key": key_bytes(key), "etag": "unseen", "missing": False}], update=[]
            )

    def etags(self, disk: str, keys: Iterable[str]) -> dict[str, str]:
        query = select(objects.c.key, objects.c.etag).where(objects.c.disk == disk)
        return {_text(key): etag for key, etag in self._db.among(query, objects.c.key, map(key_bytes, keys))}

    def between(self, disk: str, after: str, last: str | None) -> dict[str, tuple[str, bool]]:
        """Each key's etag, and whether a listing has missed it."""
        query = select(objects).where(objects.c.disk == disk, objects.c.key > key_bytes(after))
        rows = self._db.rows(query if last is None else query.where(objects.c.key <= key_bytes(last)))
        return {_text(row.key): (row.etag, row.missing) for row in rows}

    def flag(self, disk: str, keys: Sequence[str], *, missing: bool) -> None:
        flagging = update(objects).where(objects.c.disk == disk).values(missing=missing)
        self._db.change_among(flagging, objects.c.key, map(key_bytes, keys))

    def missing(self, disk: str, limit: int) -> list[str]:
        query = select(objects.c.key).where(objects.c.disk == disk, objects.c.missing).limit(limit)
        return [_text(key) for key in self._db.values(query)]

    def counts(self, disk: str) -> tuple[int, int]:
        """How many are known, and how many of those are missing."""
        query = select(func.count(), func.count().filter(objects.c.missing)).where(objects.c.disk == disk)
        known, missing = self._db.rows(query)[0]
        return known, missing
