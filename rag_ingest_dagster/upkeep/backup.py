"""Copies all that cannot be made again, and the vectors, while everything runs; and carries erasures to the copies."""

import io
import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

from rag_ingest_dagster.capture.originals import UPLOADS
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.streams import capture_waiting
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.erasure import object_subject
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TerminalError
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.media import DEFAULT_DISK, object_id, passed_over
from rag_ingest_dagster.engine.ticks import switched_off
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.backups import BackupPlace, Entry, Manifest, spooled
from rag_ingest_dagster.stores.catalogue import FOLDER as CATALOGUE
from rag_ingest_dagster.stores.catalogue import DamagedFileError, Files
from rag_ingest_dagster.stores.lake import Lake, check, erasure_path, is_draft, is_listed, is_segment
from rag_ingest_dagster.stores.ledger import Ledger, tokens
from rag_ingest_dagster.stores.ledger.access_log import PYTHON
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.stores.locations import location_of
from rag_ingest_dagster.stores.objects import MissingObjectError, ObjectInfo, ObjectStore
from rag_ingest_dagster.upkeep.lake_check import described, known_files
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE, finish_erasure

LAKE, BUCKET, VECTORS = "lake/", "bucket/", "vectors/"
PLACES = Fact[dict[str, Any]]("backup:", {})
"""The facts that say, for each place, when its backup was taken and whether it holds what was erased since."""

_SHARD_VECTORS = 10_000


@dataclass(frozen=True)
class Backup:
    destination: str
    bytes: int
    """Written this time."""
    total_bytes: int
    files: int


def back_up(services: Services, url: str | None, actor: str = PYTHON) -> Backup:
    """By default to the place in the settings."""
    if not (url := url or services.settings.backup_url):
        raise SetupError("a backup needs a folder or an s3:// URL; name one, or set RAG_BACKUP_URL")
    ledger, place = services.ledger, BackupPlace(url, services.settings)
    buckets = {services.buckets.disk(name).location: "bucket" for name in services.buckets.names}
    for location, name in (buckets | {services.lake.location: "lake"}).items():
        if f"{place.location}/".startswith(f"{location}/"):
            raise SetupError(f"{place.location} lies inside the {name}; a backup needs a place of its own")
    with ledger.lock(LockName.BACKUP):
        began_at = now()
        place.create()
        previous = place.manifest() or Manifest(services.ledger.installation_id, 0)
        if previous.installation != services.ledger.installation_id:
            raise SetupError(f"{place.location} holds the backup of another installation; choose another place")
        if "nats" not in switched_off(ledger.facts):
            capture_waiting(services)
        copy = _Copy(services, place, previous)
        # Most of it with no lock, so that merges, erasures and scans wait only for what changed meanwhile.
        copy.lake(_files_now(ledger, services.lake), strict=False)
        copy.bucket()
        copy.vectors()
        with ledger.lock(LockName.ERASE):
            if ledger.facts.get(UNFINISHED_ERASURE):
                finish_erasure(services)
            with ledger.lock(LockName.SCAN):
                files = copy.consistent()
            files |= copy.vectors()
        written = copy.written + place.commit(Manifest(services.ledger.installation_id, began_at, files))
        ledger.facts.put(PLACES.of(place.location), {"taken_at": began_at})
        ledger.access_log.add(actor, "backup", destination=place.location)
        # For an erasure that began meanwhile.
        _send_changes(ledger, services.lake, place)
    log("backed_up", destination=place.location, bytes=written)
    return Backup(place.location, written, sum(entry.size for entry in files.values()), len(files))


def _files_now(ledger: Ledger, lake: Lake) -> Files:
    with ledger.lock(LockName.CAPTURE):
        files, lost = known_files(ledger, lake)
    if lost:
        raise _not_whole(lost)
    return files


def _not_whole(faults: dict[str, str]) -> SetupError:
    return SetupError(f"the lake is not whole, so the previous backup stays: {described(faults)}")


