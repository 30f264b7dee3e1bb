"""Plain text, with whatever structure of Markdown's it has."""

from rag_ingest_dagster.domain.text import Extraction
from rag_ingest_dagster.text.markdown import parse_markdown


def read_text(text: str) -> Extraction:
    return parse_markdown(text)
