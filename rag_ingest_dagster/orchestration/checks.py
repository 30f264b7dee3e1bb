"""Asset checks: an audit of each index, and the health of capture."""

from collections.abc import Callable, Iterator

import dagster as dg

from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.health.watch import note_told, note_unread, tell_webhook
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration.names import Names
from rag_ingest_dagster.orchestration.resources import reported
from rag_ingest_dagster.orchestration.shown_checks import check_fields
from rag_ingest_dagster.upkeep.audit import FAULTS, Audit, audit_graph, audit_lake, audit_vectors

_HEALTH = {
    "backlog_age": "No document has waited longer than RAG_ALERT_BACKLOG_SECONDS.",
    "consumer_lag": "The messages that wait in NATS are being read, and are neither too many nor too old.",
    "expired_messages": "In the last day, no message left NATS before it was captured.",
    "dead_letters": "In the last day, no event became a dead letter.",
}


def _result(batch: Batch, names: Names, name: str, look: Callable[[Batch, Audit], None]) -> dg.AssetCheckResult:
    """The verdict is the record's, so a clean look at some partitions does not hide damage in others."""
    services, report = batch.services, Audit()
    reported(lambda: look(batch, report))
    (finding,) = reported(lambda: health(services, only=[name]))
    if not finding.alarming:
        finding = Finding(name, State.FAILED if report.total else State.OK, report.summary(), value=report.total)
    if report.total and tell_webhook(services.settings, finding, run_id=batch.run_id):
        reported(lambda: note_told(services.ledger, {name: finding.state}))
    fields = check_fields(finding, names)
    fields["metadata"] |= {fault: report.counts[fault] for fault in FAULTS}
    # A stray part is described by its properties, which may be words of a text.
    named = [each.to_json() | {"source_id": each.key.discreet_id} for each in report.findings[:20] if each.key]
    fields["metadata"]["findings"] = dg.MetadataValue.json(named)
    return dg.AssetCheckResult(**fields)


def _audit_vectors(batch: Batch, report: Audit) -> None:
    for generation in batch.generations():
        audit_vectors(
            batch.services.ledger, batch.services.vectors, generation, report, partitions=batch.partitions or None
        )


def _audit_graph(batch: Batch, report: Audit) -> None:
    audit_graph(batch.services.ledger, batch.services.graph, report, None, batch.partitions or None)


def _audit_lake(batch: Batch, report: Audit) -> None:
    if not batch.partitions:
        audit_lake(batch.services.ledger, batch.services.lake, report)


def build_checks(names: Names) -> list[dg.AssetChecksDefinition]:
    def audit_check(name: str, asset: str, what: str, look: Callable[[Batch, Audit], None]) -> dg.AssetChecksDefinition:
        @dg.asset_check(
            name=name,
            asset=names.key(asset),
            description=f"No {what} is missing, stale or orphaned. "
            "In a run for some partitions, it looks at their documents only.",
            required_resource_keys={names.batch_resource},
        )
        def check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
            batch = getattr(context.resources, names.batch_resource)
            return _result(batch, names, name, look)

        return check

    @dg.multi_asset_check(
        name=names.of("capture_health"),
        specs=[
            dg.AssetCheckSpec(name, asset=names.key("raw_events"), description=text) for name, text in _HEALTH.items()
        ],
        can_subset=True,
    )
    def capture_health(
        context: dg.AssetCheckExecutionContext, rag_services: dg.ResourceParam[Services]
    ) -> Iterator[dg.AssetCheckResult]:
        selected = {key.name for key in context.selected_asset_check_keys}
        reported(lambda: note_unread(rag_services.ledger, rag_services.nats, rag_services.settings))
        for finding in reported(lambda: health(rag_services, only=selected)):
            yield dg.AssetCheckResult(**check_fields(finding, names))

    return [
        audit_check("lake_is_whole", "raw_events", "file of the lake", _audit_lake),
        audit_check("milvus_matches_ledger", "milvus_index", "chunk", _audit_vectors),
        audit_check("graph_matches_ledger", "neo4j_graph", "node or edge", _audit_graph),
        capture_health,
    ]
