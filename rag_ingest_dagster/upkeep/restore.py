"""Fills an empty installation's lake, bucket and vector cache from a backup. A rebuild does the rest."""

import io
from collections import defaultdict
from collections.abc import Callable
from typing import BinaryIO

import numpy as np

from rag_ingest_dagster.capture.originals import UPLOADS
from rag_ingest_dagster.capture.pairing import RESTORING
from rag_ingest_dagster.domain.clock import now, to_iso
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.domain.media import DEFAULT_DISK
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.backups import BackupPlace, Entry, Manifest, spooled
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.lake import IDENTITY, Lake, is_listed, is_segment
from rag_ingest_dagster.stores.ledger import INSTALLATION, REBUILDING, Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.objects import ObjectStore
from rag_ingest_dagster.upkeep.backup import BUCKET, LAKE, PLACES, VECTORS

_ETAGS = "restores"


def restore_files(
    ledger: Ledger, lake: Lake, buckets: Buckets, place: BackupPlace, actor: str, progress: Callable[[int, int], None]
) -> None:
    """If it is interrupted, nothing answers until it has been called again."""
    if not (manifest := place.manifest()):
        raise SetupError(f"there is no backup in {place.location}")
    sizes = place.sizes()
    if lost := [name for name, entry in manifest.files.items() if sizes.get(entry.blob) != entry.size]:
        raise SetupError(f"the backup in {place.location} lacks {len(lost):,} of its files, such as {lost[0]}")
    with ledger.lock(LockName.BACKUP), ledger.lock(LockName.SCAN), ledger.lock(LockName.CAPTURE):
        _take_over(ledger, lake, place, manifest)
        etags: dict[str, str] = {}
        for done, (name, entry) in enumerate(manifest.files.items()):
            progress(done, len(manifest.files))
            with place.fetch(name, entry) as file:
                if name.startswith(LAKE):
                    lake.objects.put(name.removeprefix(LAKE), file)
                elif name.startswith(BUCKET):
                    etags |= _put_back(buckets.default, name.removeprefix(BUCKET), entry, file)
                elif name.startswith(VECTORS):
                    _take_vectors(ledger, file)
        listed = {path: each.checksum * is_segment(path) for path, each in manifest.under(LAKE).items()}
        for path, data in place.later():
            lake.objects.put(path, io.BytesIO(data))
            listed[path] = ""
        # What was here before, such as a token, is listed too.
        lake.catalogue.reset({path: listed.get(path, "") for path in (*listed, *lake.listable()) if is_listed(path)})
        if etags:
            lake.put(f"{_ETAGS}/{now()}.json.gz", etags)
        ledger.tokens.read_lake()
        ledger.access_log.add(actor, "restored", source=place.location, taken_at=to_iso(manifest.taken_at))
        ledger.facts.put(PLACES.of(place.location), {"taken_at": manifest.taken_at})
        ledger.facts.set(RESTORING, None)


def _take_over(ledger: Ledger, lake: Lake, place: BackupPlace, manifest: Manifest) -> None:
    which: list[str | int] = [manifest.installation, manifest.taken_at]
    if ledger.facts.get(RESTORING) != which and (lake.holds_events() or ledger.generations.all()):
        raise SetupError(
            "this installation is not empty, and a restore would overwrite it; "
            "give it a new RAG_HOME, and a new RAG_LAKE_URL and RAG_LEDGER_URL if those are set"
        )
    with place.fetch(IDENTITY, manifest.files[LAKE + IDENTITY]) as identity, ledger.write():
        ledger.facts.put(INSTALLATION, manifest.installation)
        ledger.facts.put(RESTORING, which)
        ledger.facts.put(REBUILDING, True)
        lake.objects.put(IDENTITY, identity)
    ledger.installation_id = manifest.installation


def _put_back(bucket: ObjectStore, key: str, entry: Entry, file: BinaryIO) -> dict[str, str]:
    """Gives its new etag, by a hash of its name and its old one. Other bytes under that name are newer, and stay."""
    if not bucket.head(key):
        bucket.put(key, file)
    else:
        with bucket.open(key) as there, spooled(there) as (_, checksum):
            if checksum != entry.checksum:
                return {}
    info = None if key.startswith(f"{UPLOADS}/") else bucket.head(key)
    return {fingerprint(ascii(key), entry.etag): info.etag} if info else {}


def note_restored_etags(ledger: Ledger, lake: Lake) -> None:
    """Else the scan would take each restored file for a new version, and bring back those that were deleted."""
    for restored in lake.records(_ETAGS):
        known = ledger.objects.between(DEFAULT_DISK, "", None)
        etags = {key: restored.get(fingerprint(ascii(key), etag)) for key, (etag, _) in known.items()}
        ledger.objects.note(DEFAULT_DISK, {key: etag for key, etag in etags.items() if etag})


def _take_vectors(ledger: Ledger, file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    by_model: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for row in pq.ParquetFile(pa.BufferReader(file.read())).read(use_threads=False).to_pylist():
        by_model[row["model"]][row["text_hash"]] = np.frombuffer(row["vector"], dtype="<f4")
    for model, vectors in by_model.items():
        ledger.vector_cache.put(model, vectors)


def delete_strays(ledger: Ledger, store: ObjectStore, folder: str) -> None:
    """Of a folder that has one for each document, those of documents that are erased, or came after a backup."""
    for keys in batched([info.key for info in store.list(f"{folder}/")]):
        known = set(ledger.documents.ids_among({key.split("/")[1] for key in keys}))
        for key in keys:
            if key.split("/")[1] not in known:
                store.delete(key)
