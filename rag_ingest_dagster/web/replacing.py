"""What an upload would do to the document that has its id."""

from typing import Any

from rag_ingest_dagster.domain.fold import Resolution, as_stated, timeline
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.shapes import EarlierFile, UploadEffect


def labels_to_keep(ledger: Ledger, key: DocumentKey) -> dict[str, Any]:
    """Those that a new version does not inherit by itself. Of the newest version, even if it waits or has failed."""
    history = ledger.versions.histories([key.id])[key.id]
    return _kept(ledger, key, as_stated(history))


def _kept(ledger: Ledger, key: DocumentKey, resolution: Resolution) -> dict[str, Any]:
    if resolution.deleted or not (newest := resolution.newest) or not (media := newest.media):
        return {}
    state = next((each.state for each in ledger.standing.records(ledger.documents.get([key.id]).values())), None)
    kept = {
        "title": newest.title or (state and state.title),
        "tags": list(newest.tags),
        "collection": media.collection,
        "owner_type": media.owner_type,
        "owner_id": media.owner_id,
    }
    return {name: value for name, value in kept.items() if value}


def effect_of_upload(access: Access, key: DocumentKey, visibility: str | None, channel_id: str | None) -> UploadEffect:
    """Refuses what the upload itself would refuse."""
    services = access.services
    stated = access.check_upload(key, visibility, channel_id)
    history = services.ledger.versions.histories([key.id])[key.id]
    earlier = None
    if timeline(history):
        before = as_stated(history)
        kept = {} if before.labels.visibility == CONFIDENTIAL else _kept(services.ledger, key, before)
        earlier = EarlierFile(deleted=before.deleted, visibility=before.labels.visibility, **kept)
    return UploadEffect(visibility=access.visibility_after_upload(key, stated, channel_id), earlier=earlier)
