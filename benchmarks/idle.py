"""The CPU time of every process of an idle `dev`, the embedded servers included."""

import time
from contextlib import suppress

import psutil

from benchmarks.bench import Bench
from benchmarks.dev import Dev
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.settings import MIB

_TARGET_SHARE = 0.08
# A run's process is still ending when its record says that it has, and the live run has yet to report its last work.
_SETTLE_SECONDS = 10


def _usage(dev: Dev) -> dict[str, tuple[float, int]]:
    """By named process, its CPU seconds and memory, with those of its descendants that have no name."""
    settings = dev.home.settings
    records = {file.stem: recorded(settings, file.stem) for file in sorted((settings.home / "run").glob("*.json"))}
    names = {record.pid: name for name, record in records.items() if record}
    if live_run := dev.live_run():
        names[live_run.pid] = "live run"

    def family(process: psutil.Process) -> tuple[float, int]:
        with suppress(psutil.NoSuchProcess):
            # The third and fourth times are those of children that have ended.
            members = [(sum(process.cpu_times()[:4]), process.memory_info().rss)]
            members += [family(child) for child in process.children() if child.pid not in names]
            return sum(seconds for seconds, _ in members), sum(memory for _, memory in members)
        return 0, 0

    return {name: family(psutil.Process(pid)) for pid, name in names.items()}


def measure(bench: Bench) -> Figures:
    dev = bench.dev
    time.sleep(_SETTLE_SECONDS)
    runs, before, started = dev.instance.get_runs_count(), _usage(dev), time.monotonic()
    time.sleep(bench.sizes.idle_seconds)
    after, seconds = _usage(dev), time.monotonic() - started
    processes = {
        name: {"core_share": (cpu - before[name][0]) / seconds, "mib": memory / MIB}
        for name, (cpu, memory) in after.items()
    }
    return {"seconds": seconds, "runs": dev.instance.get_runs_count() - runs, "processes": processes}


def report(figures: Figures) -> str:
    processes, runs = figures["processes"], figures["runs"]
    share = sum(each["core_share"] for each in processes.values())
    judged = verdicts(
        (
            f"CPU over {figures['seconds']:.0f} s",
            f"{share:.1%} of one core",
            f"{_TARGET_SHARE:.0%}",
            share <= _TARGET_SHARE,
        ),
        ("Runs started", str(runs), "0", not runs),
    )
    rows = [(name, f"{each['core_share']:.1%}", f"{each['mib']:,.0f}") for name, each in processes.items()]
    return f"{judged}\n\n{table(['Process', 'Share of a core', 'Resident MiB'], rows)}"
