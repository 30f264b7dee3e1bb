"""The steps that a worker runs on each batch, and the assets that each of them writes."""

from collections import Counter

from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.engine.worker import Step
from rag_ingest_dagster.indexing.steps.embed import begin_embedding, embed
from rag_ingest_dagster.indexing.steps.graph import index_graph
from rag_ingest_dagster.indexing.steps.index import index_vectors
from rag_ingest_dagster.indexing.steps.normalize.step import normalize
from rag_ingest_dagster.indexing.steps.normalize.withdraw import withdraw
from rag_ingest_dagster.indexing.steps.raw import follow_hints, verify_and_register
from rag_ingest_dagster.indexing.storage import ensure_storage, live_generation
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.text.dictionary import lemmas


def _open_generation(batch: Batch) -> Counter[str]:
    live_generation(batch.services)
    return Counter()


OPENING = Step(_open_generation, vital=True, for_removals=True)
_RAW = Step(verify_and_register, ("raw_events",), vital=True)
_INDEXING = (
    Step(normalize, ("normalized_chunks",)),
    Step(embed, ("chunk_embeddings",), begin=begin_embedding),
    Step(index_vectors, ("milvus_index",)),
    Step(index_graph, ("neo4j_graph",)),
)

ASSETS = {step.writes[0]: step for step in (_RAW, *_INDEXING)}
"""Each asset's own step."""
STEPS = (
    OPENING,
    _RAW,
    Step(follow_hints, ("raw_events",)),
    Step(withdraw, ("normalized_chunks", "milvus_index", "neo4j_graph"), for_removals=True),
    *_INDEXING,
)


def warm(services: Services) -> Generation:
    """Loads the live generation's collection and model, and the dictionaries, so that no batch or caller waits."""
    ensure_storage(services.ledger, services.vectors, services.prepared_until, live := live_generation(services))
    services.embedder(live.model).embed_queries(["warm"])
    for word in ("warm", "теплий"):
        lemmas(word)
    return live
