"""How many documents one reader may know of. Only those with work in flight are read; the rest come from tallies."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import case, select, true

from rag_ingest_dagster.domain.work import WITHDRAW
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.documents import AWAITED, Documents, of_team, with_id
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.ledger.schema import work
from rag_ingest_dagster.stores.ledger.tallies import LABELS, OUTCOME, Tallied, count_documents, stored_counts


class Overview:
    def __init__(self, database: Database, team_id: str, reach: Reach | None, targets: Sequence[str]) -> None:
        """No `reach` is everything. `targets` are those whose marks show in a status."""
        self._db, self._team_id, self._reach, self._targets = database, team_id, reach, targets
        marks = work.c.target.in_([*targets, WITHDRAW]), work.c.team_id.in_([team_id, ""]), AWAITED
        self._in_flight = with_id(select(work.c.document).where(*marks).correlate(None))
        self._reached = _unindexed(of_team(team_id) & (reach.condition if reach else true()))

    def statuses(self) -> list[tuple[str, str | None, int]]:
        """How many there are of each status and visibility."""
        with self._db.snapshot():
            settled = [(each.value, each.visibility, count) for each, count in self._settled([OUTCOME]).items()]
            return [*settled, *Documents(self._db).tally(self._targets, self._in_flight, self._reached)]

    def labels(self, with_text: Any) -> dict[str, Counter[str]]:
        """How many that have text have each type, tag, collection and channel. `with_text` is `Standing`'s."""
        with self._db.snapshot():
            in_flight = count_documents(self._db, LABELS, self._in_flight, self._reached, with_text)
            found = self._settled(LABELS) + in_flight
        counts: dict[str, Counter[str]] = {name: Counter() for name in LABELS}
        for each, count in found.items():
            counts[each.label][each.value] += count
        return counts

    def _settled(self, labels: Sequence[str]) -> Counter[Tallied]:
        counts = stored_counts(self._db, self._team_id, labels) - count_documents(self._db, labels, self._in_flight)
        return Counter({each: counts[each] for each in self._reach.counted(counts)}) if self._reach else counts


def _unindexed(condition: Any) -> Any:
    """The same condition, in a form that cannot lead a planner to walk the team's whole index."""
    return case((condition, 1), else_=0) == 1
