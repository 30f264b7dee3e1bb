"""How much was finished when, and how long after it was published."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, select

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.stores.ledger.facts import Fact, PartWithFacts
from rag_ingest_dagster.stores.ledger.schema import activity

MINUTE = 60 * SECOND
DELAY_BOUNDS = (0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300, 3600)
"""Seconds. A histogram has a count up to each, and a last one for longer delays. Stored counts depend on these."""

_TOTALS = Fact["Totals"]("delays", (), lambda stored: Totals(*stored))


class Totals(NamedTuple):
    counts: Sequence[int] = (0,) * (len(DELAY_BOUNDS) + 1)
    seconds: float = 0
    last_indexed: int = 0


def summed(histograms: Iterable[Sequence[int] | None]) -> list[int]:
    return [sum(counts) for counts in zip(Totals().counts, *filter(None, histograms), strict=True)]


class Activity(PartWithFacts):
    def add(self, *, finished: int = 0, backlog: int = 0, delays: Sequence[float] = (), indexed: bool = False) -> None:
        """A minute keeps the sum of what was finished, and the largest backlog seen."""
        minute, counts = now() // MINUTE * MINUTE, summed([])
        for delay in delays:
            counts[bisect_left(DELAY_BOUNDS, delay)] += 1
        with self._db.write((), "activity"):
            if delays or indexed:
                old = self.totals()
                new = summed([old.counts, counts]), old.seconds + sum(delays), now() if indexed else old.last_indexed
                self._facts.put(_TOTALS, Totals(*new))
            for known in self._db.rows(select(activity).where(activity.c.minute == minute)):
                finished, backlog = finished + known.finished, max(backlog, known.backlog)
                counts = summed([counts, known.delays])
            self._db.upsert(activity, [{"minute": minute, "finished": finished, "backlog": backlog, "delays": counts}])

    def totals(self) -> Totals:
        """Since the ledger was created."""
        return self._facts.get(_TOTALS)

    def since(self, time: int) -> Sequence[Row[Any]]:
        """A minute in which nothing happened has no row."""
        return self._db.rows(select(activity).where(activity.c.minute >= time).order_by(activity.c.minute))

    def prune(self, before: int) -> int:
        return self._db.change(delete(activity).where(activity.c.minute < before))
