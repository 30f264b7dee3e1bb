"""Our copies of the files that were sent. The one whose text answers stays until another's does."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from rag_ingest_dagster.domain.documents import Document, Status
from rag_ingest_dagster.domain.media import DEFAULT_DISK, MediaRef, scanned_key
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.stores.backups import spooled
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import Record
from rag_ingest_dagster.stores.objects import MissingObjectError, ObjectStore

# Hidden, so that no scan can see an upload before its labels are recorded.
UPLOADS = ".uploads"
_KEPT = "kept"


def is_upload(media: MediaRef) -> bool:
    """Such an object is our copy of what was sent, and not an original of the user's."""
    return media.disk == DEFAULT_DISK and media.key.startswith(f"{UPLOADS}/")


def is_ours(bucket: ObjectStore, naming: Sequence[Version]) -> bool:
    """Whether the object that these versions name is an upload, or still the copy that `ingest` or `sync` made."""
    media = naming[0].media
    assert media
    copies = {each.etag for each in naming if each.copy_of}
    return is_upload(media) or bool(copies and (info := bucket.head(media.key)) and info.etag in copies)


def kept_key(state: Document) -> str:
    """Where the bytes of that text are, if we have written others under their name."""
    return f"{UPLOADS}/{state.key.id}/{_KEPT}/{state.content}"


def _settled(ledger: Ledger, ids: Collection[str]) -> dict[str, Record]:
    return ledger.documents.get(set(ids) - ledger.work.marked(ids, FOLD))


def keep_before_overwriting(ledger: Ledger, bucket: ObjectStore, key: str) -> None:
    """The new bytes may turn out to be damaged."""
    for record in _settled(ledger, [scanned_key(key).id]).values():
        state, info = record.state, bucket.head(key)
        unchanged = info and ledger.objects.etags(DEFAULT_DISK, [key]).get(key) == info.etag
        if state and state.content and record.outcome != Status.FAILED and unchanged:
            with suppress(MissingObjectError), bucket.open(key) as source, spooled(source) as (copy, _):
                bucket.put(kept_key(state), copy)


def delete_kept(bucket: ObjectStore, document_id: str, but: str | None = None) -> None:
    for info in list(bucket.list(f"{UPLOADS}/{document_id}/{_KEPT}/")):
        if info.key != but:
            bucket.delete(info.key)


def delete_replaced(ledger: Ledger, bucket: ObjectStore, document_ids: Collection[str]) -> None:
    """Keeps of each document the file that answers, and the newest, which may be tried again."""
    with ledger.snapshot():
        records = _settled(ledger, document_ids)
        histories = ledger.versions.histories(list(records))
    for name, record in records.items():
        versions = sorted(histories[name].versions, key=lambda each: each.order)
        if len(versions) < 2:
            continue
        state = record.state
        needed = {media.key for media in (versions[-1].media, state and state.media) if media}
        sent = {each.media.key for each in versions if each.media and each.via == "event" and is_upload(each.media)}
        for key in sent - needed:
            if key.startswith(f"{UPLOADS}/{name}/"):
                bucket.delete(key)
        if any(each.media and not is_upload(each.media) for each in versions):
            delete_kept(bucket, name, but=kept_key(state) if state and record.outcome == Status.FAILED else None)
