"""Why something is or is not searchable."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Row

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.erasure import document_subject
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.domain.fold import History, timeline
from rag_ingest_dagster.domain.ids import KINDS, DocumentKey
from rag_ingest_dagster.domain.media import object_id
from rag_ingest_dagster.domain.partial import layers, showing
from rag_ingest_dagster.domain.senders import BEYOND_REACH
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.health.connections import about_channels
from rag_ingest_dagster.health.listing import describe_documents
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.lake import partition_of
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import Record
from rag_ingest_dagster.stores.vectors.protocol import VectorStore
from rag_ingest_dagster.upkeep.audit import Finding, compare_chunks, compare_subgraphs

_FATES = {Status.INDEXED: "indexed", Status.SKIPPED: "skipped", Status.DELETED: "removed", Status.FAILED: "failed"}


def explain(services: Services, name: str, team_id: str | None = None) -> dict[str, Any]:
    """`name` is a source id, a storage key, an event id, a dead letter's id, or a hash from Dagster or the log."""
    ledger = services.ledger
    events = [row for row in ledger.journal.named(name) if team_id in (None, row.team_id)]
    ids = {record.key.id for record in ledger.documents.named(name)} | {row.document for row in events if row.document}
    ids |= {name} | {
        version.key.id
        for version in ledger.versions.of_objects(object_id(disk, name) for disk in services.buckets.names)
    }
    records = [
        each for each in ledger.documents.get(ids).values() if each.listed and team_id in (None, each.key.team_id)
    ]
    attached = {version.key.id for version in ledger.versions.attached_to(each.key.id for each in records)} - ids
    records += [each for each in ledger.documents.get(attached).values() if each.listed and _message_of(each) == name]
    # An event that never became a version may still have named the document that is asked about.
    teams = [team_id] if team_id else ledger.journal.teams_with_dead_letters()
    possible = [DocumentKey(team, kind, name).id for team in teams for kind in KINDS]
    events += [row for document in possible for row in ledger.journal.of_document(document)]
    shown = {record.key.id for record in records}
    loose = {row.receipt: _event(row) for row in events if row.document not in shown}
    unshown = {row.document for row in events if row.document} - shown
    loose = _with_refusals(loose, ledger.versions.histories(list(unshown)).values())
    erased = bool(team_id and ledger.erasures.markers(map(document_subject, possible)))
    records.sort(key=lambda record: record.key)
    documents = [explain_document(ledger, services.vectors, services.graph, record) for record in records]
    told = list(zip(records, documents, strict=True))
    voice_notes = {
        (each.key.team_id, _message_of(each)): each.key.source_id for each, view in told if view["searchable"]
    }
    for each, view in told:
        if view["status"] == Status.SKIPPED and (file := voice_notes.get((each.key.team_id, each.key.source_id))):
            view["verdict"] = f"It has no text, and its voice note {file} answers for it"
    # A Slack message's id begins with its channel's.
    channels = {name, name.partition(":")[0], *(each.state.channel_id or "" for each in records if each.state)}
    found = {"id": name, "documents": documents, "events": list(loose.values()), "erased": erased and not documents}
    return found | {"connections": about_channels(ledger, team_id, channels)}


def _message_of(record: Record) -> str | None:
    """Whose voice note it is."""
    return record.state.message_id if record.state and record.key.kind == "media" else None


def explain_document(ledger: Ledger, vectors: VectorStore, graph: GraphStore, record: Record) -> dict[str, Any]:
    view = describe_documents(ledger, [record])[0]
    stores = {"milvus": _in_milvus(ledger, vectors, record), "graph": _in_graph(ledger, graph, record)}
    searchable = bool(stores["milvus"].pop("answering", 0))
    serving = record.state and {"id": str(record.state.receipt), "occurred_at": to_iso(record.state.created_at)}
    return view | {
        "searchable": searchable,
        "verdict": _verdict(view, stores["milvus"], searchable),
        "serving": serving,
        "events": _events(ledger, record, view["status"]),
        "stores": stores,
    }


