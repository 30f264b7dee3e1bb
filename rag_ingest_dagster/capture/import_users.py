"""The events that say who an export's users are, given what the team already knows of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from rag_ingest_dagster.domain.channels import time_of
from rag_ingest_dagster.domain.erasure import user_subject
from rag_ingest_dagster.domain.users import RESTRICTIONS
from rag_ingest_dagster.sources.exports import events
from rag_ingest_dagster.sources.exports.records import User
from rag_ingest_dagster.stores.ledger import Ledger


def user_events(
    ledger: Ledger, team_id: str, users: Sequence[User], may_follow: Callable[[User, int], bool]
) -> Iterator[events.Body]:
    """`may_follow` says whether the export may have been made after a time."""
    known = ledger.users.statements(team_id, {each.id for each in users})
    erased = ledger.erasures.markers([user_subject(team_id, each.id) for each in users])
    for user in users:
        narrowing = {fact: value for fact, value in user.facts.items() if value is RESTRICTIONS.get(fact)}
        # Every later export still lists an erased user, and must not bring back who they are.
        if facts := narrowing if user_subject(team_id, user.id) in erased else user.facts:
            yield events.of_user(team_id, replace(user, facts=facts))
        for fact, value in narrowing.items():
            standing = known[user.id].get(fact)
            since = time_of(standing.rank) if standing and standing.value != value else user.as_of
            if since > user.as_of and may_follow(user, since):
                yield events.of_user(team_id, replace(user, as_of=since, facts={fact: value}))
