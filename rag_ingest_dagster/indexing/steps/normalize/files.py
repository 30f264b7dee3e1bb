"""What a version of a file holds. The answer is kept in the lake, because the bucket's bytes can be overwritten."""

import hashlib
import logging
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import BinaryIO

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.domain.media import MediaRef, SkipReason, passed_over
from rag_ingest_dagster.domain.text import Block, Extraction, Progress, storable
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.indexing.steps.normalize.admission import Admission
from rag_ingest_dagster.indexing.steps.normalize.recordings import Transcribe
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import MIB, Settings
from rag_ingest_dagster.stores.lake import Lake, extraction_path, heard_path, reading_path
from rag_ingest_dagster.stores.objects import MissingObjectError
from rag_ingest_dagster.text.extraction import formats

# Only the bytes can tell what these are: much that is named .doc is RTF or HTML, and .msg is also a name for text.
_VAGUE_TYPES = (formats.UNKNOWN, formats.DOC, formats.MSG)
_GONE = "it left its bucket before it could be read; upload it again"


@dataclass(frozen=True)
class Reading:
    checksum: str | None = None
    """Of the bytes that were read."""
    content: str | None = None
    """Names the extraction."""
    skipped: str | None = None
    """A `SkipReason`, and after a colon whatever more is known."""
    failure: str | None = None
    dated: int | None = None
    """The time of the version before, where a scan found the very same text in a file that was written again."""
    spoken: bool = False
    """Its text is a transcript."""


def scratch_folder(settings: Settings) -> Path:
    """In the home, where an erasure finds the copies that a killed run left behind."""
    folder = settings.home / "scratch"
    folder.mkdir(exist_ok=True)
    return folder


def load_extraction(lake: Lake, content: str) -> Extraction | None:
    if (stored := lake.get(extraction_path(content))) is None:
        return None
    blocks = tuple(Block(*block) for block in stored["blocks"])
    return Extraction(blocks, stored["title"], stored["pages"], tuple(stored.get("links", ())))