def _event(row: Row[Any], fate: str | None = None) -> dict[str, Any]:
    return {
        "id": str(row.receipt),
        "event_id": row.event_id,
        "event_type": row.event_type,
        "occurred_at": to_iso(row.occurred_at),
        "outcome": fate or row.disposition,
        "reason": row.reason,
        "partition": partition_of(row.segment),
    }


def _with_refusals(events: dict[int, dict[str, Any]], histories: Iterable[History]) -> dict[int, dict[str, Any]]:
    refused = {version.receipt for history in histories for version in history.beyond_reach}
    told = {"outcome": "refused", "reason": BEYOND_REACH}
    return {receipt: event | told if receipt in refused else event for receipt, event in events.items()}


def _events(ledger: Ledger, record: Record, status: Status) -> list[dict[str, Any]]:
    history = ledger.versions.histories([record.key.id])[record.key.id]
    versions = timeline(history)
    rows = {row.receipt: row for row in ledger.journal.of_document(record.key.id)}
    rows |= {row.receipt: row for row in ledger.journal.among({each.receipt for each in versions} - rows.keys())}
    # From the newest, which is 0.
    ages = {version.receipt: len(versions) - place for place, version in enumerate(versions, 1)}
    serving = record.state.receipt if record.state else None
    merged = {each.receipt for top in versions if top.receipt == serving for each in showing(layers(versions, top))}
    events = {
        receipt: _event(
            row, _fate(receipt, ages, serving, merged, status) if row.disposition == Disposition.VERSION else None
        )
        for receipt, row in sorted(rows.items(), key=lambda item: (item[1].occurred_at, item[0]))
    }
    return list(_with_refusals(events, [history]).values())


def _fate(receipt: int, ages: Mapping[int, int], serving: int | None, merged: set[int], status: Status) -> str:
    if ages.get(receipt) == 0:
        return _FATES.get(status, "pending")
    if receipt == serving:
        return "indexed"
    if receipt in merged:
        return "merged"
    newer = serving is not None and serving in ages and receipt in ages and ages[receipt] < ages[serving]
    return "failed" if newer and status == Status.FAILED else "superseded"


def _worded(findings: Iterable[Finding]) -> list[str]:
    return [f"{each.fault}: {each.detail}" for each in findings]


def _in_milvus(ledger: Ledger, vectors: VectorStore, record: Record) -> dict[str, Any]:
    try:
        if not (live := ledger.generations.live()) or not vectors.exists(live):
            return {"chunks": 0, "differences": []}
        differences = _worded(compare_chunks(ledger, vectors, live, [record.key.id]))
        chunks = vectors.chunks_of(live, record.key)
        answering = len(ledger.standing.of(chunks))
        return {"generation": live.name, "chunks": len(chunks), "answering": answering, "differences": differences[:10]}
    except TransientError as error:
        return {"unreachable": str(error)}


def _in_graph(ledger: Ledger, graph: GraphStore, record: Record) -> dict[str, Any]:
    try:
        subgraph = graph.read([record.key]).get(record.key)
        differences = _worded(compare_subgraphs(ledger, graph, [record.key.id]))
        return {"node": bool(subgraph), "edges": len(subgraph.edges) if subgraph else 0, "differences": differences}
    except TransientError as error:
        return {"unreachable": str(error)}


def _verdict(view: dict[str, Any], milvus: dict[str, Any], searchable: bool) -> str:
    status, reason = view["status"], f": {view['reason']}" if view["reason"] else ""
    older = "; an older version answers" if searchable else ""
    if "unreachable" in milvus:
        return f"{status}{reason}; but {milvus['unreachable']}"
    if status in (Status.PENDING, Status.PROCESSING, Status.FAILED):
        return f"{status}{reason}{older}"
    if milvus["differences"] or milvus["chunks"] != view["chunks"]:
        return f"{status}, but Milvus differs from the ledger; run `rag-ingest audit --repair`"
    if status != Status.INDEXED:
        return f"Not searchable: {status}{reason}"
    return (
        "Searchable" if view["visibility"] == PUBLIC else f"Searchable with the visibility {view['visibility']!r} only"
    )
