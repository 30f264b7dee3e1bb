"""A first ingest, and then freshness under `dev` in that home, beside the last release. Both are used from outside."""

from itertools import islice
from statistics import median

import numpy as np

from benchmarks import release, traffic
from benchmarks.bench import Bench
from benchmarks.corpus import TEAM, deletion
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, listed, table, verdicts

_MOST_SECONDS = 60


def _round(bench: Bench, variables: dict[str, str]) -> dict[str, float]:
    with fresh_home(variables) as home:
        figures = {"Ingest": home.run("ingest", bench.sample, "--team", TEAM)[0].seconds}
        with traffic.warm_dev(home, bench.messages) as dev:
            messages = list(islice(bench.messages, min(bench.sizes.stream_seconds, _MOST_SECONDS) * traffic.RATE // 2))
            for name, events in zip(traffic.KINDS.values(), (messages, list(map(deletion, messages))), strict=True):
                figures[f"{name}, p95"] = float(np.percentile(traffic.sent_steadily(dev, events), 95))
    return figures


def measure(bench: Bench) -> Figures:
    return release.in_turns(bench.sizes.rounds, lambda variables: _round(bench, variables))


def report(rounds: Figures) -> str:
    judged, rows = [], []
    for measure_name in rounds[release.TODAY][0]:
        today, before = ([each[measure_name] for each in rounds[name]] for name in (release.TODAY, release.COMMIT))
        share = median(today) / median(before)
        judged.append((f"{measure_name}, against {release.COMMIT}", f"{share:.2f}×", "1×", share <= 1))
        rows.append((f"{measure_name}, s", listed(today, digits=2), listed(before, digits=2)))
    return f"{verdicts(*judged)}\n\n{table(['', release.TODAY, release.COMMIT], rows)}"
