"""The people whom one reader may know of: those who wrote what it reads, and the members of its channels."""

from collections import Counter, defaultdict
from typing import NamedTuple

from sqlalchemy import select

from rag_ingest_dagster.stores.ledger.channels import OF_THE_MEMBER
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.ledger.schema import channels, members, users
from rag_ingest_dagster.stores.ledger.tallies import AUTHOR, AUTHOR_SEPARATOR, stored_counts


class Listed(NamedTuple):
    user_id: str
    name: str | None
    other_names: list[str]
    documents: int


def roster(database: Database, reach: Reach, channel_id: str | None = None) -> list[Listed]:
    """The authors, or the members of a channel that the reader is known to read."""
    team_id = reach.reader.team_id
    signed: dict[str, Counter[str]] = defaultdict(Counter)
    counts = stored_counts(database, team_id, [AUTHOR])
    for each in reach.counted(counts):
        user_id, _, name = each.value.rpartition(AUTHOR_SEPARATOR)
        signed[user_id][name] += counts[each]
    stated = select(users.c.user_id, users.c.full_name, users.c.name).where(users.c.team_id == team_id)
    called = {user_id: names for user_id, *names in database.rows(stated)}

    def listed(user_id: str) -> Listed:
        names = filter(None, [*called.get(user_id, ()), *(name for name, _ in signed[user_id].most_common())])
        return Listed(user_id, next(names, None), list(names), signed[user_id].total())

    if channel_id is None:
        return list(map(listed, signed))
    inside = select(members.c.user_id).join(channels, OF_THE_MEMBER)
    inside = inside.where(members.c.team_id == team_id, members.c.channel_id == channel_id)
    return list(map(listed, database.values(inside.where(members.c.present, members.c.rank > channels.c.ended))))
