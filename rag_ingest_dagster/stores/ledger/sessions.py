"""Browsers' sessions. Only hashes are kept, and only here: whatever loses them signs people out, and opens nothing."""

from sqlalchemy import delete, select

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.stores.ledger.database import LedgerPart
from rag_ingest_dagster.stores.ledger.schema import sessions


class Sessions(LedgerPart):
    def begin(self, secret: str, email: str | None, expires_at: int) -> None:
        """`end_all` ends it by that address."""
        row = {"hash": fingerprint(secret), "holder": email and fingerprint(email), "expires_at": expires_at}
        with self._db.write():
            self._db.change(delete(sessions).where(sessions.c.expires_at <= now()))
            self._db.upsert(sessions, [row])

    def is_open(self, secret: str) -> bool:
        its = select(sessions.c.hash).where(sessions.c.hash == fingerprint(secret))
        return bool(self._db.rows(its.where(sessions.c.expires_at > now())))

    def end(self, secret: str) -> None:
        self._db.change(delete(sessions).where(sessions.c.hash == fingerprint(secret)))

    def end_all(self, email: str) -> None:
        self._db.change(delete(sessions).where(sessions.c.holder == fingerprint(email)))
