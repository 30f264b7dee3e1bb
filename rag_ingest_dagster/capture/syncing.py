"""Makes a team's files under one prefix equal to a folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath

from rag_ingest_dagster.capture.segments import Captured, originate
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.uploads import Copied, check_team_folder, clean_prefix, copy_files
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.ids import DocumentKey, fingerprint
from rag_ingest_dagster.domain.media import DEFAULT_DISK, scanned_key
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.ignoring import unignored_files
from rag_ingest_dagster.sources.own_events import object_gone
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import standing_files
from rag_ingest_dagster.stores.ledger.facts import Fact


@dataclass(frozen=True)
class SyncPlan:
    team_id: str
    prefix: str
    folder: Path
    files: dict[str, Path]
    """By the name that each gets in the team's folder."""
    links: list[str]
    """Those that were passed over."""
    surplus: list[str]
    """The source ids of the documents that the folder has no file for."""
    documents: int
    labels: frozenset[str] = frozenset()
    """Those that new files must not outdo: of the files there so far, if all have a label other than the bucket's."""

    def visibility(self, given: str | None) -> str | None:
        """A sync that omits the flag must not publish the new files of a restricted folder."""
        if not given and len(self.labels) > 1:
            raise SetupError(f"the files under {self.prefix} have different labels; give --visibility for the new ones")
        return given or next(iter(self.labels), None)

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


def plan_sync(
    ledger: Ledger, buckets: Buckets, settings: Settings, folder: Path, team_id: str, prefix: str | None
) -> SyncPlan:
    check_team_folder(team_id)
    ours = [settings.home.resolve(), Path(buckets.default.location)]
    if Path(os.path.realpath(folder)).is_relative_to(ours[1]):
        raise SetupError(f"{folder} lies in the bucket, which `rag-ingest scan` keeps in step; sync another folder")
    files, links = unignored_files(folder, left_out=ours)
    # By the name that was given, so that a link such as `current` keeps its prefix when it is moved.
    prefix = clean_prefix(Path(os.path.normpath(folder.absolute())).name if prefix is None else prefix)
    named = {prefix + name: file for name, file in files.items()}
    pages = ledger.documents.pages(standing_files(team_id, scanned_key(f"{team_id}/{prefix}").source_id))
    plan = SyncPlan(team_id, prefix, folder.resolve(), named, links, [], 0)
    standing: dict[str, str | None] = {}
    for page in pages:
        stored = {record.key: record.visibility for record in page}
        standing |= {key.source_id: stored[key] for key in _its_own(ledger, plan, list(stored))}
    wanted, labels = (
        {scanned_key(f"{team_id}/{name}").source_id for name in named},
        frozenset(filter(None, standing.values())),
    )
    if wanted <= standing.keys() or labels & {PUBLIC, buckets.scan_visibility}:
        labels = frozenset()
    return replace(plan, surplus=sorted(standing.keys() - wanted), documents=len(standing), labels=labels)


def _source_fact(team_id: str, prefix: str) -> Fact[str | None]:
    """Names the folder that a prefix is synced from. Both are hashed, since an erasure does not reach the facts."""
    return Fact(f"synced:{fingerprint(team_id, prefix)}")


def _its_own(ledger: Ledger, plan: SyncPlan, keys: list[DocumentKey]) -> Iterator[DocumentKey]:
    """Without uploads, files that events name, and those of another folder that is synced to a longer prefix."""

    @cache
    def is_anothers(inner: PurePosixPath) -> bool:
        source = ledger.facts.get(_source_fact(plan.team_id, f"{plan.prefix}{inner}/"))
        return source not in (None, fingerprint(plan.folder / inner))

    versions = sorted(ledger.versions.of_documents(key.id for key in keys), key=lambda version: version.order)
    for key, media in {version.key: version.media for version in versions if version.media}.items():
        folders = PurePosixPath(key.source_id.removeprefix(plan.prefix)).parents[:-1]
        if media.disk == DEFAULT_DISK and scanned_key(media.key) == key and not any(map(is_anothers, folders)):
            yield key


def carry_out(stores: CaptureStores, plan: SyncPlan, visibility: str | None, lease: str | None) -> Copied:
    """Without a lease it changes nothing. Removals come first, since a file may take the name of a folder."""
    visibility = plan.visibility(visibility)
    if lease:
        stores.ledger.facts.set(_source_fact(plan.team_id, plan.prefix), fingerprint(plan.folder))
    removed = _remove(stores, plan, lease) if lease else Captured()
    copied = copy_files(stores, plan.files, plan.team_id, visibility, lease, erased_too=False)
    copied.captured.counts += removed.counts
    copied.captured.subjects |= removed.subjects
    return copied


def _remove(stores: CaptureStores, plan: SyncPlan, lease: str) -> Captured:
    """As the scan would tell of it. After a plain delete, a file that has a label could not come back."""
    ledger, ids = stores.ledger, {DocumentKey(plan.team_id, "media", name).id for name in plan.surplus}
    with ledger.lock(LockName.SCAN):
        stored = (each for each in ledger.versions.of_documents(ids) if each.media and each.media.disk == DEFAULT_DISK)
        keys = sorted({each.media.key for each in stored if each.media and scanned_key(each.media.key) == each.key})
        for key in keys:
            ledger.objects.expect(DEFAULT_DISK, key)
            stores.buckets.default.delete(key)
        captured = originate(stores, [object_gone(DEFAULT_DISK, key) for key in keys], lease)
    captured.subjects.update(ids)
    return captured
