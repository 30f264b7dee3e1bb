"""From a publish or a delete to its showing in Milvus, under `dev`: singly, and as a steady stream."""

from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import traffic
from benchmarks.bench import Bench
from benchmarks.tables import Figures, listed

_TARGET_SECONDS = 1
# Long enough for everything to fall idle, and out of step with any clock of whole seconds.
_QUIET_SECONDS = 3.3


def measure(bench: Bench) -> Figures:
    dev, messages = bench.dev, islice(bench.messages, bench.sizes.single_messages)
    singles = traffic.watch(dev, ((number * _QUIET_SECONDS, message) for number, message in enumerate(messages)))
    plan = traffic.steady(bench, dev)
    runs = dev.instance.get_runs_count()
    stream = traffic.watch(dev, plan)
    return stream | {
        "singles": traffic.delays(singles, "message.created"),
        "runs": dev.instance.get_runs_count() - runs,
    }


def report(figures: Figures) -> str:
    return (
        f"{traffic.report(figures, _TARGET_SECONDS)} Runs started during the stream: {figures['runs']}.\n\n"
        f"Single messages on an idle system were searchable after {listed(figures['singles'], digits=2)} s."
    )


def plot(figures: Figures, file: Path) -> None:
    from matplotlib.figure import Figure
    from PIL import Image

    figure = Figure(figsize=(8, 3.2), dpi=100, layout="constrained")
    axes = figure.subplots()
    for kind, name in traffic.KINDS.items():
        sent, seen = np.array(figures["times"][kind]).T
        axes.plot(sent, seen - sent, ".", markersize=2, label=f"{name}, p95 {np.percentile(seen - sent, 95):.2f} s")
    axes.axhline(_TARGET_SECONDS, color="firebrick", linewidth=1, linestyle="--", label="Target for p95")
    axes.set(xlabel=f"Time of publication, s ({traffic.RATE} events a second)", ylabel="Until Milvus shows it, s")
    axes.set_ylim(bottom=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, markerscale=4)
    figure.savefig(file)
    Image.open(file).convert("RGB").quantize(32).save(file, optimize=True)
