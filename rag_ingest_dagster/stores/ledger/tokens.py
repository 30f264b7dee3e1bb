"""API tokens. Only a hash of each is kept."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select, update

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import tokens


@dataclass(frozen=True)
class Token:
    id: str
    """No secret: it names the token in lists and logs."""
    team_id: str | None
    visibilities: tuple[str, ...]
    created_at: int
    revoked_at: int | None = None

    @property
    def admin(self) -> bool:
        return self.team_id is None


def _hashed(secret: str) -> str:
    # A secret is 256 random bits, so neither a salt nor a slow hash would add anything.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, database: Database) -> None:
        self._db = database

    def issue(self, team_id: str | None, visibilities: Sequence[str] = ()) -> tuple[Token, str]:
        """With no team it is an admin's. The secret is given this once."""
        token = Token(secrets.token_hex(6), team_id, tuple(visibilities), now())
        secret = f"rag_{token.id}_{secrets.token_urlsafe(32)}"
        self._db.upsert(tokens, [vars(token) | {"hash": _hashed(secret)}])
        return token, secret

    def find(self, secret: str) -> Token | None:
        return next(iter(self._where(tokens.c.hash == _hashed(secret), tokens.c.revoked_at.is_(None))), None)

    def all(self) -> list[Token]:
        return self._where()

    def revoke(self, token_id: str) -> bool:
        """Says whether there is such a token."""
        chosen = tokens.c.id == token_id
        self._db.change(update(tokens).where(chosen, tokens.c.revoked_at.is_(None)).values(revoked_at=now()))
        return bool(self._where(chosen))

    def _where(self, *conditions: Any) -> list[Token]:
        rows = self._db.rows(select(tokens).where(*conditions).order_by(tokens.c.created_at))
        return [Token(row.id, row.team_id, tuple(row.visibilities), row.created_at, row.revoked_at) for row in rows]
