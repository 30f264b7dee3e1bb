"""One index for the search benchmark, under whichever release Python imports: `FOLDER HOME`, then commands on stdin.

Each line names a method of `_Index` and its argument, and is answered with one line of JSON.
"""

import json
import random
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.clock import SECOND
from rag_ingest_dagster.domain.documents import Document, Status
from rag_ingest_dagster.domain.ids import DocumentKey, sha256
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.local.servers import stop_servers
from rag_ingest_dagster.settings import MIB, load_settings
from rag_ingest_dagster.stores.ledger.documents import Placement, Record
from rag_ingest_dagster.stores.ledger.passages import Cut

CHUNK_WORDS = 110
_TEAM = "benchmark"
_MESSAGE_WORDS = 20
_QUERY_WORDS = 8
_CHUNKS_PER_DOCUMENT = 10
_CHUNKS_PER_RUN = 2500
_START = 1_700_000_000 * SECOND
# The release that today's code is compared with keeps these modules in another package, and passes `Services` whole.
_IS_THE_RELEASE = find_spec("rag_ingest_dagster.pipeline") is not None
_searching, _services, _storage = (
    import_module(f"rag_ingest_dagster.{name}")
    for name in (
        ("pipeline.searching", "pipeline.services", "pipeline.storage")
        if _IS_THE_RELEASE
        else ("searching.guarded", "installation.services", "indexing.storage")
    )
)


def words_in(folder: Path) -> list[str]:
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".md", ".txt"))
    return [word for path in files for word in path.read_text(encoding="utf-8", errors="replace").split()]


class _Index:
    def __init__(self, services: Any, words: list[str]) -> None:
        self._services, self._words = services, words
        self._random, self._noise = random.Random(0), np.random.default_rng(0)
        self._generation = _storage.live_generation(services)
        stores = (services,) if _IS_THE_RELEASE else (services.ledger, services.vectors)
        _storage.prepare_storage(*stores, self._generation)
        self._written = 0

    def grow(self, size: int) -> None:
        while self._written < size:
            self.write(min(_CHUNKS_PER_RUN, size - self._written))

    def search(self, filtered: str | None) -> float:
        conditions: dict[str | None, dict[str, Any]] = {
            None: {},
            "tags": {"tags": ("tag 1", "tag 2")},
            "metadata": {"metadata": {"row": (1, 2)}},
        }
        query, where = self._text(_QUERY_WORDS), SearchFilter(_TEAM, **conditions[filtered])

        def ask() -> None:
            if not _searching.search(self._services, query, where):
                raise RuntimeError("a search found nothing")

        return _milliseconds(ask)

    def write(self, count: int) -> float:
        """Times what one run does in Milvus: upsert, trim and finish."""
        store, ledger, generation = self._services.vectors, self._services.ledger, self._generation
        rows = [self._row(number) for number in range(self._written, self._written + count)]
        states, chunks = list({state.key: state for state, _ in rows}.values()), [chunk for _, chunk in rows]
        vectors = self._noise.standard_normal((count, generation.model.dimension), dtype=np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        self._written += count
        # A search checks each row against the ledger, and reads conversations from it.
        ledger.documents.place(Placement(state.key, "events", Queue.CHAT, 0, 0) for state in states)
        ledger.documents.save(
            [Record(each.key, each, Status.INDEXED, visibility="public", channel_id=each.channel_id) for each in states]
        )
        said = [(chunk, vector) for chunk, vector in zip(chunks, vectors, strict=True) if chunk.kind == "message"]
        ledger.passages.save(generation.name, {each.key.id: (Cut("", 1), [Passage(each.text, 0)]) for each, _ in said})
        ledger.vector_cache.put(generation.model.identity, {sha256(each.text): vector for each, vector in said})

        def write() -> None:
            store.upsert(generation, chunks, vectors)
            store.trim(generation, {chunk.key: chunk.chunk_index + 1 for chunk in chunks})
            store.finish(generation)

        return _milliseconds(write)

    def server_mib(self, _: None) -> int | None:
        server = recorded(self._services.settings, "milvus")
        return server and psutil.Process(server.pid).memory_info().rss // MIB

    def _text(self, length: int) -> str:
        start = self._random.randint(0, len(self._words) - length)
        return " ".join(self._words[start : start + length])

    def _row(self, number: int) -> tuple[Document, IngestChunk]:
        """Messages and pages' chunks by turns."""
        place, is_page = divmod(number, 2)
        name, index = divmod(place, _CHUNKS_PER_DOCUMENT) if is_page else (place, 0)
        key = DocumentKey(_TEAM, "doc" if is_page else "message", str(name))
        state = Document(
            key=key,
            digest="",
            receipt=0,
            source_type=key.kind,
            created_at=_START + name * 10 * SECOND,
            visibility="public",
            content="text",
            channel_id=f"channel {name % 7}",
            user_id=f"user {name % 11}",
            title=f"Page {name}" if is_page else None,
            tags=(key.kind, f"tag {name % 5}"),
        )
        thread = None if is_page or name % 3 else str(name - name % 21)
        state = replace(state, author_name=f"Writer{name % 11}", thread_id=thread, metadata={"row": name % 5})
        return state, state.chunk(index, Passage(self._text(CHUNK_WORDS if is_page else _MESSAGE_WORDS), 0))


def _milliseconds(action: Callable[[], None]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def main() -> None:
    settings = load_settings(home=sys.argv[2], _env_file=None)
    try:
        index = _Index(_services.Services(settings), words_in(Path(sys.argv[1])))
        for name, argument in map(json.loads, sys.stdin):
            print(json.dumps(getattr(index, name)(argument)), flush=True)
    finally:
        stop_servers(settings)


if __name__ == "__main__":
    main()
