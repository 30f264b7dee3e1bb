"""Fails a document that keeps killing its worker while others succeed."""

from rag_ingest_dagster.capture.reading import EventReader
from rag_ingest_dagster.capture.segments import originate
from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.domain.fold import resolve
from rag_ingest_dagster.domain.work import FOLD, HINT
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.sources.own_events import hint_followed
from rag_ingest_dagster.stores.ledger import Ledger

_CRASHES_ALONE = 3
_REASON = f"its worker stopped {_CRASHES_ALONE} times with nothing else to do, while other documents were indexed"


def fail_culprits(batch: Batch) -> None:
    services, ledger, lease = batch.services, batch.services.ledger, batch.lease.id
    marks = ledger.work.repeat_offenders(lease, _CRASHES_ALONE)
    for mark in marks:
        if mark.target == HINT:
            hint = EventReader(services.lake, services.ledger.journal).event(mark.position)
            originate(services, [hint_followed(hint.digest, Disposition.DEAD_LETTER, _REASON)], lease)
    documents = {mark.document for mark in marks if mark.target != HINT}
    for document in documents:
        with ledger.write():
            if digest := _version_in_work(ledger, document):
                ledger.versions.reject(document, digest, _REASON)
                # Anew, since a forced mark would pardon it.
                ledger.work.drop(FOLD, [document])
                ledger.work.mark_each(FOLD, [document], lease)


def _version_in_work(ledger: Ledger, document: str) -> str | None:
    history, rejected = ledger.versions.histories([document])[document], ledger.versions.rejections([document])
    serving = resolve(history, lambda version, _: (document, version.digest) not in rejected).serving
    return serving.digest if serving else None
