"""Where the time of our median ingest goes, from Dagster's record of its runs."""

from collections import Counter

from benchmarks.bench import Bench
from benchmarks.ingest import ingest_ours
from benchmarks.tables import Figures, table


def measure(bench: Bench) -> Figures:
    if not bench.own_ingests:
        ingest_ours(bench)
    ingest = sorted(bench.own_ingests, key=lambda each: each["seconds"])[len(bench.own_ingests) // 2]
    runs, steps = ingest["runs"], Counter[str]()
    for run in runs:
        steps.update({f"`{step}`": seconds for step, seconds in run["steps"].items()})
    first, last = runs[0]["start"], runs[-1]["end"]
    return {
        "Start-up: imports, a new home, copying and capture": first - ingest["started"],
        **steps,
        "Dagster, around the steps": last - first - steps.total(),
        "The result, and exit": ingest["started"] + ingest["seconds"] - last,
    }


def report(figures: Figures) -> str:
    total = sum(figures.values())
    rows = [(part, f"{seconds:.2f}", f"{seconds / total:.0%}") for part, seconds in [*figures.items(), ("All", total)]]
    return table(["Part", "Seconds", "Share"], rows)
