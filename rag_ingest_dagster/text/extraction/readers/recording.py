"""A recording inside an archive or a mail. One that is a file of its own goes to the package `speech` instead."""

from pathlib import Path

from rag_ingest_dagster.domain.errors import SkipError
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.text import Extraction
from rag_ingest_dagster.text.extraction.job import Job


def read(path: Path, job: Job) -> Extraction:
    """Transcribing it here would hold up the small files, and could not go on after a kill."""
    raise SkipError(SkipReason.UNSUPPORTED_TYPE)
