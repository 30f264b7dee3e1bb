"""Each user's folded state. Nothing here gives an e-mail address out."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import bindparam, delete, or_, select

from rag_ingest_dagster.domain.channels import Statement, latest
from rag_ingest_dagster.domain.erasure import restriction_subject
from rag_ingest_dagster.domain.users import NAMES, RESTRICTIONS, Person, UserChange, name_words
from rag_ingest_dagster.stores.ledger.database import LedgerPart
from rag_ingest_dagster.stores.ledger.schema import erasures, users
from rag_ingest_dagster.stores.ledger.sessions import Sessions

_THE_USER = users.c.team_id == bindparam("team"), users.c.user_id == bindparam("user")
_RESTRICTIONS = select(
    *(select(users.c[fact]).where(*_THE_USER).scalar_subquery() for fact in RESTRICTIONS),
    select(erasures.c.visibility).where(erasures.c.subject == bindparam("subject")).scalar_subquery(),
)

Facts = dict[str, Statement]


class Users(LedgerPart):
    def statements(self, team_id: str, user_ids: Collection[str]) -> dict[str, Facts]:
        """Of each of them, the latest statement of each fact."""
        found: dict[str, Facts] = {name: {} for name in user_ids}
        query = select(users.c.user_id, users.c.statements).where(users.c.team_id == team_id)
        for name, stored in self._db.among(query, users.c.user_id, user_ids):
            found[name] = {fact: Statement(*each) for fact, each in stored.items()}
        return found

    def apply(self, changes: Sequence[UserChange]) -> None:
        """The changes come in the order of their capture."""
        for team_id in {each.team_id for each in changes}:
            theirs = [each for each in changes if each.team_id == team_id]
            folded = self.statements(team_id, {each.user_id for each in theirs})
            leaving = set()
            for change in theirs:
                facts = folded[change.user_id]
                if change.facts.get("active") is False and "email" in facts:
                    leaving.add(facts["email"].value)
                for fact, value in change.facts.items():
                    facts[fact] = latest(facts.get(fact), change, value, narrows=change.narrows(fact))
            self._db.upsert(users, [_as_row(team_id, name, facts) for name, facts in folded.items()])
            # At once, so that being made active again does not bring an old session back.
            for email in filter(None, leaving):
                if not self.with_email(email):
                    Sessions(self._db).end_all(email)

    def restrictions(self, team_id: str, user_id: str) -> set[str]:
        """The facts that narrow what the user reads. An erasure keeps them until a later event says otherwise."""
        values = {"team": team_id, "user": user_id, "subject": restriction_subject(team_id, user_id)}
        ((*stated, erased),) = self._db.rows(_RESTRICTIONS, values)
        return {
            fact
            for (fact, narrow), value in zip(RESTRICTIONS.items(), stated, strict=True)
            if (fact in (erased or "").split() if value is None else value == narrow)
        }

    def ids(self, team_id: str, user_id: str | None = None) -> list[str]:
        return self._db.values(select(users.c.user_id).where(*_chosen(team_id, user_id)))

    def called(self, team_id: str, beginnings: Collection[str]) -> list[Person]:
        """Those with a word in their names that begins in one of these ways, which are as `name_words` gives them."""
        if not beginnings:
            return []
        having = or_(*(users.c.words.contains(f" {each}", autoescape=True) for each in beginnings))
        query = select(users.c.user_id, users.c.name, users.c.full_name).where(users.c.team_id == team_id, having)
        return [Person(*row) for row in self._db.rows(query)]

    def with_email(self, email: str) -> list[tuple[str, str]]:
        """The team and the id of each active user who has that address, in any letter case."""
        theirs = users.c.email == email.strip().lower(), users.c.active.is_not(False)
        query = select(users.c.team_id, users.c.user_id).where(*theirs).order_by(users.c.team_id, users.c.user_id)
        return [(team, user) for team, user in self._db.rows(query) if "active" not in self.restrictions(team, user)]

    def knows(self, email: str) -> bool:
        """Whether any user has that address, active or not."""
        return self._db.value(select(users.c.user_id).where(users.c.email == email).limit(1)) is not None

    def erase(self, team_id: str, user_id: str | None) -> None:
        self._db.change(delete(users).where(*_chosen(team_id, user_id)))


def _chosen(team_id: str, user_id: str | None) -> list[Any]:
    return [users.c.team_id == team_id, *([users.c.user_id == user_id] if user_id else [])]


def _as_row(team_id: str, user_id: str, facts: Facts) -> dict[str, Any]:
    row = {name: facts[name].value if name in facts else None for name in (*NAMES, *RESTRICTIONS)}
    row |= {name: row[name] or None for name in NAMES}
    words = name_words(" ".join(Person(user_id, row["name"], row["full_name"]).names))
    return row | {"team_id": team_id, "user_id": user_id, "statements": facts, "words": " ".join(["", *words])}
