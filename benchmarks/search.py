"""Warm hybrid search on Milvus Lite, and the cost of writing one message, as the index grows.

The chunks are passages of the folder's text and the queries are runs of its words, embedded by the real model. The
stored vectors are random, which costs an exact search the same. All rows are one team's, so that none is passed over.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.bench import Bench
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.local.servers import ensure_milvus, stop_servers
from rag_ingest_dagster.retrieval.search import search
from rag_ingest_dagster.settings import MIB, Settings, load_settings
from rag_ingest_dagster.stores.vectors.milvus import MilvusStore

TARGET_P95_MS = {10_000: 100, 100_000: 400}

_TEAM = "benchmark"
_CHUNK_WORDS = 110
_QUERY_WORDS = 8
_CHUNKS_PER_DOCUMENT = 10
_CHUNKS_PER_RUN = 2500
_MESSAGES = 20


def run(folder: Path, sizes: Sequence[int] = tuple(TARGET_P95_MS), queries: int = 100) -> dict[str, Any]:
    files = sorted(path for path in Path(folder).rglob("*") if path.suffix in (".md", ".txt"))
    words = [word for path in files for word in path.read_text(encoding="utf-8", errors="replace").split()]
    if len(words) < _CHUNK_WORDS:
        raise SetupError(f"{folder} needs .md or .txt files with at least {_CHUNK_WORDS} words")
    with tempfile.TemporaryDirectory() as home:
        settings = load_settings(home=home)
        try:
            index = _Index(settings, words)
            return {"sizes": [index.measure(size, queries) for size in sorted(sizes)]}
        finally:
            stop_servers(settings)


class _Index:
    def __init__(self, settings: Settings, words: list[str]) -> None:
        self._settings, self._words = settings, words
        self._random, self._noise = random.Random(0), np.random.default_rng(0)
        self._embedder = load_embedder(settings)
        self._generation = Generation("benchmark_g1", self._embedder.info, settings.chunk_tokens)
        self._store = MilvusStore(lambda: ensure_milvus(settings), installation_id="benchmark", alias="benchmark")
        self._store.prepare(self._generation)
        self._written = 0

    def measure(self, size: int, queries: int) -> dict[str, Any]:
        while self._written < size:
            self._write(min(_CHUNKS_PER_RUN, size - self._written))
        first = _milliseconds(partial(self._search, SearchFilter(_TEAM)))
        plain, tagged = (
            [_milliseconds(partial(self._search, where)) for _ in range(queries)]
            for where in (SearchFilter(_TEAM), SearchFilter(_TEAM, tags=("tag 1", "tag 2")))
        )
        message = statistics.median(_milliseconds(partial(self._write, 1)) for _ in range(_MESSAGES))
        server = recorded(self._settings, "milvus")
        return {
            "chunks": size,
            "p50_ms": round(statistics.median(plain), 1),
            "p95_ms": round(float(np.percentile(plain, 95)), 1),
            "target_p95_ms": TARGET_P95_MS.get(size),
            "tag_filter_p95_ms": round(float(np.percentile(tagged, 95)), 1),
            "first_search_ms": round(first),
            "one_message_write_ms": round(message, 1),
            "server_mib": server and psutil.Process(server.pid).memory_info().rss // MIB,
        }

    def _text(self, length: int) -> str:
        start = self._random.randint(0, len(self._words) - length)
        return " ".join(self._words[start : start + length])

    def _search(self, where: SearchFilter) -> None:
        parts: dict[str, Any] = {"generation": self._generation, "embedder": self._embedder, "vectors": self._store}
        if not search(self._text(_QUERY_WORDS), where, settings=self._settings, **parts):
            raise RuntimeError("a search found nothing")

    def _write(self, count: int) -> None:
        """What one run does: upsert, trim and finish."""
        chunks = [self._chunk(number) for number in range(self._written, self._written + count)]
        vectors = self._noise.standard_normal((count, self._generation.model.dimension), dtype=np.float32)
        self._store.upsert(self._generation, chunks, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
        self._store.trim(self._generation, {chunk.key: chunk.chunk_index + 1 for chunk in chunks})
        self._store.finish(self._generation)
        self._written += count

    def _chunk(self, number: int) -> IngestChunk:
        document, index = divmod(number, _CHUNKS_PER_DOCUMENT)
        key = DocumentKey(_TEAM, "doc", str(document))
        return IngestChunk(
            chunk_id=key.chunk_id(index),
            kind=key.kind,
            team_id=_TEAM,
            source_type="doc",
            source_id=key.source_id,
            chunk_index=index,
            source_ref=f"{document}#{index}",
            text=self._text(_CHUNK_WORDS),
            title=f"Page {document}",
            tags=["doc", f"tag {document % 5}"],
            created_at=datetime.now(UTC),
        )


def _milliseconds(action: Callable[[], None]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def measure(bench: Bench) -> Figures:
    return run(bench.folder, bench.sizes.chunks_searched, bench.sizes.queries)


def report(figures: Figures) -> str:
    sizes = figures["sizes"]
    judged = verdicts(
        *(
            (
                f"Hybrid p95 at {size['chunks']:,} chunks",
                f"{size['p95_ms']:.0f} ms",
                f"{most} ms",
                size["p95_ms"] <= most,
            )
            for size, most in zip(sizes, TARGET_P95_MS.values(), strict=True)
        )
    )
    labels = {
        "p50_ms": "Median, ms",
        "tag_filter_p95_ms": "p95 with a tag filter, ms",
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
