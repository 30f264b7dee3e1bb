"""The five assets. Each calls one pipeline function and reports its counts."""

import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import dagster as dg

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.orchestration.resources import PARTITIONS, reported
from rag_ingest_dagster.pipeline.batch import Batch
from rag_ingest_dagster.pipeline.embed import embed
from rag_ingest_dagster.pipeline.generations import live_generation
from rag_ingest_dagster.pipeline.index import index_graph, index_vectors
from rag_ingest_dagster.pipeline.normalize import normalize
from rag_ingest_dagster.pipeline.raw import verify_and_register

_PREVIEW_ROWS = 5

warnings.filterwarnings("ignore", ".*backfill_policy", dg.BetaWarning)

_asset = partial(
    dg.asset,
    group_name="rag_ingest",
    partitions_def=PARTITIONS,
    backfill_policy=dg.BackfillPolicy.multi_run(max_partitions_per_run=1),
    retry_policy=dg.RetryPolicy(max_retries=2, delay=1, backoff=dg.Backoff.EXPONENTIAL),
    required_resource_keys={"batch"},
)


def _materialize(context: dg.AssetExecutionContext, step: Callable[[Batch], Counter[str]]) -> dg.MaterializeResult[Any]:
    batch: Batch = context.resources.batch

    def run() -> dict[str, Any]:
        live_generation(batch.services)
        preview = _preview(batch)
        counts = step(batch)
        first, last = batch.services.ledger.journal.span(batch.partitions)
        span = {"event_times": f"{to_iso(first)} to {to_iso(last)}"} if first is not None and last is not None else {}
        return {**counts, **span, "preview": preview}

    failures = batch.lease.failures
    failures.pop(step.__name__, None)
    return dg.MaterializeResult(metadata=reported(run, partial(failures.__setitem__, step.__name__)))


def _preview(batch: Batch) -> dg.MetadataValue[Any]:
    """Ids only, even of public documents: Dagster's log is beyond the reach of an erasure."""
    columns = ["team_id", "kind", "source_id"]
    records = [dg.TableRecord({name: getattr(key, name) for name in columns}) for key in batch.sample(_PREVIEW_ROWS)]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in columns]))


@_asset(kinds={"parquet"})
def raw_events(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
    """Events as they arrived from NATS and the bucket, in checksummed Parquet segments in the lake."""
    return _materialize(context, verify_and_register)


@_asset(deps=[raw_events], kinds={"python"})
def normalized_chunks(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
    """Each document's serving version, folded from all its events, extracted and cut into chunks."""
    return _materialize(context, normalize)


@_asset(deps=[normalized_chunks], kinds={"onnx"})
def chunk_embeddings(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
    """A vector for each chunk, cached by model and text, so that only new text is embedded."""
    return _materialize(context, embed)


@_asset(deps=[chunk_embeddings], kinds={"milvus"})
def milvus_index(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
    """Dense and BM25 rows in Milvus, brought to match the ledger: new chunks first, then the surplus goes."""
    return _materialize(context, index_vectors)


@_asset(deps=[normalized_chunks], kinds={"neo4j"})
def neo4j_graph(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
    """Each document's node, with its edges to team, channel, project, authors, topics and attachments."""
    return _materialize(context, index_graph)


ASSETS = [raw_events, normalized_chunks, chunk_embeddings, milvus_index, neo4j_graph]
