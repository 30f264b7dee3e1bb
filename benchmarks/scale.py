"""Ten times the messages: the time for each, the peak memory, and what one more message costs afterwards."""

from collections import Counter
from itertools import islice
from statistics import median

from benchmarks.bench import Bench
from benchmarks.corpus import write_events
from benchmarks.homes import Home, fresh_home
from benchmarks.tables import Figures, listed, table, verdicts
from rag_ingest_dagster.embedding.loading import load_embedder

_GROWTH = 1.3
_PEAK_MIB = 2048


def _ingest(bench: Bench, home: Home, count: int) -> Figures:
    file = write_events(bench.scratch / "messages.jsonl", islice(bench.messages, count))
    process, result = home.run("ingest", "--events", file)
    if result["chunks_written"] != count:
        raise RuntimeError(f"{count} messages gave {result['chunks_written']} chunks")
    runs, steps = home.runs(process.started), Counter[str]()
    for run in runs:
        steps.update(run["steps"])
    return {
        "messages": count,
        "seconds": process.seconds,
        "run_seconds": steps.total(),
        "peak_mib": process.peak_mib,
        "steps": steps,
    }


def measure(bench: Bench) -> Figures:
    with fresh_home() as small, fresh_home() as large:
        # Downloads and exports the model, if that is still to do.
        _ = load_embedder(small.settings).info
        homes = [small, large]
        bulk = [_ingest(bench, home, count) for home, count in zip(homes, bench.sizes.messages, strict=True)]
        live: list[list[Figures]] = [[], []]
        for number in range(bench.sizes.rounds):
            for which in (number % 2, 1 - number % 2):
                live[which].append(_ingest(bench, homes[which], 1))
    return {"bulk": bulk, "live": live}


def report(figures: Figures) -> str:
    bulk, live = figures["bulk"], figures["live"]
    each = [1000 * size["seconds"] / size["messages"] for size in bulk]
    whole, run = ([median(one[key] for one in size) for size in live] for key in ("seconds", "run_seconds"))
    growths = {"Time per message": each, "One more message, process": whole, "One more message, its steps alone": run}
    peak = max(size["peak_mib"] for size in bulk)
    rows = [
        ("All messages, s", *(f"{size['seconds']:.1f}" for size in bulk)),
        ("Per message, ms", *(f"{value:.2f}" for value in each)),
        *(
            (f"of which `{step}`", *(f"{1000 * size['steps'][step] / size['messages']:.2f}" for size in bulk))
            for step in bulk[0]["steps"]
        ),
        ("Peak memory, MiB", *(f"{size['peak_mib']:,.0f}" for size in bulk)),
        ("One more message, process, s", *(listed(one["seconds"] for one in size) for size in live)),
        ("One more message, its steps alone, s", *(f"{value:.2f}" for value in run)),
    ]
    judged = verdicts(
        *((name, f"{b / a:.2f}×", f"within {_GROWTH}×", b / a <= _GROWTH) for name, (a, b) in growths.items()),
        ("Peak memory at either size", f"{peak:,.0f} MiB", "under 2 GiB", peak < _PEAK_MIB),
    )
    header = ["Messages", *(f"{size['messages']:,}" for size in bulk)]
    return f"{judged}\n\n{table(header, rows)}"
