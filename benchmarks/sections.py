"""Runs sections, keeps their figures, and prints them. A section is a module with `measure` and `report`."""

import importlib
import json
import keyword
import os
import platform
import sys
import time
import traceback
from pathlib import Path
from types import ModuleType

from benchmarks.bench import QUICK, Bench, NoDataError
from rag_ingest_dagster.hardware import usable_cores

# Each group runs in a process of its own, so that no section inherits another's threads or memory.
GROUPS = [
    {"ingest": "Ingest, end to end", "breakdown": "Where the time goes"},
    {"embedder": "The embedder alone"},
    {"reranker": "The reranker alone"},
    {"edits": "Tokens embedded again after edits"},
    {"replay": "Replay and reindex"},
    {"idle": "An idle `dev`", "freshness": "Publish to searchable", "pdf": "While a long PDF is read"},
    {"fairness": "Behind another team's flood, against the last release"},
    {"callers": "Many callers at once, against the last release"},
    {"memory": "Memory as messages pass", "large": "Freshness in a large index"},
    {"speech": "Recordings"},
    {"neighbours": "The API beside a team that floods it"},
    {"workers": "Four live runs"},
    {"connections": "Live from a chat service"},
    {"no_worse": "Ingest and freshness, against the last release"},
    {"overhead": "Time and disk per message, against the last release"},
    {"scale": "As the index grows"},
    {"million": "At a million messages"},
    {"import": "Memory of an import"},
    {"history": "Memory of a connection's history"},
    {"ticks": "Sensor ticks"},
    {"search": "Search"},
    {"names": "Names in the graph"},
    {"channels": "Private channels"},
    {"answers": "Agents and answers"},
]
TITLES = {name: title for group in GROUPS for name, title in group.items()}
_KEPT_SETTINGS = (
    "RAG_EMBED_MODEL",
    "RAG_EMBED_BACKEND",
    "RAG_EMBED_THREADS",
    "RAG_RERANK_MODEL",
    "RAG_SPEECH_MODEL",
    "RAG_CACHE_DIR",
    "RAG_LIVE",
)


def _section(name: str) -> ModuleType:
    return importlib.import_module(f"benchmarks.{name}{'_' * keyword.iskeyword(name)}")


def show(name: str, out: Path) -> None:
    print(f"\n## {TITLES[name]}\n")
    file = out / f"{name}.json"
    if not file.exists():
        print(f"Not measured: {out} holds no figures for it.")
        return
    kept, section = json.loads(file.read_text()), _section(name)
    print(section.report(kept["figures"]))
    if name == "freshness":
        section.plot(kept["figures"], out / "freshness.png")
        print("\n![Latency over time](freshness.png)")
    print(f"\n{kept['conditions']}; measured in {kept['seconds']:.0f} s.", flush=True)


def leave_settings_behind(scratch: Path) -> None:
    """Neither the user's variables nor their .env may lead a benchmark to a service of theirs."""
    for variable in [name for name in os.environ if name.upper().startswith("RAG_") and name not in _KEPT_SETTINGS]:
        del os.environ[variable]
    os.chdir(scratch)


def measure_group(names: list[str], bench: Bench, out: Path) -> None:
    leave_settings_behind(bench.scratch)
    text = "Generated text" if bench.given_folder is None else f"Text of `{bench.given_folder.name}`"
    conditions = f"{text}; {usable_cores()} cores, {platform.machine()}, Python {platform.python_version()}"
    if bench.sizes == QUICK:
        conditions += "; **quick sizes, which say nothing of the targets**"
    failed = False
    with bench.closing:
        for name in names:
            started = time.monotonic()
            try:
                figures = _section(name).measure(bench)
            except NoDataError as error:
                print(f"\n## {TITLES[name]}\n\nNot measured: {error}.", flush=True)
            except Exception:
                traceback.print_exc()
                failed = True
            else:
                kept = {"conditions": conditions, "seconds": time.monotonic() - started, "figures": figures}
                (out / f"{name}.json").write_text(json.dumps(kept, indent=1))
                show(name, out)
    sys.exit(failed)
