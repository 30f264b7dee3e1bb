"""Tokens as people see them: what one reads, and what is probably a slip in one that is asked for."""

from typing import Any

from sqlalchemy import exists, select

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.users import name_words
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.directory import Directory
from rag_ingest_dagster.stores.ledger.schema import channels, documents, members, users
from rag_ingest_dagster.stores.ledger.timeline import visibilities_in_use
from rag_ingest_dagster.stores.ledger.tokens import Token


class NotAnIdError(SetupError):
    pass


def user_name(ledger: Ledger, team_id: str, user_id: str) -> str | None:
    facts = ledger.users.statements(team_id, [user_id])[user_id]
    return next((facts[each].value for each in ("full_name", "name") if each in facts and facts[each].value), None)


def describe_token(ledger: Ledger, token: Token) -> dict[str, Any]:
    name = user_name(ledger, token.team_id, token.user_id) if token.team_id and token.user_id else None
    seen = [each for each in token.visibilities if each != CHANNEL_MEMBERS]
    if token.user_id:
        seen.append(f"the private channels of {name or token.user_id}")
    elif CHANNEL_MEMBERS in token.visibilities:
        seen.append("every private channel")
    sees = "everything" if token.admin else ", and ".join(filter(None, [", ".join(seen[:-1]), seen[-1]]))
    return token.to_json() | {"user_name": name, "sees": sees}


def warnings_for(ledger: Ledger, token: Token) -> list[str]:
    """A team, a label or a user may be yet to come, so those are no errors. A name in place of an id is one."""
    if not (team_id := token.team_id):
        return []

    def has(table: Any, *conditions: Any) -> bool:
        return bool(ledger.database.value(select(exists().where(table.c.team_id == team_id, *conditions))))

    found = []
    if CHANNEL_MEMBERS in token.visibilities and not token.user_id:
        found.append(f"{CHANNEL_MEMBERS} opens every private channel of the team, whoever is in it")
    if not any(map(has, (documents, channels, users))):
        return [f"nothing is known of a team with the id “{team_id}”", *found]
    labels = [each for each in token.visibilities if each not in (PUBLIC, CHANNEL_MEMBERS)]
    unused = (each for each in labels if not has(documents, documents.c.visibility == each))
    found += [f"no document of the team has the visibility “{each}”" for each in unused]
    if (user_id := token.user_id) and not any(has(each, each.c.user_id == user_id) for each in (users, members)):
        if not (meant := _called(ledger, team_id, user_id)):
            found.append(f"nothing is known of a user with the id “{user_id}”")
        elif user_id not in meant:
            raise NotAnIdError(f"that is a user's name; give the id, which is {' or '.join(sorted(meant)[:5])}")
    return found


def _called(ledger: Ledger, team_id: str, given: str) -> set[str]:
    """Who has that id, name or address."""
    reach = ledger.reach(Reader(team_id, visibilities_in_use(ledger.database, team_id)))
    words = name_words(given)
    named = (
        each for each in ledger.users.called(team_id, words[:1]) if set(words) <= set(name_words(" ".join(each.names)))
    )
    addressed = (user_id for team, user_id in ledger.users.with_email(given) if team == team_id)
    return {*Directory(ledger.database, reach).authors([given])[given], *(each.user_id for each in named), *addressed}
