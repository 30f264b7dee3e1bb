"""Keeps a Milvus index and a Neo4j graph true to chat messages, documents and uploaded files.

The public names are imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    # With `as`, type checkers take them for exports.
    from rag_ingest_dagster.bridge import MediaIngestion as MediaIngestion
    from rag_ingest_dagster.domain.chunks import IngestChunk as IngestChunk
    from rag_ingest_dagster.domain.errors import IngestError as IngestError
    from rag_ingest_dagster.domain.errors import ResolveRequiredError as ResolveRequiredError
    from rag_ingest_dagster.domain.errors import SetupError as SetupError
    from rag_ingest_dagster.domain.errors import SkipError as SkipError
    from rag_ingest_dagster.domain.errors import TerminalError as TerminalError
    from rag_ingest_dagster.domain.errors import TransientError as TransientError
    from rag_ingest_dagster.domain.media import Ingested as Ingested
    from rag_ingest_dagster.domain.media import MediaRef as MediaRef
    from rag_ingest_dagster.domain.media import Skipped as Skipped
    from rag_ingest_dagster.domain.text import Block as Block
    from rag_ingest_dagster.domain.text import Extraction as Extraction
    from rag_ingest_dagster.normalizers import normalize_doc_upsert as normalize_doc_upsert
    from rag_ingest_dagster.normalizers import normalize_message_created as normalize_message_created
    from rag_ingest_dagster.orchestration.build import build_definitions as build_definitions
    from rag_ingest_dagster.orchestration.resources import capture_partitions as capture_partitions
    from rag_ingest_dagster.querying import ask as ask
    from rag_ingest_dagster.querying import find_experts as find_experts
    from rag_ingest_dagster.querying import list_channels as list_channels
    from rag_ingest_dagster.querying import read_messages as read_messages
    from rag_ingest_dagster.querying import search as search
    from rag_ingest_dagster.searching.matches import Match as Match
    from rag_ingest_dagster.searching.matches import Matches as Matches
    from rag_ingest_dagster.settings import load_settings as load_settings
    from rag_ingest_dagster.text.extraction.registry import Extractor as Extractor
    from rag_ingest_dagster.text.extraction.registry import default_extractor as default_extractor


_HOMES = {
    "bridge": "MediaIngestion",
    "domain.chunks": "IngestChunk",
    "domain.errors": "IngestError ResolveRequiredError SetupError SkipError TerminalError TransientError",
    "domain.media": "Ingested MediaRef Skipped",
    "domain.text": "Block Extraction",
    "normalizers": "normalize_doc_upsert normalize_message_created",
    "orchestration.build": "build_definitions",
    "orchestration.resources": "capture_partitions",
    "querying": "ask find_experts list_channels read_messages search",
    "searching.matches": "Match Matches",
    "settings": "load_settings",
    "text.extraction.registry": "Extractor default_extractor",
}
__all__ = sorted(name for names in _HOMES.values() for name in names.split())


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
