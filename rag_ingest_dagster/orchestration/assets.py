"""The five assets. Each has a worker run its own step on the run's batch, and reports the counts."""

import logging
import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg

from rag_ingest_dagster.domain.work import HINT, WITHDRAW
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.steps.sequence import ASSETS, OPENING
from rag_ingest_dagster.orchestration.names import CONNECTIONS, PRODUCT_TAG, Names
from rag_ingest_dagster.orchestration.reports import describe, describe_failures
from rag_ingest_dagster.orchestration.resources import IO_MANAGER, RETRIES, capture_partitions, reported
from rag_ingest_dagster.orchestration.shown_checks import show_checks

warnings.filterwarnings("ignore", ".*backfill_policy", dg.BetaWarning)

# For each: the asset that it is made from, its kind, and its description.
_LINEAGE = {
    "raw_events": (
        CONNECTIONS,
        "parquet",
        "Events as they arrived, in Parquet segments that capture wrote to the lake, checked against their checksums.",
    ),
    "normalized_chunks": (
        "raw_events",
        "python",
        "Each document's serving version, folded from all its events, extracted and cut into chunks.",
    ),
    "chunk_embeddings": (
        "normalized_chunks",
        "onnx",
        "A vector for each chunk, cached by model and text, so that only new text is embedded.",
    ),
    "milvus_index": (
        "chunk_embeddings",
        "milvus",
        "Dense and BM25 rows in Milvus, brought to match the ledger: new chunks first, then the surplus goes.",
    ),
    "neo4j_graph": (
        "normalized_chunks",
        "neo4j",
        "Each document's node, with its edges to team, channel, project, authors, topics and attachments.",
    ),
}


def _materialize(asset: str, batch: Batch, log: logging.Logger) -> dict[str, Any]:
    if batch.interrupted:
        raise KeyboardInterrupt
    ledger, steps = batch.services.ledger, (OPENING, ASSETS[asset])
    # No one asset writes what these lead to, so they are for the jobs `follow_hints` and `withdraw`, or the live run.
    ledger.work.leave(batch.lease.id, (HINT, WITHDRAW))
    done = Worker(batch.services, steps).work_on(batch)
    for step in steps:
        if failure := batch.lease.failures.get(step.run.__name__):
            raise failure
    batch.failed = {}
    return {**done.counts[asset], **describe(ledger, batch.partitions, done), **describe_failures(ledger, done, log)}


def build_assets(names: Names) -> list[dg.AssetsDefinition]:
    def asset(name: str, after: str, kind: str, description: str) -> dg.AssetsDefinition:
        @dg.asset(
            key=names.key(name),
            deps=[names.key(after)],
            kinds={kind},
            description=description,
            group_name="rag_ingest",
            op_tags={PRODUCT_TAG: "ingest"},
            partitions_def=capture_partitions(names.name_prefix),
            backfill_policy=dg.BackfillPolicy.multi_run(max_partitions_per_run=1),
            retry_policy=RETRIES,
            required_resource_keys={names.batch_resource},
            io_manager_key=IO_MANAGER,
        )
        def materialize(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[Any]]:
            batch = getattr(context.resources, names.batch_resource)
            metadata = reported(
                lambda: _materialize(name, batch, context.log), on_stop=lambda: setattr(batch, "interrupted", True)
            )
            yield dg.MaterializeResult(metadata=metadata)
            show_checks(context.instance, batch.services, name)

        return materialize

    return [asset(name, *lineage) for name, lineage in _LINEAGE.items()]
