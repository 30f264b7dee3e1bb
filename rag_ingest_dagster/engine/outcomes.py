"""Tells of documents whose work is done: in the log, and through the outbox on NATS."""

from collections.abc import Collection
from typing import Any

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.work import FOLD, GRAPH
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.outbox import Outcome

_DOCUMENT_SUBJECTS = {Status.INDEXED: "rag.document.indexed", Status.DELETED: "rag.document.removed"}
_MEDIA_SUBJECTS = {
    Status.INDEXED: "rag.media.ingested",
    Status.SKIPPED: "rag.media.skipped",
    Status.FAILED: "rag.media.failed",
    Status.DELETED: "rag.media.removed",
}


def status_targets(live: Generation | None) -> list[str]:
    """A document is done when it has no work for these."""
    return [FOLD, GRAPH, *([live.name] if live else [])]


def announce(ledger: Ledger, document_ids: Collection[str], run_id: str | None) -> None:
    """Call it in the transaction that finished their work, so that each outcome is recorded exactly once."""
    if not document_ids or not (live := ledger.generations.live()):
        return
    done = ledger.documents.to_announce(document_ids, status_targets(live))
    cuts = ledger.passages.cuts(live.name, done)
    outcomes = []
    for name, record in done.items():
        assert record.outcome
        key, chunks = record.key, cuts[name].chunks if name in cuts else 0
        facts: dict[str, Any] = {
            "team_id": key.team_id,
            "kind": key.kind,
            "status": record.outcome,
            "chunks_count": chunks,
        }
        log("event_ingested", event_type=record.unannounced, document=name, **facts)
        body = {**facts, "source_id": key.source_id, "reason": record.reason}
        subjects = [_DOCUMENT_SUBJECTS.get(record.outcome)]
        if key.kind == "media":
            subjects.append(_MEDIA_SUBJECTS[record.outcome])
            media = record.state.media if record.state else None
            body |= {"media_id": key.source_id, "chunks": chunks}
            body |= {label: getattr(media, label, None) for label in ("owner_type", "owner_id", "collection")}
        outcomes += [Outcome(subject, body, name) for subject in subjects if subject]
    if done:
        ledger.outbox.add(outcomes)
        ledger.documents.announced(list(done), run_id)
        served = [record for record in done.values() if record.outcome in _DOCUMENT_SUBJECTS]
        delays = [max(now() - record.arrived_at, 0) / SECOND for record in served if record.arrived_at]
        indexed = any(record.outcome == Status.INDEXED for record in served)
        ledger.activity.add(finished=len(done), delays=delays, indexed=indexed)
