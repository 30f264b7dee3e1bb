"""The time for each short message with a free embedder, beside the last release. Both are whole processes."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks import free, release
from benchmarks.bench import Bench
from benchmarks.corpus import write_events
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, listed, table, verdicts
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.settings import load_settings

_TODAY = "Today"
_TARGET = 1


def _ingest(file: Path, count: int, variables: dict[str, str]) -> Figures:
    with fresh_home(variables | free.VARIABLES) as home:
        process, result = home.run("ingest", "--events", file)
        if result["chunks_written"] != count:
            raise RuntimeError(f"{count} messages gave {result['chunks_written']} chunks")
        steps = Counter[str]()
        for run in home.runs():
            steps.update(run["steps"])
    return {"seconds": process.seconds, "peak_mib": process.peak_mib, "steps": steps}


def measure(bench: Bench) -> Figures:
    contenders, count = [(_TODAY, {}), (release.COMMIT, release.variables())], bench.sizes.flood
    # Downloads and exports the model, if that is still to do.
    _ = load_embedder(load_settings()).info
    file = write_events(bench.scratch / "flood.jsonl", islice(bench.messages, count))
    rounds: dict[str, list[Figures]] = {name: [] for name, _ in contenders}
    for number in range(bench.sizes.rounds):
        for name, variables in contenders[:: -1 if number % 2 else 1]:
            rounds[name].append(_ingest(file, count, variables))
    return {"messages": count, "rounds": rounds}


def report(figures: Figures) -> str:
    count, rounds = figures["messages"], figures["rounds"]
    seconds = {name: median(run["seconds"] for run in runs) for name, runs in rounds.items()}
    share = seconds[_TODAY] / seconds[release.COMMIT]

    def each_message(part: str, of_run: Callable[..., float]) -> tuple[str, ...]:
        return part, *(f"{1000 * median(map(of_run, runs)) / count:.2f}" for runs in rounds.values())

    rows = [
        (f"{count:,} messages, s", *(listed(run["seconds"] for run in runs) for runs in rounds.values())),
        each_message("Per message, ms", lambda run: run["seconds"]),
        *(
            each_message(f"of which `{step}`", lambda run, step=step: run["steps"].get(step, 0))
            for step in rounds[_TODAY][0]["steps"]
        ),
        each_message("of which all else", lambda run: run["seconds"] - sum(run["steps"].values())),
        ("Peak memory, MiB", *(f"{max(run['peak_mib'] for run in runs):,.0f}" for runs in rounds.values())),
    ]
    judged = verdicts((f"Time per message, against {release.COMMIT}", f"{share:.2f}×", f"{_TARGET}×", share <= _TARGET))
    return f"{judged}\n\n{table(['', *rounds], rows)}"
