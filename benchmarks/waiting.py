"""For `RAG_PLUGIN`: an embedder and stores that wait, as servers would keep a worker waiting, and compute nothing."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.free import random_vectors
from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.embedding.protocol import Vectors
from rag_ingest_dagster.installation.services import Services

# With an address, which nothing opens, the graph is locked as a server is. No proof looks for what was never stored.
VARIABLES = {"RAG_PLUGIN": f"{__name__}:parts", "RAG_NEO4J_URI": "bolt://unused.invalid", "RAG_PROOF_SECONDS": "86400"}
# For each message. The vector store has most of it, so that one lock around that store would show.
WAIT_SECONDS = {"embedder": 0.001, "vector store": 0.006, "graph": 0.001}


def written(home: Path) -> list[list[str]]:
    """The chunks that each process wrote."""
    return [file.read_text().split() for file in home.glob("written-*")]


def _embed(texts: Sequence[str]) -> Vectors:
    time.sleep(WAIT_SECONDS["embedder"] * len(texts))
    return random_vectors(len(texts), 384)


class _Empty:
    def __getattr__(self, _: str) -> object:
        return lambda *_, **__: ()


class _Vectors(_Empty):
    concurrent_writers = True

    def upsert(self, generation: Generation, chunks: Sequence[IngestChunk], vectors: Vectors) -> None:
        time.sleep(WAIT_SECONDS["vector store"] * len(chunks))
        with Path(os.environ["RAG_HOME"], f"written-{os.getpid()}").open("a") as file:
            file.writelines(f"{chunk.chunk_id}\n" for chunk in chunks)

    def exists(self, generation: Generation) -> bool:
        return True


class _Graph(_Empty):
    def write(self, subgraphs: Sequence[object], removed: Sequence[object] = ()) -> None:
        time.sleep(WAIT_SECONDS["graph"] * (len(subgraphs) + len(removed)))


def parts() -> dict[str, object]:
    # The graph is not among the parts that a user may replace.
    Services.graph = _Graph()
    return {"embedder": _embed, "store": _Vectors()}
