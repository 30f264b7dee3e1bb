"""Removes cache entries that nothing refers to, and deleted rows from the stores' files."""

import shutil
from contextlib import suppress

from rag_ingest_dagster.domain.clock import SECOND
from rag_ingest_dagster.indexing.steps.normalize.files import scratch_folder
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.lake import Lake, content_of, is_draft
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import serving
from rag_ingest_dagster.stores.vectors.protocol import Compacting, VectorStore


def prune_scratch(settings: Settings, written_before: int) -> None:
    for folder in scratch_folder(settings).iterdir():
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime * SECOND < written_before:
                shutil.rmtree(folder)


def prune_vectors(ledger: Ledger, stored_before: int) -> int:
    models = [generation.model.identity for generation in ledger.generations.all()]
    return ledger.vector_cache.prune(models, stored_before)


def prune_texts(ledger: Ledger, lake: Lake, *, drafts: bool = False) -> int:
    """An old version's text stays, since a failed newer one falls back on it."""
    # Listed before the references are, so that an entry written in between is no candidate.
    candidates = [path for folder in ("extractions", "profiles") for path in lake.paths(folder)]
    if not candidates:
        return 0
    used = {(lake.get(path) or {}).get("content") for path in lake.paths("readings") if not is_draft(path)}
    for page in ledger.documents.pages(serving(), size=2000):
        used.update(record.state.content for record in page if record.state and record.state.profiles)
    unused = [path for path in candidates if (drafts if is_draft(path) else content_of(path) not in used)]
    for path in unused:
        lake.delete(path)
    return len(unused)


def scrub_stores(ledger: Ledger, vectors: VectorStore, graph: GraphStore) -> None:
    """The embedded stores have done it when this returns. A server is only asked to."""
    if isinstance(vectors, Compacting):
        for generation in filter(vectors.exists, ledger.generations.all()):
            vectors.compact(generation)
    with ledger.lock(LockName.GRAPH):
        graph.compact()
    ledger.scrub()
