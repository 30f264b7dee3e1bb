"""Searches and exports read a generation together with its model, so that a swap cannot mix the two."""

from collections.abc import Iterator
from typing import Any

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.retrieval import search as retrieval
from rag_ingest_dagster.retrieval.evaluation import CUTOFF, LabelledSet, Scores, evaluate
from rag_ingest_dagster.retrieval.matches import Match


def search(
    services: Services,
    query: str,
    where: SearchFilter,
    *,
    top_k: int = 10,
    mode: str = "hybrid",
    expand: bool = False,
    generation: Generation | None = None,
) -> list[Match]:
    retrieval.check_request(query, top_k, mode, services.settings)
    generation = generation or services.ledger.generations.live()
    if not generation:
        return []
    try:
        return retrieval.search(
            query,
            where,
            generation=generation,
            embedder=services.embedder(generation.model),
            vectors=services.vectors,
            settings=services.settings,
            top_k=top_k,
            mode=mode,
            graph=services.graph if expand else None,
        )
    except TransientError:
        # Before the first write there is no collection, and nothing to find.
        if services.vectors.exists(generation) or services.ledger.passages.total(generation.name):
            raise
        return []


def score(
    services: Services, labelled: LabelledSet, where: SearchFilter, mode: str, generation: Generation | None = None
) -> Scores:
    settings = services.settings
    top_k = min(CUTOFF * settings.search_chunks_per_document, settings.max_top_k)
    return evaluate(
        labelled.queries,
        labelled.qrels,
        lambda query: search(services, query, where, top_k=top_k, mode=mode, generation=generation),
    )


def export_chunks(services: Services, team_id: str) -> list[IngestChunk]:
    live = services.ledger.generations.live()
    if not live or not services.vectors.exists(live):
        return []
    chunks = [row.chunk for page in services.vectors.scan(live, team_id) for row in page]
    return sorted(chunks, key=lambda chunk: (chunk.kind, chunk.source_id, chunk.chunk_index))


def export_edges(services: Services, team_id: str) -> Iterator[dict[str, Any]]:
    for edge in sorted(services.graph.edges(team_id)):
        yield {"from": list(edge.source), "type": edge.relation, "to": list(edge.target)}
