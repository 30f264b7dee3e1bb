"""The five steps one after another, with no Dagster between them."""

from collections import Counter

from rag_ingest_dagster.engine.batch import Batch, Share, taken
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.indexing.steps.embed import embed
from rag_ingest_dagster.indexing.steps.graph import index_graph
from rag_ingest_dagster.indexing.steps.index import index_vectors
from rag_ingest_dagster.indexing.steps.normalize.step import normalize
from rag_ingest_dagster.indexing.steps.raw import verify_and_register
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.installation.services import Services

STEPS = {
    "raw_events": verify_and_register,
    "normalized_chunks": normalize,
    "chunk_embeddings": embed,
    "milvus_index": index_vectors,
    "neo4j_graph": index_graph,
}
"""By the name of its asset."""


def run_steps(batch: Batch) -> dict[str, Counter[str]]:
    """Gives the counts of the steps that ended well. A step does what it can without those before it."""
    live_generation(batch.services)
    counts = {}
    for asset, step in STEPS.items():
        try:
            counts[asset] = step(batch)
        except Exception as error:
            batch.lease.failures[asset] = without_text(error)
            if step is verify_and_register:
                break
    return counts


def run_share(services: Services, share: Share) -> None:
    with taken(services, share) as batch:
        run_steps(batch)
    for failure in batch.lease.failures.values():
        raise failure
