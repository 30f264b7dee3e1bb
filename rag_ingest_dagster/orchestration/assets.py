"""The five assets. Each calls one pipeline function and reports its counts."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import dagster as dg

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.orchestration.names import INTERRUPTED, PRODUCT_TAG, Names
from rag_ingest_dagster.orchestration.resources import IO_MANAGER, capture_partitions, reported
from rag_ingest_dagster.orchestration.shown_checks import show_checks
from rag_ingest_dagster.stores.ledger import Ledger

PREVIEW_ROWS = 5
_FAILURE_ROWS = 100

warnings.filterwarnings("ignore", ".*backfill_policy", dg.BetaWarning)


def describe(ledger: Ledger, partitions: Sequence[str], sample: Sequence[DocumentKey]) -> dict[str, Any]:
    """What a materialization shows beside its counts. Ids only: Dagster's log is beyond the reach of an erasure."""
    first, last = ledger.journal.span(partitions)
    span = {"event_times": f"{to_iso(first)} to {to_iso(last)}"} if first is not None and last is not None else {}
    columns = ["team_id", "kind", "source_id"]
    records = [dg.TableRecord({name: getattr(key, name) for name in columns}) for key in sample]
    return span | {
        "preview": dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in columns]))
    }


def describe_failures(failed: Mapping[DocumentKey, str], log: logging.Logger) -> dict[str, Any]:
    """Names the Failed documents in the run's log, and gives the same as metadata. A reason holds no text."""
    if not failed:
        return {}
    rows = [
        {"team_id": key.team_id, "kind": key.kind, "source_id": key.source_id, "reason": reason}
        for key, reason in islice(failed.items(), _FAILURE_ROWS)
    ]
    lines = ["{kind} {source_id!r} of team {team_id!r}: {reason}".format_map(row) for row in rows]
    if more := len(failed) - len(rows):
        lines.append(f"and {more:,} more, which `rag-ingest dead-letters` lists")
    log.warning("Failed documents:\n%s", "\n".join(lines))
    columns = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
    return {"failed": dg.MetadataValue.table([dg.TableRecord(row) for row in rows], columns)}


def _materialize(log: logging.Logger, batch: Batch, step: Callable[[Batch], Counter[str]]) -> dg.MaterializeResult[Any]:
    def run() -> dict[str, Any]:
        live_generation(batch.services)
        sample = batch.sample(PREVIEW_ROWS)
        counts = step(batch)
        failed, batch.failed = batch.failed, {}
        return {**counts, **describe(batch.services.ledger, batch.partitions, sample), **describe_failures(failed, log)}

    failures = batch.lease.failures
    failures.pop(step.__name__, None)
    try:
        if not batch.interrupted:
            return dg.MaterializeResult(metadata=reported(run, partial(failures.__setitem__, step.__name__)))
    except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
        # Dagster would take this for a reason to retry the step, and the run would go on.
        batch.interrupted = True
    raise dg.Failure(INTERRUPTED, allow_retries=False)


def build_assets(names: Names) -> list[dg.AssetsDefinition]:
    def asset(name: str, after: str | None, kind: str, description: str) -> dg.AssetsDefinition:
        @dg.asset(
            key=names.key(name),
            deps=[names.key(after)] if after else [],
            kinds={kind},
            description=description,
            group_name="rag_ingest",
            op_tags={PRODUCT_TAG: "ingest"},
            partitions_def=capture_partitions(names.name_prefix),
            backfill_policy=dg.BackfillPolicy.multi_run(max_partitions_per_run=1),
            retry_policy=dg.RetryPolicy(max_retries=2, delay=1, backoff=dg.Backoff.EXPONENTIAL),
            required_resource_keys={names.batch_resource},
            io_manager_key=IO_MANAGER,
        )
        def materialize(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[Any]]:
            batch = getattr(context.resources, names.batch_resource)
            yield _materialize(context.log, batch, STEPS[name])
            show_checks(context.instance, batch.services, name)

        return materialize

    return [
        asset(
            "raw_events",
            None,
            "parquet",
            "Events as they arrived from NATS and the bucket, in checksummed Parquet segments in the lake.",
        ),
        asset(
            "normalized_chunks",
            "raw_events",
            "python",
            "Each document's serving version, folded from all its events, extracted and cut into chunks.",
        ),
        asset(
            "chunk_embeddings",
            "normalized_chunks",
            "onnx",
            "A vector for each chunk, cached by model and text, so that only new text is embedded.",
        ),
        asset(
            "milvus_index",
            "chunk_embeddings",
            "milvus",
            "Dense and BM25 rows in Milvus, brought to match the ledger: new chunks first, then the surplus goes.",
        ),
        asset(
            "neo4j_graph",
            "normalized_chunks",
            "neo4j",
            "Each document's node, with its edges to team, channel, project, authors, topics and attachments.",
        ),
    ]
