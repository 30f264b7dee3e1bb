"""What an upload would do to the document that has its id."""

import shutil
import tempfile
import time
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from rag_ingest_dagster.capture.uploads import upload_key
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.fold import Resolution, as_stated, timeline
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.indexing.steps.normalize.admission import Admission
from rag_ingest_dagster.indexing.steps.normalize.files import scratch_folder
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.finding import files_in_folders
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.shapes import EarlierFile, PlannedFile, UploadEffect, UploadPlan

_MOST_NAMESAKES = 10
_TRIAL_SECONDS = 10
_NO_TEXT: dict[str, str] = {
    SkipReason.UNSUPPORTED_TYPE: "its type cannot be read",
    SkipReason.TOO_LARGE: "it is too large to be read",
}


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


def plan_uploads(access: Access, asked: UploadPlan) -> list[PlannedFile]:
    ledger, team_id = access.services.ledger, access.team(asked.team_id)
    unused, *keys = (DocumentKey(team_id, "media", name) for name in (uuid.uuid4().hex, *asked.ids))
    usual = effect_of_upload(access, unused, asked.visibility, asked.channel_id)
    histories = ledger.versions.histories([each.id for each in (unused, *keys)])
    namesakes = _namesakes(access, team_id, asked.ids)

    def planned(key: DocumentKey) -> PlannedFile:
        is_new = histories[key.id] == histories[unused.id]
        try:
            effect = usual if is_new else effect_of_upload(access, key, asked.visibility, asked.channel_id)
        except Refusal as refused:
            return PlannedFile(refusal=refused.detail)
        return PlannedFile(**vars(effect), namesakes=namesakes.get(_composed(key.source_id), [])[:_MOST_NAMESAKES])

    return list(map(planned, keys))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _namesakes(access: Access, team_id: str, names: Iterable[str]) -> dict[str, list[str]]:
    """By name, the ids of the files in folders that the caller may know of."""
    wanted, found = set(map(_composed, names)), defaultdict(list)
    paths = access.services.ledger.database.values(files_in_folders(team_id))
    ids = [DocumentKey(team_id, "media", each).id for each in paths if _composed(each.rpartition("/")[2]) in wanted]
    for path in sorted(each.key.source_id for each in access.visible(ids).values() if each.state):
        found[_composed(path.rpartition("/")[2])].append(path)
    return found


def refuse_to_blank(services: Services, key: DocumentKey, file: BinaryIO, name: str, declared: str | None) -> None:
    """Reads a new version before it is stored, since one that is skipped takes its document out of search."""
    if not _has_text(services.ledger, key):
        return
    with tempfile.NamedTemporaryFile(dir=scratch_folder(services.settings)) as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        file.seek(0)
        try:
            # A damaged version only fails, and the earlier one goes on answering.
            with suppress(TimeoutError, TerminalError):
                _try_reading(services, Path(copy.name), upload_key(key, "file", name), declared)
        except SkipError as skip:
            why = _NO_TEXT.get(str(skip), "no text was found in it")
            raise Refusal(422, f"file: {why}, so the earlier version was kept", "file") from None


def _has_text(ledger: Ledger, key: DocumentKey) -> bool:
    """Or may have, once the version that waits has been read."""
    if as_stated(ledger.versions.histories([key.id])[key.id]).deleted:
        return False
    record = ledger.documents.get([key.id])[key.id]
    return bool(record.state and record.state.content) or record.outcome not in (Status.SKIPPED, Status.FAILED)


def _try_reading(services: Services, path: Path, name: str, declared: str | None) -> None:
    """Raises what the worker would. A reading that takes long, as of a scan, ends in `TimeoutError`."""
    deadline = time.monotonic() + _TRIAL_SECONDS

    def in_time(_: float) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    if not path.stat().st_size:
        raise SkipError(SkipReason.EMPTY_TEXT)
    content_type = services.extractor.content_type(name, declared, path)
    if Admission(services).refusal(content_type):
        raise SkipError(SkipReason.UNSUPPORTED_TYPE)
    if not any(block.text.strip() for block in services.extraction.extract(path, content_type, in_time).blocks):
        raise SkipError(SkipReason.EMPTY_TEXT)