class FileReader:
    """Of one version of a file."""

    def __init__(
        self, batch: Batch, counts: Counter[str], version: Version, progress: Progress, transcribe: Transcribe
    ) -> None:
        self._version, self._progress, self._transcribe = version, progress, transcribe
        self._services = services = batch.services
        self._lake = services.lake
        self._counts = counts
        self._bypass_cache = batch.bypass_caches
        self._max_bytes = services.parts.max_bytes or services.settings.max_file_bytes

    def read(
        self, previous: Document | None, on_found: Callable[[str, int], None], *, again: bool
    ) -> tuple[Reading, Extraction | None]:
        """`on_found` is told the type and the real size before any byte is read, and again once the bytes tell."""
        version = self._version
        path = reading_path(version.key.id, version.digest)
        stored = self._lake.get(path)
        kept = Reading(**stored) if stored else None
        text = load_extraction(self._lake, kept.content) if kept and kept.content else None
        if kept and not again and (text or not kept.content):
            return kept, text
        assert version.media
        reading, fresh = Reading(), None
        try:
            with tempfile.TemporaryDirectory(dir=scratch_folder(self._services.settings)) as folder:
                file = Path(folder) / "file"
                content_type, checksum = self._download(version.media, file, on_found)
                if kept and text and checksum != kept.checksum:
                    # These bytes belong to a later version, which will come with an event of its own.
                    return kept, text
                reader = self._services.extractor.version(content_type, self._services.settings)
                spoken = self._services.extractor.transcribes(content_type)
                reading = Reading(checksum, fingerprint(checksum, content_type, reader), spoken=spoken)
                if kept:
                    reading = replace(reading, dated=kept.dated)
                elif version.via == "scan" and previous and previous.content == reading.content:
                    reading = replace(reading, dated=previous.created_at)
                if not text:
                    # Written first, so that pruning never takes the extraction for one that nothing refers to.
                    self._lake.put(path, stored := asdict(reading))
                reading, fresh = self._extract(reading, file, content_type)
        except MissingObjectError:
            reason, _, detail = ((kept and kept.skipped) or "").partition(": ")
            if kept and reason and Admission(self._services).is_lifted(detail, version.media.key):
                # Still a skip: a failure would bring back the text of the version that it replaced.
                reading = replace(kept, skipped=f"{reason}: {_GONE}")
            elif kept and (text or not kept.content):
                return kept, text
            else:
                reading = Reading(failure="the object is not in its bucket; upload it, then retry")
        except SkipError as skip:
            reading = Reading(reading.checksum, skipped=": ".join([str(skip), *getattr(skip, "__notes__", [])]))
        except TerminalError as error:
            if kept and text:
                # This may be the only copy of the text, and it is no worse than it was.
                log("reading_kept", logging.WARNING, document=version.key.id, reason=str(error))
                return kept, text
            reading = Reading(reading.checksum, failure=str(error))
        if asdict(reading) != stored:
            self._lake.put(path, asdict(reading))
        return reading, fresh

    def _admit(self, content_type: str) -> None:
        if why := Admission(self._services).refusal(content_type):
            raise _skip(SkipReason.UNSUPPORTED_TYPE, why)

    def _gate(self, size: int | None) -> None:
        if (size or 0) > self._max_bytes:
            raise _skip(SkipReason.TOO_LARGE, f"over {self._max_bytes:,} bytes (RAG_MAX_FILE_BYTES)")

    def _download(self, ref: MediaRef, file: Path, on_found: Callable[[str, int], None]) -> tuple[str, str]:
        extractor = self._services.extractor
        labelled = extractor.content_type(ref.key, ref.content_type)
        if labelled not in _VAGUE_TYPES:
            self._admit(labelled)
        self._gate(ref.size)
        disk = self._services.buckets.disk(ref.disk)
        if not (info := disk.head(ref.key)):
            raise MissingObjectError(ref.key)
        self._gate(info.size)
        on_found(labelled, info.size)
        if not passed_over(ref.key):
            # So that the scan misses it if it goes, even before the scan has ever seen it.
            self._services.ledger.objects.expect(ref.disk, ref.key)
        if not info.size:
            raise SkipError(SkipReason.EMPTY_TEXT)
        with disk.open(ref.key) as source:
            checksum = self._copy(source, file)
        content_type = extractor.content_type(ref.key, ref.content_type or info.content_type, file)
        self._admit(content_type)
        on_found(content_type, info.size)
        return content_type, checksum

    def _copy(self, source: BinaryIO, file: Path) -> str:
        digest = hashlib.sha256()
        with file.open("wb") as copy:
            while piece := source.read(MIB):
                self._gate(copy.tell() + len(piece))
                digest.update(piece)
                copy.write(piece)
        return digest.hexdigest()

    def _extract(self, reading: Reading, file: Path, content_type: str) -> tuple[Reading, Extraction | None]:
        assert reading.content
        text = None if self._bypass_cache else load_extraction(self._lake, reading.content)
        if text is None:
            started = time.monotonic()
            self._counts["files_extracted"] += 1
            try:
                if reading.spoken:
                    text = _storable(self._transcribe(file, reading.content))
                else:
                    text = _storable(self._services.extraction.extract(file, content_type, self._progress))
            except SkipError as skip:
                if str(skip) != SkipReason.EMPTY_TEXT:
                    raise
                # Finding that a scan holds no text takes as long as reading one, so it is kept as well.
                text = Extraction(())
            blocks = [[block.text, block.kind, block.level, block.page] for block in text.blocks]
            self._lake.put(
                extraction_path(reading.content),
                {"blocks": blocks, "title": text.title, "pages": text.pages, "links": list(text.links)},
            )
            if reading.spoken:
                self._lake.delete(heard_path(reading.content))
            document, seconds = self._version.key.id, round(time.monotonic() - started, 3)
            log("text_extracted", document=document, content_type=content_type, pages=text.pages, seconds=seconds)
        return (reading if text.blocks else replace(reading, skipped=SkipReason.EMPTY_TEXT.value)), text


def _skip(reason: SkipReason, detail: str) -> SkipError:
    skip = SkipError(reason)
    skip.add_note(detail)
    return skip


def _storable(text: Extraction) -> Extraction:
    blocks = tuple(replace(block, text=storable(block.text)) for block in text.blocks if block.text.strip())
    return Extraction(blocks, text.title and storable(text.title), text.pages, tuple(map(storable, text.links)))
