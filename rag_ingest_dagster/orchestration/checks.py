"""Asset checks: an audit of each index, and the health of capture."""

from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from rag_ingest_dagster.orchestration.assets import milvus_index, neo4j_graph, raw_events
from rag_ingest_dagster.orchestration.resources import reported
from rag_ingest_dagster.pipeline.audit import FAULTS, Audit, audit_graph, audit_vectors
from rag_ingest_dagster.pipeline.batch import Batch
from rag_ingest_dagster.pipeline.health import Check, alert, health_checks

_HEALTH = {
    "backlog_age": "No document has waited longer than RAG_ALERT_BACKLOG_SECONDS.",
    "consumer_lag": "No more than RAG_ALERT_CONSUMER_LAG messages wait in NATS.",
    "expired_messages": "In the last day, no message left NATS before it was captured.",
    "dead_letters": "In the last day, no event became a dead letter.",
}


def _result(batch: Batch, name: str, look: Callable[[Audit], object]) -> dg.AssetCheckResult:
    report = Audit()
    reported(lambda: look(report))
    if report.total:
        text = f"{name} failed: {report.summary()}; run `rag-ingest audit --repair`"
        alert(batch.services.settings, "check_failed", text, check=name, run_id=batch.run_id)
    metadata: dict[str, Any] = {fault: report.counts[fault] for fault in FAULTS}
    # A stray part is described by its properties, which may be words of a text.
    metadata["findings"] = dg.MetadataValue.json([each.to_json() for each in report.findings[:20] if each.key])
    return dg.AssetCheckResult(passed=not report.total, description=report.summary(), metadata=metadata)


@dg.asset_check(asset=milvus_index, required_resource_keys={"batch"})
def milvus_matches_ledger(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
    """No chunk is missing, stale or orphaned. In a run for some partitions, it looks at their documents only."""
    batch: Batch = context.resources.batch
    return _result(
        batch,
        "milvus_matches_ledger",
        lambda report: [
            audit_vectors(batch.services, generation, report, partitions=batch.partitions or None)
            for generation in batch.generations()
        ],
    )


@dg.asset_check(asset=neo4j_graph, required_resource_keys={"batch"})
def graph_matches_ledger(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
    """No node or edge is missing, stale or orphaned. In a run for some partitions, it looks at their documents only."""
    batch: Batch = context.resources.batch
    return _result(
        batch,
        "graph_matches_ledger",
        lambda report: audit_graph(batch.services, report, None, batch.partitions or None),
    )


def health_fields(check: Check) -> dict[str, Any]:
    return {
        "asset_key": raw_events.key,
        "check_name": check.name,
        "passed": check.passed,
        "description": check.description,
        "severity": dg.AssetCheckSeverity.WARN,
        "metadata": {"value": check.value},
    }


@dg.multi_asset_check(
    specs=[dg.AssetCheckSpec(name, asset=raw_events, description=text) for name, text in _HEALTH.items()],
    required_resource_keys={"services"},
    can_subset=True,
)
def capture_health(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
    selected = {key.name for key in context.selected_asset_check_keys}
    for check in reported(lambda: health_checks(context.resources.services)):
        if check.name in selected:
            yield dg.AssetCheckResult(**health_fields(check))


CHECKS = [milvus_matches_ledger, graph_matches_ledger, capture_health]