class _Copy:
    def __init__(self, stores: CaptureStores, place: BackupPlace, previous: Manifest) -> None:
        self.written = 0
        self._ledger, self._lake, self._buckets, self._place = stores.ledger, stores.lake, stores.buckets, place
        self._sizes = place.sizes()
        self._copied = {name: each for name, each in previous.files.items() if self._sizes.get(each.blob) == each.size}

    def _file(
        self, name: str, etag: str, read: Callable[[], BinaryIO], verify: Callable[[bytes], None] | None = None
    ) -> Entry:
        if (known := self._copied.get(name)) and known.etag == etag:
            return known
        with read() as source, spooled(source) as (copy, checksum):
            if verify:
                verify(copy.read())
            entry = Entry(checksum, copy.seek(0, io.SEEK_END), etag)
            if self._sizes.get(entry.blob) != entry.size:
                copy.seek(0)
                self._place.store(entry, copy)
                self._sizes[entry.blob] = entry.size
                self.written += entry.size
        self._copied[name] = entry
        return entry

    def consistent(self) -> dict[str, Entry]:
        """While no segment is replaced, and no scanned file comes or goes by our hand."""
        # An upload comes before its event, and goes after a later one: so they are copied on both sides of the list.
        uploads = {name: entry for name, entry in self.bucket().items() if name.startswith(f"{BUCKET}{UPLOADS}/")}
        listed = _files_now(self._ledger, self._lake)
        return uploads | self.bucket() | self.lake(listed, strict=True)

    def lake(self, listed: Files, *, strict: bool) -> dict[str, Entry]:
        """The listed segments, and every other file but the catalogue, which a restore makes anew."""
        objects, files, faults = self._lake.objects, {}, dict[str, str]()
        etags = {
            info.key: info.etag
            for info in objects.list()
            if not (is_segment(info.key) or is_draft(info.key) or info.key.startswith(f"{CATALOGUE}/"))
        }
        # A segment never changes, so one that the backup has is good even if the lake's is lost.
        for path, etag in (listed | etags).items():
            verify = partial(check, path, checksum=listed.get(path, "")) if is_listed(path) else None
            try:
                files[LAKE + path] = self._file(LAKE + path, etag, partial(objects.open, path), verify)
            except MissingObjectError:
                faults |= {path: "missing"} if path in listed else {}
            except DamagedFileError:
                faults[path] = "damaged"
        if strict and faults:
            raise _not_whole(faults)
        return files

    def bucket(self) -> dict[str, Entry]:
        """Our copies of what was sent, and the embedded bucket. Any other bucket is its owner's to back up."""
        bucket, files = self._buckets.default, {}
        infos = list(bucket.list(f"{UPLOADS}/"))
        if self._buckets.embedded:
            infos += _not_erased(self._ledger, (info for info in bucket.list() if not passed_over(info.key)))
        for info in infos:
            if not is_draft(info.key):
                with suppress(MissingObjectError):
                    files[BUCKET + info.key] = self._file(
                        BUCKET + info.key, info.etag, partial(_open, bucket, info.key)
                    )
        return files

    def vectors(self) -> dict[str, Entry]:
        """In shards by the time of their making, so that an old shard changes only when some of it is pruned."""
        cache = self._ledger.vector_cache
        keys = cache.keys()
        ends = sorted(int(name.removeprefix(VECTORS)) for name in self._copied if name.startswith(VECTORS))
        ends += [
            some[-1] for some in batched((key[0] for key in keys if not ends or key[0] > ends[-1]), _SHARD_VECTORS)
        ]
        shards = defaultdict(list)
        for stored_at, model, text_hash in keys:
            shards[f"{VECTORS}{ends[bisect_left(ends, stored_at)]}"].append((model, text_hash))
        return {
            name: self._file(name, sha256(repr(some)), partial(_packed, self._ledger, some))
            for name, some in shards.items()
        }


def _open(bucket: ObjectStore, key: str) -> BinaryIO:
    try:
        return bucket.open(key)
    except TerminalError as error:
        raise SetupError(f"cannot back up {key} of the bucket: {error}") from None


def _not_erased(ledger: Ledger, infos: Iterable[ObjectInfo]) -> Iterator[ObjectInfo]:
    """An erasure leaves a user's own file in the bucket, unless told otherwise. A backup must not bring it back."""
    for some in batched(infos):
        subjects = {object_subject(object_id(DEFAULT_DISK, info.key), info.etag): info for info in some}
        erased = ledger.erasures.markers(subjects)
        yield from (info for subject, info in subjects.items() if subject not in erased)


def _packed(ledger: Ledger, keys: list[tuple[str, str]]) -> BinaryIO:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [
        {"model": model, "text_hash": text_hash, "vector": vector.tobytes()}
        for model in sorted({model for model, _ in keys})
        for text_hash, vector in ledger.vector_cache.get(model, [name for of, name in keys if of == model]).items()
    ]
    file = io.BytesIO()
    schema = pa.schema({"model": pa.string(), "text_hash": pa.string(), "vector": pa.large_binary()})
    pq.write_table(pa.Table.from_pylist(rows, schema), file, write_statistics=False)
    file.seek(0)
    return file


def reach_backups(services: Services, actor: str = PYTHON) -> None:
    """Tells every backup of the erasures and revocations since, and renews the scheduled one if it holds erased text.

    A place that is away fails nothing: housekeeping tries again, and the finding `backup` tells of it meanwhile.
    """
    ledger, own = services.ledger, services.settings.backup_url
    for location in ledger.facts.under(PLACES):
        try:
            place = BackupPlace(location, services.settings)
            with ledger.lock(LockName.BACKUP):
                if _send_changes(ledger, services.lake, place) and own and location_of(own) == location:
                    back_up(services, own, actor)
        except IngestError as error:
            ledger.facts.put(PLACES.of(location), ledger.facts.get(PLACES.of(location)) | {"obstacle": str(error)})
            log("backup_not_reached", logging.WARNING, destination=location, reason=str(error))


def _send_changes(ledger: Ledger, lake: Lake, place: BackupPlace) -> bool:
    """Says whether the backup is from before an erasure."""
    facts, objects, manifest = ledger.facts, lake.objects, place.manifest()
    if not manifest or manifest.installation != ledger.installation_id:
        # Deleted, or on a disk that is not mounted just now.
        facts.put(PLACES.of(place.location), {"taken_at": None})
        return False
    held = {path: entry.etag for path, entry in manifest.under(LAKE).items()}
    infos = (info for folder in ("erasures", tokens.FOLDER) for info in objects.list(f"{folder}/"))
    changed = [info.key for info in infos if held.get(info.key) != info.etag and not is_draft(info.key)]
    erased = any(path.startswith("erasures/") and path > erasure_path(1) for path in changed)
    facts.put(PLACES.of(place.location), {"taken_at": manifest.taken_at, "holds_erased": erased})
    for path in changed:
        with objects.open(path) as source:
            place.add_later(path, io.BytesIO(source.read()))
    return erased
