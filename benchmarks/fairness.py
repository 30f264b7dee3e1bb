"""One team's messages, published just after another team's flood, beside the last release and with the real model."""

from itertools import islice
from statistics import median

from benchmarks import release, traffic
from benchmarks.bench import Bench
from benchmarks.dev import publish
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, listed, table, verdicts

_FLOODER = "flood"
_TARGET = 0.4


def _round(bench: Bench, variables: dict[str, str]) -> list[float]:
    with fresh_home(variables) as home, traffic.warm_dev(home, bench.messages) as dev:
        publish(dev.nats_url, [each | {"team_id": _FLOODER} for each in islice(bench.messages, bench.sizes.flood)])
        return [traffic.sent_steadily(dev, [each])[0] for each in islice(bench.messages, bench.sizes.single_messages)]


def measure(bench: Bench) -> Figures:
    return {
        "flood": bench.sizes.flood,
        "rounds": release.in_turns(bench.sizes.rounds, lambda each: _round(bench, each)),
    }


def report(figures: Figures) -> str:
    rounds = figures["rounds"]
    today, before = (median(map(max, rounds[name])) for name in (release.TODAY, release.COMMIT))
    measured = f"The slowest message behind another team's {figures['flood']:,}, against {release.COMMIT}"
    judged = verdicts((measured, f"{today / before:.2f}×", f"{_TARGET}×", today / before <= _TARGET))
    rows = [(name, listed(each, digits=2)) for name, runs in rounds.items() for each in runs]
    return f"{judged}\n\n{table(['', 'Each message in turn: searchable after, s'], rows)}"
