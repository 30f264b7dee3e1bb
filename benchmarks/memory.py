"""The resident memory of `dev`'s two long-lived processes, as ten times the messages pass through them."""

from benchmarks.bench import Bench
from benchmarks.tables import Figures, table, verdicts

_GROWTH = 1.1


def measure(bench: Bench) -> Figures:
    bench.growing.grow_to(bench.sizes.messages[-1])
    return {"waves": bench.growing.waves}


def report(figures: Figures) -> str:
    waves = figures["waves"]
    first, last = waves[0], waves[-1]
    judged = []
    for name in first["processes"]:
        measured = f"{name} after {last['messages']:,} messages, against after {first['messages']:,}"
        before, after = first["processes"][name], last["processes"][name]
        # A process that was replaced on the way says nothing about growth.
        growth = after["mib"] / before["mib"] if before and after and before["pid"] == after["pid"] else None
        figure = f"{growth:.2f}×" if growth else "it did not run throughout"
        judged.append((measured, figure, f"{_GROWTH}×", growth is not None and growth <= _GROWTH))
    rows = [
        (
            f"{wave['messages']:,}",
            f"{1000 * wave['seconds'] / first['messages']:.2f}",
            *(f"{held['mib']:,.0f}" if held else "" for held in wave["processes"].values()),
        )
        for wave in waves
    ]
    header = ["Messages", "Per message, ms", *(f"{name}, MiB" for name in first["processes"])]
    return f"{verdicts(*judged)}\n\n{table(header, rows)}"
