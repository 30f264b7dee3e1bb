"""A place that holds one backup: a folder or an S3 prefix.

backup.json.gz      the manifest: each file's name, checksum and size
rag-blobs/AB/HASH   the files' bytes, so that none is ever overwritten
rag-later/          erasures and tokens that have changed since, which a restore applies too

The manifest is replaced last, and in one step. So a backup that is cut short leaves the previous one whole.
"""

import gzip
import hashlib
import io
import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, NamedTuple, cast

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.settings import MIB, Settings
from rag_ingest_dagster.stores.folder import FolderObjects
from rag_ingest_dagster.stores.lake import LAKE_FORMAT, is_draft
from rag_ingest_dagster.stores.locations import location_of, open_objects
from rag_ingest_dagster.stores.objects import MissingObjectError, ObjectStore

_MANIFEST = "backup.json.gz"
_BLOBS = "rag-blobs/"
_LATER = "rag-later/"


class Entry(NamedTuple):
    checksum: str
    size: int
    etag: str
    """Of its source. While that stays the same, the file is not read again."""

    @property
    def blob(self) -> str:
        return f"{_BLOBS}{self.checksum[:2]}/{self.checksum}"


@dataclass(frozen=True)
class Manifest:
    installation: str
    taken_at: int
    """It holds all that was acknowledged before then."""
    files: dict[str, Entry] = field(default_factory=dict)
    format: int = LAKE_FORMAT

    def under(self, folder: str) -> dict[str, Entry]:
        return {name.removeprefix(folder): entry for name, entry in self.files.items() if name.startswith(folder)}


@contextmanager
def spooled(source: BinaryIO) -> Iterator[tuple[BinaryIO, str]]:
    """A copy that can be read again, and its checksum. A large one lies in a file with no name."""
    with SpooledTemporaryFile(32 * MIB) as file:
        copy = cast(BinaryIO, file)
        shutil.copyfileobj(source, copy, MIB)
        copy.seek(0)
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
        copy.seek(0)
        yield copy, checksum


class BackupPlace:
    def __init__(self, url: str, settings: Settings) -> None:
        self.location = location_of(url)
        self._folder = None if self.location.startswith("s3://") else Path(self.location)
        self._objects: ObjectStore = (
            FolderObjects(self._folder, private=True) if self._folder else open_objects(self.location, settings)
        )

    def create(self) -> None:
        if self._folder:
            try:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not any(self._folder.iterdir()):
                    self._folder.chmod(0o700)
            except OSError as error:
                raise SetupError(f"cannot create {self._folder}: {error.strerror}") from None

    def manifest(self) -> Manifest | None:
        if self._folder and not self._folder.is_dir():
            return None
        try:
            with self._objects.open(_MANIFEST) as file:
                stored = json.loads(gzip.decompress(file.read()))
        except MissingObjectError:
            return None
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error):
            raise SetupError(f"{_MANIFEST} in {self.location} is damaged; delete it to back up there anew") from None
        if stored["format"] > LAKE_FORMAT:
            raise SetupError(f"the backup in {self.location} is of a later release; upgrade rag-ingest")
        return Manifest(**stored | {"files": {name: Entry(*entry) for name, entry in stored["files"].items()}})

    def sizes(self) -> dict[str, int]:
        """Of the blobs that are there."""
        return {info.key: info.size for info in self._objects.list(_BLOBS)}

    def store(self, entry: Entry, source: BinaryIO) -> None:
        self._objects.put(entry.blob, source)

    @contextmanager
    def fetch(self, name: str, entry: Entry) -> Iterator[BinaryIO]:
        with self._objects.open(entry.blob) as source, spooled(source) as (copy, checksum):
            if checksum != entry.checksum:
                raise SetupError(f"{name} is damaged in the backup: its bytes are {entry.blob} in {self.location}")
            yield copy

    def commit(self, manifest: Manifest) -> int:
        """Makes it the backup of this place, and deletes what only the previous one held. Gives its own size."""
        data = gzip.compress(json.dumps(vars(manifest)).encode(), 3)
        self._objects.put(_MANIFEST, io.BytesIO(data))
        used = {entry.blob for entry in manifest.files.values()}
        for key in [*(self.sizes().keys() - used), *(info.key for info in self._objects.list(_LATER))]:
            self._objects.delete(key)
        return len(data)

    def add_later(self, path: str, source: BinaryIO) -> None:
        self._objects.put(_LATER + path, source)

    def later(self) -> Iterator[tuple[str, bytes]]:
        for info in self._objects.list(_LATER):
            if not is_draft(info.key):
                with self._objects.open(info.key) as file:
                    yield info.key.removeprefix(_LATER), file.read()
