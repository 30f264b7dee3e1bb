"""Warm hybrid search on Milvus Lite as the index grows, beside the last release's, and the cost of one write.

Half of the chunks are passages of the folder's text, and half are chat messages cut from it, so that every search also
looks up neighbours. The queries are runs of its words, embedded by the real model. The stored vectors are random, which
costs an exact search the same. All rows are one team's, so that none is passed over. The two releases take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import release
from benchmarks.bench import Bench, NoDataError
from benchmarks.homes import REPOSITORY
from benchmarks.search_index import CHUNK_WORDS, words_in
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.domain.errors import SetupError

TARGET_P95_MS = {10_000: 100, 100_000: 400}
_TARGET_RATIO = 1
_MESSAGES = 20

_Index = Callable[[str, Any], Any]


@contextmanager
def _index(folder: Path, variables: Mapping[str, str]) -> Iterator[_Index]:
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-P", "-m", "benchmarks.search_index", str(folder), home]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env={**os.environ, **variables}, **pipes) as process:

            def call(name: str, argument: Any) -> Any:
                assert process.stdin and process.stdout
                print(json.dumps([name, argument]), file=process.stdin, flush=True)
                if not (answer := process.stdout.readline()):
                    raise RuntimeError("the index's process has ended; its error is above")
                return json.loads(answer)

            yield call


def run(folder: Path, sizes: Sequence[int] = tuple(TARGET_P95_MS), queries: int = 100) -> dict[str, Any]:
    if len(words_in(Path(folder))) < CHUNK_WORDS:
        raise SetupError(f"{folder} needs .md or .txt files with at least {CHUNK_WORDS} words")
    with ExitStack() as closing:
        indexes = [closing.enter_context(_index(folder, {"PYTHONPATH": str(REPOSITORY)}))]
        # Without the history there is no ratio, and the report says so.
        with suppress(NoDataError):
            indexes.append(closing.enter_context(_index(folder, release.variables())))
        return {"sizes": [_measure(indexes, size, queries) for size in sorted(sizes)]}


def _p95(times: Sequence[float]) -> float:
    return round(float(np.percentile(times, 95)), 1)


def _measure(indexes: Sequence[_Index], size: int, queries: int) -> dict[str, Any]:
    for index in indexes:
        index("grow", size)
    first, *_ = [index("search", None) for index in indexes]
    plain, *released = zip(*([index("search", None) for index in indexes] for _ in range(queries)), strict=True)
    ours = indexes[0]
    return {
        "chunks": size,
        "p50_ms": round(statistics.median(plain), 1),
        "p95_ms": _p95(plain),
        "released_p50_ms": round(statistics.median(released[0]), 1) if released else None,
        "released_p95_ms": _p95(released[0]) if released else None,
        "target_p95_ms": TARGET_P95_MS.get(size),
        "tag_filter_p95_ms": _p95([ours("search", "tags") for _ in range(queries)]),
        "metadata_filter_p95_ms": _p95([ours("search", "metadata") for _ in range(queries)]),
        "first_search_ms": round(first),
        "one_message_write_ms": round(statistics.median(ours("write", 1) for _ in range(_MESSAGES)), 1),
        "server_mib": ours("server_mib", None),
    }


def measure(bench: Bench) -> Figures:
    return run(bench.folder, bench.sizes.chunks_searched, bench.sizes.queries)


def report(figures: Figures) -> str:
    sizes = figures["sizes"]
    checks = [
        (f"Hybrid p95 at {size['chunks']:,} chunks", f"{size['p95_ms']:.0f} ms", f"{most} ms", size["p95_ms"] <= most)
        for size, most in zip(sizes, TARGET_P95_MS.values(), strict=True)
    ]
    labels = {"p50_ms": "Median, ms"}
    if released := sizes[-1]["released_p95_ms"]:
        ratio = sizes[-1]["p95_ms"] / released
        checks.append(("That against the last release's", f"{ratio:.2f}×", f"{_TARGET_RATIO}×", ratio <= _TARGET_RATIO))
        labels |= {
            "released_p50_ms": "Last release: median, ms",
            "released_p95_ms": "Last release: p95, ms",
        }
    judged = verdicts(*checks) + ("" if released else "\n\nNot compared with the last release, which git lacks here.")
    labels |= {
        "tag_filter_p95_ms": "p95 with a tag filter, ms",
        "metadata_filter_p95_ms": "p95 with a metadata filter, ms",
        "first_search_ms": "First search, ms",
        "one_message_write_ms": "Writing one message, ms",
        "server_mib": "Milvus Lite, resident MiB",
    }
    rows = [(label, *(f"{size[key]:,.0f}" for size in sizes)) for key, label in labels.items()]
    header = ["Chunks", *(f"{size['chunks']:,}" for size in sizes)]
    return f"{judged}\n\n{table(header, rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Markdown or text files")
    parser.add_argument("--sizes", type=int, nargs="+", default=list(TARGET_P95_MS), help="numbers of chunks")
    arguments = parser.parse_args()
    try:
        print(json.dumps(run(arguments.folder, arguments.sizes), indent=2))
    except SetupError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
