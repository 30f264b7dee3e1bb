"""The time and disk for each short message with a free embedder, beside the last release. Both are whole processes."""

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
from rag_ingest_dagster.local.supervisor import stop_everything

_TIME_TARGET, _DISK_TARGET = 0.7, 0.6
_FOLDERS = ("ledger", "milvus", "graph", "lake", "logs")


def _ingest(file: Path, count: int, variables: dict[str, str]) -> Figures:
    with fresh_home(variables | free.VARIABLES) as home:
        process, result = home.run("ingest", "--events", file)
        if result["chunks_written"] != count:
            raise RuntimeError(f"{count} messages gave {result['chunks_written']} chunks")
        steps = Counter[str]()
        for run in home.runs():
            steps.update(run["steps"])
        stop_everything(home.settings)
        files = {name: filter(Path.is_file, (home.settings.home / name).rglob("*")) for name in _FOLDERS}
        disk = {name: sum(file.stat().st_size for file in some) for name, some in files.items()}
    return {"seconds": process.seconds, "peak_mib": process.peak_mib, "steps": steps, "disk": disk}


def measure(bench: Bench) -> Figures:
    count = bench.sizes.flood
    file = write_events(bench.scratch / "flood.jsonl", islice(bench.messages, count))
    rounds = release.in_turns(bench.sizes.rounds, lambda variables: _ingest(file, count, variables))
    return {"messages": count, "rounds": rounds}


def report(figures: Figures) -> str:
    count, rounds = figures["messages"], figures["rounds"]

    def against(what: str, of_run: Callable[..., float], target: float) -> tuple[str, str, str, bool]:
        today, before = (median(map(of_run, rounds[name])) for name in (release.TODAY, release.COMMIT))
        return f"{what}, against {release.COMMIT}", f"{today / before:.2f}×", f"{target}×", today / before <= target

    def each_message(part: str, of_run: Callable[..., float]) -> tuple[str, ...]:
        return part, *(f"{1000 * median(map(of_run, runs)) / count:.2f}" for runs in rounds.values())

    rows = [
        (f"{count:,} messages, s", *(listed(run["seconds"] for run in runs) for runs in rounds.values())),
        each_message("Per message, ms", lambda run: run["seconds"]),
        *(
            each_message(f"of which `{step}`", lambda run, step=step: run["steps"].get(step, 0))
            for step in rounds[release.TODAY][0]["steps"]
        ),
        each_message("of which all else", lambda run: run["seconds"] - sum(run["steps"].values())),
        ("Peak memory, MiB", *(f"{max(run['peak_mib'] for run in runs):,.0f}" for runs in rounds.values())),
        *(
            (f"Bytes per message in `{name}/`", *(f"{runs[0]['disk'][name] / count:,.0f}" for runs in rounds.values()))
            for name in _FOLDERS
        ),
    ]
    judged = verdicts(
        against("Time per message", lambda run: run["seconds"], _TIME_TARGET),
        against("Disk per message", lambda run: sum(run["disk"].values()), _DISK_TARGET),
    )
    return f"{judged}\n\n{table(['', *rounds], rows)}"
