"""Makes a team's files under one prefix equal to a folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from rag_ingest_dagster.capture.segments import Captured, originate
from rag_ingest_dagster.capture.uploads import (
    Copied,
    check_team_folder,
    clean_prefix,
    copy_files,
    delete_document,
)
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.media import DEFAULT_DISK, scanned_key
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.sources.ignoring import unignored_files
from rag_ingest_dagster.sources.own_events import object_gone
from rag_ingest_dagster.stores.ledger.prefixes import standing_files


@dataclass(frozen=True)
class SyncPlan:
    team_id: str
    prefix: str
    files: dict[str, Path]
    """By the name that each gets in the team's folder."""
    links: list[str]
    """Those that were passed over."""
    surplus: list[str]
    """The source ids of the documents that the folder has no file for."""
    documents: int

    @property
    def refusal(self) -> str | None:
        """A wrong folder or a failed checkout looks like this. Renaming the only file does not."""
        gone = len(self.surplus)
        if gone * 2 <= self.documents or (gone == 1 and self.files):
            return None
        return (
            f"the folder lacks {gone:,} of the {self.documents:,} documents under {self.prefix}, so nothing is "
            "changed; list them with --dry-run, and if that is meant, add --confirm-deletes"
        )


def plan_sync(services: Services, folder: Path, team_id: str, prefix: str | None) -> SyncPlan:
    check_team_folder(team_id)
    ours = [services.settings.home.resolve(), Path(services.buckets.default.location)]
    if Path(os.path.realpath(folder)).is_relative_to(ours[1]):
        raise SetupError(f"{folder} lies in the bucket, which `rag-ingest scan` keeps in step; sync another folder")
    files, links = unignored_files(folder, left_out=ours)
    # By the name that was given, so that a link such as `current` keeps its prefix when it is moved.
    prefix = clean_prefix(Path(os.path.normpath(folder.absolute())).name if prefix is None else prefix)
    named = {prefix + name: file for name, file in files.items()}
    pages = services.ledger.documents.pages(standing_files(team_id, scanned_key(f"{team_id}/{prefix}").source_id))
    standing = {record.key.source_id for page in pages for record in page}
    surplus = standing - {scanned_key(f"{team_id}/{name}").source_id for name in named}
    return SyncPlan(team_id, prefix, named, links, sorted(surplus), len(standing))


def carry_out(services: Services, plan: SyncPlan, visibility: str | None, lease: str | None) -> Copied:
    """Without a lease it changes nothing. Removals come first, since a file may take the name of a folder."""
    removed = _remove(services, plan, lease) if lease else Captured()
    copied = copy_files(services, plan.files, plan.team_id, visibility, lease)
    copied.captured.counts += removed.counts
    copied.captured.subjects |= removed.subjects
    return copied


def _remove(services: Services, plan: SyncPlan, lease: str) -> Captured:
    ledger, captured, gone = services.ledger, Captured(), []
    keys = {key.id: key for key in (DocumentKey(plan.team_id, "media", name) for name in plan.surplus)}
    with ledger.lock(LockName.SCAN):
        versions = sorted(ledger.versions.of_documents(keys), key=lambda version: version.order)
        objects = {version.key.id: version.media for version in versions if version.media}
        for key in keys.values():
            media = objects.get(key.id)
            if media and media.disk == DEFAULT_DISK and scanned_key(media.key) == key:
                # As the scan would tell of it. After a plain delete, a file that has a label could not come back.
                ledger.objects.expect(DEFAULT_DISK, media.key)
                services.buckets.default.delete(media.key)
                gone.append(object_gone(DEFAULT_DISK, media.key))
            else:
                captured.counts += delete_document(services, key, lease).counts
        originate(services, gone, lease, captured)
    captured.subjects.update(keys)
    return captured
