"""The lake: every event as it arrived, and all else that cannot be worked out again from those.

installation.json                       the installation's id and the lake's format
catalogue/                              the list of all files below but readings, extractions and profiles
generation.json                         the live model and chunk size
retention.json                          how long each team and channel keeps its documents
mappings/EDITION.json                   the mappings after each change, immutable
segments/PARTITION/RECEIPT-RANDOM.parquet   events, immutable
readings/DOCUMENT/DIGEST.json.gz        what a version of a file turned out to hold
extractions/CONTENT.json.gz             text, by the file's bytes and the extractor's version
extractions/CONTENT/heard.json.gz       a transcript as far as it has come
profiles/CONTENT/RECIPE.json.gz         generated profiles
dismissals/TIME.json.gz                 which dead letters were dismissed, or brought back
erasures/TIME.json.gz                   hashes of what was erased
tokens/ID.json                          a token's hash and rights, and when it was revoked
connections/ID.json                     a connection, the names of its variables, and its channels
access/TIME.json.gz                     the access log
losses/TIME.json                        what a rebuild closed, for want of a lost file
"""

import gzip
import hashlib
import io
import json
import uuid
import zlib
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError, TerminalError, TransientError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.records import made
from rag_ingest_dagster.stores import catalogue
from rag_ingest_dagster.stores.catalogue import Catalogue, DamagedFileError
from rag_ingest_dagster.stores.objects import MissingObjectError, ObjectStore

LAKE_FORMAT = 3
IDENTITY = "installation.json"
_COMPRESSED = ".json.gz"
OF_FILES = ("readings", "extractions", "profiles")
"""What was read from files. It decides no access, and workers write it side by side, so it is not listed."""
# Of the other names beside the folders, some are `doctor`'s probes.
_LISTED_FILES = ("retention.json",)


@dataclass(frozen=True)
class Segment:
    path: str
    checksum: str
    events: int
    size: int

    @property
    def partition(self) -> str:
        return partition_of(self.path)


def partition_of(segment_path: str) -> str:
    return segment_path.split("/")[1]


def is_listed(path: str) -> bool:
    folder, slash, _ = path.partition("/")
    return folder not in (*OF_FILES, catalogue.FOLDER) if slash else path in _LISTED_FILES


