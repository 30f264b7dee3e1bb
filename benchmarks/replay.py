"""The same events again, and a reindex with the same model, against the first pass. All are whole processes."""

from statistics import median

from benchmarks.bench import Bench
from benchmarks.corpus import documents, write_events
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, listed, table, verdicts
from rag_ingest_dagster.embedding.loading import load_embedder

_TARGETS = {"Replay": 10, "Reindex": 5}


def measure(bench: Bench) -> Figures:
    ingest = ("ingest", "--events", write_events(bench.scratch / "documents.jsonl", documents(bench.pages)))
    figures: Figures = {}
    with fresh_home() as home:
        # Downloads and exports the model, if that is still to do.
        _ = load_embedder(home.settings).info
        for name, command in [
            ("First pass", ingest),
            *[("Replay", ingest), ("Reindex", ["reindex"])] * bench.sizes.rounds,
        ]:
            process, _ = home.run(*command)
            runs = home.runs(process.started)
            figures.setdefault(name, []).append(
                {"seconds": process.seconds, "embedded": sum(run["embedded"] for run in runs), "runs": runs}
            )
    return figures


def report(figures: Figures) -> str:
    seconds = {name: [each["seconds"] for each in passes] for name, passes in figures.items()}
    embedded = {name: sum(each["embedded"] for each in passes) for name, passes in figures.items()}
    rows = []
    for name, target in _TARGETS.items():
        times = median(seconds["First pass"]) / median(seconds[name])
        rows.append((f"{name}, speed against the first pass", f"{times:.1f}×", f"{target}×", times >= target))
        rows.append((f"{name}, chunks embedded", str(embedded[name]), "0", not embedded[name]))
    passes = [(name, listed(seconds[name]), f"{embedded[name]:,}") for name in figures]
    return f"{verdicts(*rows)}\n\n{table(['', 'Seconds', 'Chunks embedded'], passes)}"
