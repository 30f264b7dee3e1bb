"""Throughput and backlog as an unbroken series."""

from rag_ingest_dagster.domain.clock import HOUR, now
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.activity import DELAY_BOUNDS, MINUTE, summed
from rag_ingest_dagster.web.shapes import Activity, ActivityPoint, FreshnessBucket

_STEP_MINUTES = (1, 5, 15, 30, 60, 120)
_MOST_POINTS = 96


def activity(ledger: Ledger, hours: int, waiting: int) -> Activity:
    import pandas as pd

    end = now()
    step = next((step for step in _STEP_MINUTES if hours * 60 / step <= _MOST_POINTS), _STEP_MINUTES[-1])
    start = ((end - hours * HOUR) // (step * MINUTE) + 1) * step * MINUTE
    minutes = ledger.activity.since(start)
    rows = [(row.minute, row.finished, row.backlog) for row in minutes]
    # The ledger has no row for a quiet minute, so both ends are added for the series to span the whole time.
    rows += [(start, 0, 0), (end, 0, waiting)]
    frame = pd.DataFrame(rows, columns=["time", "finished", "backlog"])
    frame["time"] = pd.to_datetime(frame["time"], unit="us", utc=True)
    steps = frame.resample(f"{step}min", on="time").agg({"finished": "sum", "backlog": "max"}).fillna(0)
    points = [
        ActivityPoint(time=time.isoformat(), finished=int(finished), backlog=int(backlog))
        for time, finished, backlog in steps.itertuples()
    ]
    delays = zip([*DELAY_BOUNDS, None], summed(row.delays for row in minutes), strict=True)
    freshness = [FreshnessBucket(seconds=bound, documents=count) for bound, count in delays]
    return Activity(step_minutes=step, points=points, freshness=freshness)
