"""Whose name a name of the graph is."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select

from rag_ingest_dagster.domain.names import name_key
from rag_ingest_dagster.domain.users import name_words
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.ledger.schema import tallies
from rag_ingest_dagster.stores.ledger.tallies import AUTHOR, AUTHOR_SEPARATOR
from rag_ingest_dagster.stores.ledger.users import Users

_BEGINNING_LETTERS = 3
_MOST_BEGINNINGS = 100


def authors_called(database: Database, team_id: str, reach: Reach | None, keys: Collection[str]) -> dict[str, str]:
    """The user's id for each key that is the whole name, or else the first name, of just one readable author.

    No `reach` reads everything.
    """
    wanted, signed = set(keys), (tallies.c.team_id == team_id, tallies.c.label == AUTHOR)
    if not wanted:
        return {}
    beginnings = sorted({word[:_BEGINNING_LETTERS] for key in wanted for word in name_words(key)[:1]})
    people = {each.user_id: each.names for each in Users(database).called(team_id, beginnings[:_MOST_BEGINNINGS])}

    def names(signature: str) -> set[str]:
        user_id, _, name = signature.rpartition(AUTHOR_SEPARATOR)
        return {name_key(each) for each in (user_id, name, *people.get(user_id, ()))}

    signatures = database.values(select(tallies.c.value).where(*signed).distinct())
    fitting = [each for each in signatures if any({name, name.partition(" ")[0]} & wanted for name in names(each))]
    query = select(tallies.c.value, tallies.c.visibility, tallies.c.channel_id).where(*signed)
    rows = database.among(query, tallies.c.value, fitting)
    whole, first = defaultdict(set), defaultdict(set)
    for row in reach.counted(rows) if reach else (each for each in rows if each.visibility):
        user_id = row.value.rpartition(AUTHOR_SEPARATOR)[0]
        for name in names(row.value):
            whole[name].add(user_id)
            first[name.partition(" ")[0]].add(user_id)
    return {key: min(ids) for key in wanted if len(ids := whole[key] or first[key]) == 1}
