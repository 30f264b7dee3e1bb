"""Running counts of each team's documents by outcome and label, so that nobody has to read them all to count them.

Whatever changes a document's outcome, state, labels or `listed` does so inside `counting`.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqlalchemy import delete, func, select

from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.finding import unless_confidential
from rag_ingest_dagster.stores.ledger.lists import is_listed
from rag_ingest_dagster.stores.ledger.schema import documents, tallies

OUTCOME = "outcome"
AUTHOR, AUTHOR_SEPARATOR = "author", "\n"
"""A user's id, and then the name that they wrote under, which has no line break."""
_STATE = documents.c.state
_AUTHOR_NAME = func.coalesce(unless_confidential(_STATE["author_name"].as_string()), "")
_VALUES = {
    OUTCOME: documents.c.outcome,
    "doc_type": _STATE["source_type"].as_string(),
    "collection": _STATE["media", "collection"].as_string(),
    "channel_id": documents.c.channel_id,
    "tags": unless_confidential(_STATE["tags"].as_string()),
    AUTHOR: _STATE["user_id"].as_string().concat(AUTHOR_SEPARATOR).concat(_AUTHOR_NAME),
}
LABELS = tuple(name for name in _VALUES if name not in (OUTCOME, AUTHOR))
"""These and the author count only for a document that has text."""
_HAS_TEXT = _STATE["content"].as_string().is_not(None)


class Tallied(NamedTuple):
    team_id: str
    visibility: str | None
    channel_id: str | None
    """With `visibility` it says who may know of these documents."""
    label: str
    value: str


def _grouped(labels: Sequence[str], *conditions: Any) -> Any:
    place = documents.c.team_id, documents.c.visibility, documents.c.channel_id
    values = [_VALUES[name].label(f"its_{name}") for name in labels]
    has_text = _HAS_TEXT if set(labels) - {OUTCOME} else documents.c.listed
    each = select(*place, has_text.label("has_text"), *values).where(documents.c.listed, *conditions).subquery()
    return select(*each.c, func.count()).group_by(*each.c)


_OF_SOME = _grouped(list(_VALUES), is_listed(documents.c.id, "ids"))
_COUNTS = select(tallies.c.id, tallies.c.documents)


def count_documents(database: Database, labels: Sequence[str], *conditions: Any) -> Counter[Tallied]:
    """Counts by reading the documents that meet the conditions."""
    return _counted(labels, database.rows(_grouped(labels, *conditions)))


def _counted(labels: Collection[str], groups: Iterable[Any]) -> Counter[Tallied]:
    counts: Counter[Tallied] = Counter()
    for team_id, visibility, channel_id, with_text, *found, count in groups:
        for label, given in zip(labels, found, strict=True):
            if given and (with_text or label == OUTCOME):
                for value in set(json.loads(given) if label == "tags" else [given]):
                    counts[Tallied(team_id, visibility, channel_id, label, value)] += count
    return counts


def stored_counts(database: Database, team_id: str, labels: Sequence[str]) -> Counter[Tallied]:
    query = select(*(tallies.c[name] for name in Tallied._fields), tallies.c.documents)
    rows = database.rows(query.where(tallies.c.team_id == team_id, tallies.c.label.in_(labels)))
    return Counter({Tallied(*tallied): count for *tallied, count in rows})


@contextmanager
def counting(database: Database, document_ids: Iterable[str]) -> Iterator[None]:
    """A write transaction, whose changes to these documents go into the counts."""
    chosen = {"ids": list(document_ids)}
    with database.write():
        before = _counted(_VALUES, database.rows(_OF_SOME, chosen))
        yield
        changes = _counted(_VALUES, database.rows(_OF_SOME, chosen))
        changes.subtract(before)
        _add(database, changes)


def recount(database: Database) -> None:
    with database.write():
        database.change(delete(tallies))
        _add(database, count_documents(database, list(_VALUES)))


def _add(database: Database, changes: Counter[Tallied]) -> None:
    for batch in batched(each for each, change in changes.items() if change):
        named = {fingerprint(*each): each for each in batch}
        before: dict[str, int] = dict(database.among(_COUNTS, tallies.c.id, named))
        after = {name: before.get(name, 0) + changes[each] for name, each in named.items()}
        kept = [{"id": name, **named[name]._asdict(), "documents": count} for name, count in after.items() if count > 0]
        database.upsert(tallies, kept, ["documents"])
        # A tag is a user's text, and must go with its last document.
        if gone := [name for name, count in after.items() if count <= 0]:
            database.change(delete(tallies).where(tallies.c.id.in_(gone)))
