"""Keeps a Milvus index and a Neo4j graph true to chat messages, documents and uploaded files.

The public names are imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rag_ingest_dagster.bridge import MediaIngestion
    from rag_ingest_dagster.domain.chunks import IngestChunk
    from rag_ingest_dagster.domain.errors import (
        IngestError,
        ResolveRequiredError,
        SetupError,
        SkipError,
        TerminalError,
        TransientError,
    )
    from rag_ingest_dagster.domain.media import Ingested, MediaRef, Skipped
    from rag_ingest_dagster.domain.text import Block, Extraction
    from rag_ingest_dagster.normalizers import normalize_doc_upsert, normalize_message_created
    from rag_ingest_dagster.orchestration.build import build_definitions
    from rag_ingest_dagster.orchestration.resources import capture_partitions
    from rag_ingest_dagster.querying import search
    from rag_ingest_dagster.searching.matches import Match, Matches
    from rag_ingest_dagster.settings import load_settings
    from rag_ingest_dagster.text.extraction.registry import Extractor, default_extractor

__all__ = [
    "Block",
    "Extraction",
    "Extractor",
    "IngestChunk",
    "IngestError",
    "Ingested",
    "Match",
    "Matches",
    "MediaIngestion",
    "MediaRef",
    "ResolveRequiredError",
    "SetupError",
    "SkipError",
    "Skipped",
    "TerminalError",
    "TransientError",
    "build_definitions",
    "capture_partitions",
    "default_extractor",
    "load_settings",
    "normalize_doc_upsert",
    "normalize_message_created",
    "search",
]

_HOMES = {
    "bridge": ["MediaIngestion"],
    "domain.chunks": ["IngestChunk"],
    "domain.errors": [
        "IngestError",
        "ResolveRequiredError",
        "SetupError",
        "SkipError",
        "TerminalError",
        "TransientError",
    ],
    "domain.media": ["Ingested", "MediaRef", "Skipped"],
    "domain.text": ["Block", "Extraction"],
    "normalizers": ["normalize_doc_upsert", "normalize_message_created"],
    "orchestration.build": ["build_definitions"],
    "orchestration.resources": ["capture_partitions"],
    "querying": ["search"],
    "searching.matches": ["Match", "Matches"],
    "settings": ["load_settings"],
    "text.extraction.registry": ["Extractor", "default_extractor"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
