"""`rag-ingest ingest` beside LlamaIndex and LangChain: whole processes, each from nothing but a model on disk."""

import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.corpus import TEAM
from benchmarks.homes import fresh_home
from benchmarks.peers import environments
from benchmarks.tables import Figures, listed, table, verdicts
from benchmarks.timing import timed
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.embedding.pytorch import cpu_has_bfloat16
from rag_ingest_dagster.settings import load_settings

OURS = "rag-ingest"
_TARGET = 3
_PROGRAMS = {"LlamaIndex": "llamaindex_ingest.py", "LangChain": "langchain_ingest.py"}


def ingest_ours(bench: Bench) -> Figures:
    # Downloads and exports the model, if that is still to do.
    _ = load_embedder(load_settings()).info
    with fresh_home() as home:
        process, result = home.run("ingest", bench.sample, "--team", TEAM)
        figures = {
            "seconds": process.seconds,
            "peak_mib": process.peak_mib,
            "chunks": result["chunks_written"],
            "tokens": result["tokens_embedded"],
        }
        bench.own_ingests.append(figures | {"started": process.started, "runs": home.runs()})
    return figures


def _peers_dtype() -> str:
    """Beating a peer that emulates its checkpoint's number format would say nothing."""
    return "auto" if cpu_has_bfloat16() else "float32"


def _ingest_peer(bench: Bench, peer: str) -> Figures:
    settings, command = load_settings(), environments.command(peer, _PROGRAMS[peer])
    with tempfile.TemporaryDirectory(dir=bench.scratch) as state:
        arguments = [bench.sample, state, settings.embed_model, settings.chunk_tokens, _peers_dtype()]
        process = timed([*command, *arguments], environments.OFFLINE)
        result = json.loads(Path(state, "result.json").read_text())
    tokens = sum(load_embedder(settings).tokenizer.count(result["texts"]))
    return {"seconds": process.seconds, "peak_mib": process.peak_mib, "chunks": result["rows"], "tokens": tokens}


def measure(bench: Bench) -> Figures:
    contenders = {OURS: partial(ingest_ours, bench)} | {peer: partial(_ingest_peer, bench, peer) for peer in _PROGRAMS}
    names = list(contenders)
    rounds: dict[str, list[Figures]] = {name: [] for name in names}
    for number in range(bench.sizes.rounds):
        for name in names[number:] + names[:number]:
            rounds[name].append(contenders[name]())
    size = sum(page.stat().st_size for page in bench.pages)
    return {
        "pages": len(bench.pages),
        "bytes": size,
        "versions": environments.PINS,
        "dtype": _peers_dtype(),
        "rounds": rounds,
    }


def report(figures: Figures) -> str:
    size, rounds = figures["bytes"], figures["rounds"]
    median = {name: statistics.median(run["seconds"] for run in runs) for name, runs in rounds.items()}
    peer = min(_PROGRAMS, key=median.__getitem__)
    times = median[peer] / median[OURS]
    rows = [
        (
            name,
            f"{median[name]:.1f}",
            listed(run["seconds"] for run in runs),
            f"{size / 1000 / median[name]:.1f}",
            f"{runs[0]['chunks']:,}",
            f"{runs[0]['tokens']:,}",
            f"{max(run['peak_mib'] for run in runs):,.0f}",
        )
        for name, runs in rounds.items()
    ]
    header = ["", "Median, s", "Each round, s", "kB/s", "Chunks in Milvus", "Tokens embedded", "Peak MiB"]
    return "\n\n".join(
        [
            verdicts(
                (f"Speed against the faster peer, {peer}", f"{times:.2f}×", f"{_TARGET}×", times >= _TARGET),
                ("Input", f"{size / 1e6:.2f} MB in {figures['pages']} pages", "at least 2 MB", size >= 2e6),
            ),
            table(header, rows),
            f"The peers load the model with `dtype={figures['dtype']}`.",
            "Only rag-ingest also writes BM25, a graph and a lake. Its Milvus is another process, outside its peak.",
        ]
    )
