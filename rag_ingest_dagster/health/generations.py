"""Generations and operations as people see them."""

from typing import Any

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.engine.tracking import Operation
from rag_ingest_dagster.indexing.generations.progress import ReindexState, progress_of, reindex_state
from rag_ingest_dagster.stores.ledger import Ledger


def list_generations(ledger: Ledger) -> list[dict[str, Any]]:
    reindex = reindex_state(ledger)
    return [
        {
            "name": generation.name,
            "state": generation.state,
            "condition": _condition(generation, reindex),
            "model": generation.model.name,
            "dimension": generation.model.dimension,
            "chunk_tokens": generation.chunk_tokens_in_force,
            "chunk_tokens_asked": generation.chunk_tokens,
            "chunks": ledger.passages.total(generation.name),
            "behind": ledger.work.backlog([generation.name]).documents,
            "note": generation.note,
        }
        for generation in ledger.generations.all()
    ]


def _condition(generation: Generation, reindex: ReindexState | None) -> str:
    """Its state, unless the reindex that builds it has stopped."""
    stopped = reindex and reindex.generation == generation.name and reindex.needs_attention
    return reindex.state if reindex and stopped else generation.state


def describe_operation(ledger: Ledger, operation: Operation) -> dict[str, Any]:
    names = ("id", "name", "state", "actor", "generation", "stage", "outcome", "run_id")
    return {
        **{name: getattr(operation, name) for name in names},
        **vars(progress_of(ledger, operation)),
        "started_at": to_iso(operation.started_at),
        "ended_at": to_iso(operation.ended_at) if operation.ended_at else None,
    }
