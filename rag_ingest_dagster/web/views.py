"""Documents as one token may see them."""

from collections.abc import Sequence
from typing import Any

from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.fold import timeline
from rag_ingest_dagster.domain.graph import DOCUMENT_LABELS
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.pipeline.explain import explain_document
from rag_ingest_dagster.pipeline.listing import describe_documents
from rag_ingest_dagster.pipeline.outcomes import status_targets
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.pipeline.status import dagster_url
from rag_ingest_dagster.stores.ledger.documents import Record, of_team, with_visibility
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.shapes import DocumentState, Explanation, Neighbour, Summary

_RELATED_DOCUMENTS = 8


def with_run_urls(services: Services, views: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    ui = dagster_url(services)
    return [view | {"run_url": ui and view["run_id"] and f"{ui.rstrip('/')}/runs/{view['run_id']}"} for view in views]


def state_of(services: Services, key: DocumentKey) -> DocumentState:
    records = list(services.ledger.documents.get([key.id]).values())
    return DocumentState(**with_run_urls(services, describe_documents(services, records))[0])


def summary(access: Access, team_id: str) -> Summary:
    reached = [] if access.visibilities is None else [with_visibility(access.visibilities)]
    rows = access.services.ledger.documents.tally(status_targets(access.services), of_team(team_id), *reached)
    return Summary(
        statuses={wanted: sum(count for found, _, count in rows if found == wanted) for wanted in Status},
        visibilities=sorted({visibility for _, visibility, _ in rows if visibility}),
    )


def explanation(access: Access, record: Record) -> Explanation:
    view = explain_document(access.services, record)
    if not access.token.admin:
        receipts = _visible_receipts(access, record.key.id)
        view["events"] = [event for event in view["events"] if int(event["id"]) in receipts]
        # Counts of edges would include those to hidden attachments.
        graph = view["stores"]["graph"]
        graph.pop("edges", None)
        if "differences" in graph:
            graph["differences"] = [difference.partition(":")[0] for difference in graph["differences"]]
    return Explanation(**with_run_urls(access.services, [view])[0])


def _visible_receipts(access: Access, document_id: str) -> set[int]:
    """A file's history includes the events of the messages that attached it."""
    ledger = access.services.ledger
    versions = timeline(ledger.versions.histories([document_id])[document_id])
    parents = access.visible({version.parent for version in versions if version.parent})
    own = {row.receipt for row in ledger.journal.of_document(document_id)}
    return own | {version.receipt for version in versions if not version.parent or version.parent in parents}


def neighbours(access: Access, record: Record) -> list[Neighbour]:
    key, graph = record.key, access.services.graph
    subgraph = graph.read([key]).get(key)
    if not subgraph or not access.sees(subgraph.visibility):
        return []
    ends = [
        (edge.target if edge.source == subgraph.node else edge.source, edge.relation) for edge in sorted(subgraph.edges)
    ]
    found = [Neighbour(label=end.label, id=end.id, relation=relation) for end, relation in ends if end.label != "File"]
    files = [DocumentKey(key.team_id, "media", end.id) for end, _ in ends if end.label == "File"]
    reach = access.visibilities or sorted({PUBLIC, subgraph.visibility})
    # Without the graph's scores and order, which count hidden documents too.
    related = sorted(other for other, _ in graph.related([key], reach, _RELATED_DOCUMENTS) if other not in files)
    visible = access.visible(other.id for other in (*files, *related))
    for other in (*files, *related):
        known = visible.get(other.id)
        # An attachment that is no document is left out like a hidden one, so that the two cannot be told apart.
        if known or access.token.admin:
            neighbour = Neighbour(
                label=DOCUMENT_LABELS[other.kind],
                id=other.source_id,
                relation="ATTACHED_TO" if other in files else "RELATED",
                kind=other.kind if known else None,
                title=known.state.subgraph().title if known and known.state else None,
            )
            found.append(neighbour)
    return found
