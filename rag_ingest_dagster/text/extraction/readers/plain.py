"""Plain text, with whatever structure of Markdown's it has."""

from pathlib import Path

from rag_ingest_dagster.domain.text import Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.decoding import decode
from rag_ingest_dagster.text.markdown import parse_markdown


def read(path: Path, job: Job) -> Extraction:
    return parse_markdown(decode(path.read_bytes()))
