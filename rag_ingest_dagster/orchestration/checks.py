"""Asset checks: an audit of each index, and the health of capture."""

from collections.abc import Iterator

import dagster as dg

from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.health.watch import note_told, note_unread, tell_webhook
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration.names import Names
from rag_ingest_dagster.orchestration.resources import reported
from rag_ingest_dagster.orchestration.shown_checks import CHECKED_ASSETS, check_fields
from rag_ingest_dagster.upkeep.audit import FAULTS, Audit, audit_graph, audit_lake, audit_vectors

_AUDITED = {
    "lake_is_whole": "file of the lake",
    "milvus_matches_ledger": "chunk",
    "graph_matches_ledger": "node or edge",
}
_HEALTH = {
    "backlog_age": "No document has waited longer than RAG_ALERT_BACKLOG_SECONDS.",
    "consumer_lag": "The messages that wait in NATS are being read, and are neither too many nor too old.",
    "expired_messages": "In the last day, no message left NATS before it was captured.",
    "dead_letters": "In the last day, no event became a dead letter.",
}


def _audit(batch: Batch, name: str) -> Audit:
    services, report = batch.services, Audit(partitions=batch.partitions)
    if name == "lake_is_whole":
        return audit_lake(services.ledger, services.lake, report)
    if name == "graph_matches_ledger":
        return audit_graph(services.ledger, services.graph, report)
    for generation in batch.generations():
        audit_vectors(services.ledger, services.vectors, generation, report)
    return report


def _result(batch: Batch, names: Names, name: str) -> dg.AssetCheckResult:
    """The verdict is the record's, so a clean look at some partitions does not hide damage in others."""
    services, report = batch.services, reported(lambda: _audit(batch, name))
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


def build_checks(names: Names) -> list[dg.AssetChecksDefinition]:
    def audit_check(name: str, what: str) -> dg.AssetChecksDefinition:
        @dg.asset_check(
            name=name,
            asset=names.key(CHECKED_ASSETS[name]),
            description=f"No {what} is missing, stale or orphaned. "
            "In a run for some partitions, it looks at their documents only.",
            required_resource_keys={names.batch_resource},
        )
        def check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
            return _result(getattr(context.resources, names.batch_resource), names, name)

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

    return [*(audit_check(name, what) for name, what in _AUDITED.items()), capture_health]
