"""Where the time of our median ingest goes, from its worker's reports."""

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
    return {**steps, "All else: imports, a new home, copying, capture and exit": ingest["seconds"] - steps.total()}


def report(figures: Figures) -> str:
    total = sum(figures.values())
    rows = [(part, f"{seconds:.2f}", f"{seconds / total:.0%}") for part, seconds in [*figures.items(), ("All", total)]]
    return table(["Part", "Seconds", "Share"], rows)
