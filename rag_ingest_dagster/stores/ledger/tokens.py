"""API tokens. Only a hash of each is kept: in the ledger, and in the lake as `tokens/ID.json`."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from sqlalchemy import select, update

from rag_ingest_dagster.domain.clock import DAY, now, to_iso
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC, clean_visibility
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger.access_log import PYTHON, AccessLog
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.schema import tokens

MAX_DAYS = 36_500
MAX_NAME_CHARACTERS = 100
FOLDER = "tokens"
_ERASED = "(erased)"


@dataclass(frozen=True)
class Token:
    id: str
    """No secret: it names the token in lists and logs."""
    team_id: str | None
    visibilities: tuple[str, ...]
    created_at: int
    revoked_at: int | None = None
    read_only: bool = False
    user_id: str | None = None
    """Whatever it asks is answered with what this user may read."""
    expires_at: int | None = None
    name: str | None = None

    @property
    def admin(self) -> bool:
        return self.team_id is None

    def to_json(self) -> dict[str, Any]:
        times = {name: time and to_iso(time) for name, time in vars(self).items() if name.endswith("_at")}
        return {"id": self.id, "admin": self.admin} | vars(self) | times


def drafted(
    team_id: str | None,
    visibilities: Sequence[str] = (),
    *,
    read_only: bool = False,
    user_id: str | None = None,
    expires_days: float | None = None,
    name: str | None = None,
) -> Token:
    """A token that is not yet issued. With no team it is an admin's."""
    labels = tuple(dict.fromkeys(map(clean_visibility, visibilities or [PUBLIC]))) if team_id is not None else ()
    if not all(each and each.isprintable() for each in labels):
        raise SetupError("each visibility must be a label, such as public or internal")
    for words in (re.split(r"[\s,;]+", each) for each in labels):
        if len(words) > 1 and (CHANNEL_MEMBERS in words or words[0] == PUBLIC):
            raise SetupError(f"“{' '.join(words)}” would be one label; give each visibility by itself")
    if user_id is not None and (team_id is None or not user_id.strip()):
        raise SetupError("a token for a user needs a team, and the user's id")
    if expires_days is not None and not 0 < expires_days <= MAX_DAYS:
        raise SetupError(f"the days until a token expires must be above 0, and at most {MAX_DAYS}")
    if name is not None and not (0 < len(name.strip()) <= MAX_NAME_CHARACTERS and name.isprintable()):
        raise SetupError(f"a token's name must be one line of 1 to {MAX_NAME_CHARACTERS} characters")
    return Token(
        secrets.token_hex(6),
        team_id,
        labels,
        now(),
        read_only=read_only or user_id is not None,
        user_id=user_id,
        expires_at=None if expires_days is None else now() + int(expires_days * DAY),
        name=name and name.strip(),
    )


def _hashed(secret: str) -> str:
    # A secret is 256 random bits, so neither a salt nor a slow hash would add anything.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, database: Database, log: AccessLog, lake: Lake | None) -> None:
        self._db = database
        self._log = log
        self._lake = lake

    def issue(
        self, team_id: str | None, visibilities: Sequence[str] = (), *, actor: str = PYTHON, **how: Any
    ) -> tuple[Token, str]:
        """Takes what `drafted` does. The secret is given this once."""
        token = drafted(team_id, visibilities, **how)
        secret = f"rag_{token.id}_{secrets.token_urlsafe(32)}"
        with self._db.write():
            self._db.upsert(tokens, [vars(token) | {"hash": _hashed(secret)}])
            self._store(tokens.c.id == token.id)
            self._log.add(actor, "token.issued", token_id=token.id, team_id=team_id)
        return token, secret

    def find(self, secret: str) -> Token | None:
        """One that is still good."""
        found = self._where(tokens.c.hash == _hashed(secret), tokens.c.revoked_at.is_(None))
        return next((token for token in found if token.expires_at is None or now() < token.expires_at), None)

    def id_of(self, secret: str) -> str | None:
        return self._db.value(select(tokens.c.id).where(tokens.c.hash == _hashed(secret)))

    def all(self) -> list[Token]:
        return self._where()

    def revoke(self, token_id: str, actor: str = PYTHON) -> Token | None:
        """Gives it, if there is such a token."""
        chosen = tokens.c.id == token_id
        # By itself, so that the token stops even while the lake is away. Revoking it again then does the rest.
        ended = self._db.change(update(tokens).where(chosen, tokens.c.revoked_at.is_(None)).values(revoked_at=now()))
        with self._db.write():
            if self._store(chosen) or ended:
                self._log.add(actor, "token.revoked", token_id=token_id)
        return next(iter(self._where(chosen)), None)

    def erase_users(self, team_id: str, user_id: str | None, actor: str) -> None:
        """Revokes the tokens of that user, by default of every one, and forgets whose they were."""
        theirs = tokens.c.team_id == team_id, tokens.c.user_id == user_id if user_id else tokens.c.user_id != _ERASED
        ids = [token.id for token in self._where(*theirs)]
        for token_id in ids:
            self.revoke(token_id, actor)
        self._db.change(update(tokens).where(*theirs).values(user_id=_ERASED, name=None))
        self._store(tokens.c.id.in_(ids))

    def _store(self, *conditions: Any) -> bool:
        """Says whether the lake had them otherwise."""
        changed = False
        for row in self._db.rows(select(tokens).where(*conditions)):
            if self._lake and self._lake.get_sound(path := f"{FOLDER}/{row.id}.json") != row._asdict():
                self._lake.put(path, row._asdict())
                changed = True
        return changed

    def copy_to_lake(self) -> None:
        """With the access log, for a release that kept both in the ledger alone."""
        with self._db.write():
            self._store()
            self._log.copy_to_lake()

    def read_lake(self) -> None:
        """Takes in the lake's tokens and access log. A token that either store has as revoked is revoked."""
        assert self._lake
        with self._db.write():
            ended = {token.id for token in self._where(tokens.c.revoked_at.is_not(None))}
            stored = self._lake.records(FOLDER)
            self._db.upsert(tokens, [row for row in stored if row["revoked_at"] or row["id"] not in ended])
            self._log.read_lake()

    def _where(self, *conditions: Any) -> list[Token]:
        query = select(*(tokens.c[each.name] for each in fields(Token))).where(*conditions)
        found = (Token(*row) for row in self._db.rows(query.order_by(tokens.c.created_at)))
        return [replace(each, visibilities=tuple(each.visibilities), read_only=bool(each.read_only)) for each in found]
