"""From a message's publication to its being found in Milvus, under `dev`: singly, and as a steady stream."""

from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.bench import Bench
from benchmarks.tables import Figures, listed, table, verdicts

_RATE = 10
_TICK_SECONDS = 5
_TARGET_P95_SECONDS = 15
_TARGET_SINGLE_SECONDS = 10
# The backlog rises and falls with each run, so the means of two stretches differ a little even when it is level.
_LEVEL = 1.25


def measure(bench: Bench) -> Figures:
    dev, count, singles = bench.dev, bench.sizes.single_messages, []
    for number in range(count):
        dev.wait_until_idle()
        dev.wait_for_tick()
        [(sent, found)] = dev.send([number * _TICK_SECONDS / count])
        singles.append({"after_tick": sent, "seconds": found - sent})
    dev.wait_until_idle()
    runs = dev.instance.get_runs_count()
    stream = dev.send([number / _RATE for number in range(bench.sizes.stream_seconds * _RATE)])
    return {"singles": singles, "stream": np.round(stream, 3).tolist(), "runs": dev.instance.get_runs_count() - runs}


def report(figures: Figures) -> str:
    sent, found = np.array(figures["stream"]).T
    median, p95, longest = np.percentile(found - sent, [50, 95, 100])
    backlog = np.arange(1, len(sent) + 1) - np.searchsorted(np.sort(found), sent)
    # In the first tenth the backlog is still rising from nothing.
    early, _, late = map(mean, np.array_split(backlog[len(backlog) // 10 :].astype(float), 3))
    singles = [each["seconds"] for each in figures["singles"]]
    judged = verdicts(
        (
            f"p95 at {_RATE} messages a second for {len(sent) / _RATE:.0f} s",
            f"{p95:.1f} s",
            f"at most {_TARGET_P95_SECONDS} s",
            p95 <= _TARGET_P95_SECONDS,
        ),
        ("Mean backlog, first and last third", f"{early:.0f}, {late:.0f}", f"within {_LEVEL}×", late <= _LEVEL * early),
        (
            f"One message on an idle system, slowest of {len(singles)}",
            f"{max(singles):.1f} s",
            f"at most {_TARGET_SINGLE_SECONDS} s",
            max(singles) <= _TARGET_SINGLE_SECONDS,
        ),
    )
    rows = [
        ("Stream: median and longest, s", listed([median, longest])),
        ("Stream: runs", figures["runs"]),
        ("Single messages: sent after a tick's end, s", listed(each["after_tick"] for each in figures["singles"])),
        ("Single messages: searchable after, s", listed(singles)),
    ]
    return f"{judged}\n\n{table(['', 'Figure'], rows)}"


def plot(figures: Figures, file: Path) -> None:
    from matplotlib.figure import Figure
    from PIL import Image

    sent, found = np.array(figures["stream"]).T
    p95 = np.percentile(found - sent, 95)
    figure = Figure(figsize=(8, 3.2), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.plot(sent, found - sent, ".", markersize=2, label="a message")
    axes.axhline(p95, color="black", linewidth=1, label=f"p95, {p95:.1f} s")
    axes.axhline(_TARGET_P95_SECONDS, color="firebrick", linewidth=1, linestyle="--", label="target for p95")
    axes.set(xlabel=f"Time of publication, s ({_RATE} messages a second)", ylabel="Publish to searchable, s")
    axes.set_ylim(bottom=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, markerscale=4)
    figure.savefig(file)
    Image.open(file).convert("RGB").quantize(32).save(file, optimize=True)