class Lake:
    """`put` and `delete` keep the catalogue. A segment is listed by `changing_segments`, once the ledger has it."""

    def __init__(self, objects: ObjectStore) -> None:
        self.objects = objects
        self.catalogue = Catalogue(self)
        self.location = objects.location

    def installation_id(self) -> str | None:
        if (record := self.get(IDENTITY)) is None:
            return None
        if record["format"] > LAKE_FORMAT:
            raise SetupError(
                f"the lake has format {record['format']}, and this release reads {LAKE_FORMAT}; upgrade rag-ingest"
            )
        return str(record["id"])

    def install(self) -> str:
        installation_id = uuid.uuid4().hex[:16]
        self.catalogue.reset({})
        self.put(IDENTITY, {"id": installation_id, "format": LAKE_FORMAT})
        return installation_id

    def raise_format(self) -> None:
        """Begins an upgrade. From now on an older release refuses the lake."""
        if (record := self.get(IDENTITY)) and record["format"] < LAKE_FORMAT:
            self.put(IDENTITY, record | {"format": LAKE_FORMAT, "upgraded_at": now(), "upgrading": True})

    @property
    def upgraded_at(self) -> int | None:
        """None for a lake that began in today's format."""
        return self.get(IDENTITY).get("upgraded_at")

    @property
    def upgrading(self) -> bool:
        return bool(self.get(IDENTITY).get("upgrading"))

    def end_upgrade(self) -> None:
        self.put(IDENTITY, self.get(IDENTITY) | {"upgrading": False})

    def _read(self, path: str) -> bytes:
        try:
            with self.objects.open(path) as file:
                return file.read()
        except TerminalError as error:
            # No document is to blame for the state of the lake.
            raise SetupError(f"cannot read {path} in the lake: {error}") from error

    def get(self, path: str) -> Any:
        try:
            data = self._read(path)
        except MissingObjectError:
            return None
        return decoded(path, data)

    def get_sound(self, path: str) -> Any:
        """None for a damaged file too, where going without it widens nothing. The audit tells of it."""
        try:
            return self.get(path)
        except DamagedFileError:
            return None

    def put(self, path: str, value: Any) -> None:
        data = json.dumps(value, ensure_ascii=False).encode()
        self.objects.put(path, io.BytesIO(gzip.compress(data, 3, mtime=0) if path.endswith(_COMPRESSED) else data))
        if is_listed(path):
            self.catalogue.record({path: ""})

    def has(self, path: str) -> bool:
        return self.objects.head(path) is not None

    def paths(self, folder: str, after: str = "") -> Iterator[str]:
        """With no folder, all. Drafts that a killed writer left behind are given too."""
        return (info.key for info in self.objects.list(folder and f"{folder}/", after))

    def records(self, folder: str) -> Iterator[Any]:
        """The sound files of a folder, in the order of their names."""
        return filter(None, (self.get_sound(path) for path in self.paths(folder) if not is_draft(path)))

    def holds_events(self) -> bool:
        """Or the rules by which they are read."""
        return any(any(self.paths(folder)) for folder in ("segments", "erasures", "mappings"))

    def listable(self) -> list[str]:
        """The files that are there, and belong in the catalogue."""
        found: list[str] = []
        after = ""
        # The texts of files may be most of the lake, so the listing leaps over them.
        for folder in sorted(OF_FILES):
            found += takewhile(f"{folder}/".__gt__, self.paths("", after))
            after = f"{folder}0"
        found += self.paths("", after)
        return [path for path in found if is_listed(path) and not is_draft(path)]

    def delete(self, path: str) -> None:
        if is_listed(path) and not is_draft(path):
            self.catalogue.record({path: None})
        self.objects.delete(path)

    def write_segment(self, partition: str, events: Sequence[RawEvent]) -> Segment:
        import pyarrow as pa
        import pyarrow.parquet as pq

        schema = pa.schema(
            {
                "body": pa.large_binary(),
                "origin": pa.string(),
                "position": pa.int64(),
                "arrived_at": pa.int64(),
                "subject": pa.string(),
                "receipt": pa.int64(),
                "admitted": pa.bool_(),
                "refusals": pa.string(),
                "place": pa.string(),
                "digest": pa.string(),
            }
        )
        buffer = io.BytesIO()
        table = pa.Table.from_pylist([vars(event) for event in events], schema)
        pq.write_table(table, buffer, compression="zstd", write_statistics=False, use_dictionary=["origin", "subject"])
        data = buffer.getvalue()
        path = f"segments/{partition}/{events[0].receipt}-{uuid.uuid4().hex[:8]}.parquet"
        self.objects.put(path, io.BytesIO(data))
        return Segment(path, hashlib.sha256(data).hexdigest(), len(events), sum(len(event.body) for event in events))

    def _segment_bytes(self, path: str, checksum: str | None) -> bytes:
        try:
            data = self._read(path)
        except MissingObjectError:
            # Compaction or an erasure may just have replaced it, and then the next try finds the new one.
            raise TransientError(f"{path} is not in the lake; if that lasts, restore it from a backup") from None
        if checksum and hashlib.sha256(data).hexdigest() != checksum:
            raise DamagedFileError(path)
        return data

    def fault(self, path: str, checksum: str = "") -> str | None:
        """Reads a file, and says if it is `missing` or `damaged`."""
        try:
            check(path, self._read(path), checksum)
        except MissingObjectError:
            return "missing"
        except DamagedFileError:
            return "damaged"
        return None

    def verify(self, segment: Segment) -> None:
        self._segment_bytes(segment.path, segment.checksum)

    def read_segment(self, path: str, checksum: str | None = None) -> tuple[Segment, list[RawEvent]]:
        data = self._segment_bytes(path, checksum)
        events = _events(path, data)
        size = sum(len(event.body) for event in events)
        return Segment(path, hashlib.sha256(data).hexdigest(), len(events), size), events

    def read_events(self, segment: Segment, receipts: Container[int]) -> list[RawEvent]:
        return _events(segment.path, self._segment_bytes(segment.path, segment.checksum), receipts)


def decoded(path: str, data: bytes) -> Any:
    try:
        return json.loads(gzip.decompress(data) if path.endswith(_COMPRESSED) else data)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error):
        raise DamagedFileError(path) from None


def check(path: str, data: bytes, checksum: str = "") -> None:
    """Raises `DamagedFileError` unless these are the whole of that file."""
    if checksum:
        if hashlib.sha256(data).hexdigest() != checksum:
            raise DamagedFileError(path)
    elif is_segment(path):
        _events(path, data, ())
    elif path.endswith((".json", _COMPRESSED)):
        decoded(path, data)


def is_segment(path: str) -> bool:
    return path.startswith("segments/")


def _events(path: str, data: bytes, receipts: Container[int] | None = None) -> list[RawEvent]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise DamagedFileError(path) from error
    if receipts is not None:
        # Decoding a segment is quick. Making Python objects of all of it, for a small batch, is not.
        table = table.filter([receipt in receipts for receipt in table["receipt"].to_pylist()])
    return [made(RawEvent, **row) for row in table.to_pylist()]


def reading_path(document_id: str, digest: str) -> str:
    return f"readings/{document_id}/{digest}{_COMPRESSED}"


def extraction_path(content: str) -> str:
    return f"extractions/{content}{_COMPRESSED}"


def heard_path(content: str) -> str:
    return f"extractions/{content}/heard{_COMPRESSED}"


def profile_path(content: str, recipe: str) -> str:
    return f"profiles/{content}/{recipe}{_COMPRESSED}"


def erasure_path(time: int | str) -> str:
    """Markers that call for no work get a name that begins with 0, and so sorts before every erasure."""
    return f"erasures/{time}{_COMPRESSED}"


def is_draft(path: str) -> bool:
    return path.rpartition("/")[2].startswith(".")


def content_of(extraction_or_profile_path: str) -> str:
    return extraction_or_profile_path.split("/")[1].removesuffix(_COMPRESSED)
