"""Generations and operations as people see them."""

from dataclasses import replace
from typing import Any

from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.engine.tracking import Operation, operations
from rag_ingest_dagster.health.indexes import STORES, faults_of, last_whole_audit
from rag_ingest_dagster.indexing.generations.progress import ReindexState, reindex_state
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.upkeep.lake_check import LAKE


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
    """Its state, unless the reindex that builds it has stopped. One that is ready stays so, whatever fails later."""
    stopped = reindex and reindex.generation == generation.name and reindex.needs_attention
    return reindex.state if reindex and stopped and generation.state != GenerationState.READY else generation.state


def latest_operations(ledger: Ledger) -> list[Operation]:
    """The last of each kind, newest first. The job `audit` and the command keep no record but that of health."""
    with ledger.snapshot():
        tracked, at = operations(ledger), last_whole_audit(ledger)
        faults = ledger.health.faults(LAKE).total() + sum(faults_of(ledger, store).total() for store in STORES)
    checks = [each for each in tracked if each.name in ("audit", "repair")]
    earlier = [each for each in checks if not each.active and (each.ended_at or each.started_at) < at]
    # A later audit has the last word on the indexes. That a repair mended something stays true.
    current = [each for each in tracked if each not in earlier or (each.name, each.state) == ("repair", "succeeded")]
    if at and earlier == checks:
        outcome = f"faults on record: {faults:,}" if faults else "Milvus and the graph match the ledger"
        audit = Operation("audit", str(at), "Dagster or a command", at, outcome=outcome, ended_at=at)
        current.append(replace(audit, state="failed" if faults else "succeeded"))
    return sorted(current, key=lambda each: -each.started_at)
