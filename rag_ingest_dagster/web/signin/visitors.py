"""A person whom the provider vouches for, and who that is in each team.

A team's events decide only who reads that team. So by claiming an address, a team can show its owner the team's own
text, and nothing more: it makes nobody an admin, and changes nothing in another team.
"""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.tokens import Token

_MAX_ADDRESS_CHARACTERS = 254
_MAX_NAME_CHARACTERS = 100


class Account(NamedTuple):
    email: str
    name: str | None


def verified(claims: Mapping[str, Any]) -> Account | None:
    email, name = claims.get("email"), claims.get("name")
    # Cognito sends a string, and Entra ID a claim of its own.
    vouched = claims.get("email_verified", claims.get("xms_edov"))
    if not (vouched is True or vouched == "true") or not isinstance(email, str) or "@" not in email:
        return None
    # In lower case the Kelvin sign is a plain k, which would make this somebody else's address.
    if not unicodedata.is_normalized("NFKC", email) or not email.isprintable() or len(email) > _MAX_ADDRESS_CHARACTERS:
        return None
    return Account(email.strip().lower(), storable(name)[:_MAX_NAME_CHARACTERS] if isinstance(name, str) else None)


@dataclass(frozen=True)
class Visitor:
    account: Account
    admin: bool
    users: Mapping[str, str]
    """Their id in each team in which they, and no other active user, have the address."""
    doubtful: list[str]
    """The teams in which several do. Any choice among those could be somebody else, so none is made."""
    inactive: bool
    """Teams know them, but none as active."""

    @property
    def notice(self) -> str | None:
        if self.admin or (self.users and not self.doubtful):
            return None
        if self.doubtful:
            return (
                f"Several people in {', '.join(self.doubtful)} have your e-mail address, so you can read nothing "
                "there. Ask your admin to correct that in the chat."
            )
        return "No team knows your e-mail address, so there is nothing that you can read. Ask your admin to add you."

    def token(self, team_id: str | None) -> Token:
        """Never stored. It holds them to the rules of a user's token, in that team or else another of theirs."""
        if self.admin:
            return Token(self.account.email, None, (), now())
        team = team_id if team_id and team_id in self.users else next(iter(self.users), "")
        user_id = self.users.get(team)
        return Token(fingerprint(team, user_id)[:12], team, (PUBLIC,) if team else (), now(), None, True, user_id)


def visitor_with(ledger: Ledger, account: Account, *, admin: bool) -> Visitor:
    found = ledger.users.with_email(account.email)
    counts = Counter(team for team, _ in found)
    return Visitor(
        account,
        admin,
        users={team: user_id for team, user_id in found if counts[team] == 1},
        doubtful=[team for team, count in counts.items() if count > 1],
        inactive=not (admin or found) and ledger.users.knows(account.email),
    )
