"""What a search may be asked, and what of it an index can serve. Each error begins with its field's name."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime
from typing import Any

from rag_ingest_dagster.domain.clock import parse_time, to_datetime
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.ids import KINDS
from rag_ingest_dagster.domain.labels import MAX_METADATA_KEYS, listed
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.visibility import clean_visibility
from rag_ingest_dagster.settings import Settings

MODES = ("hybrid", "dense", "keyword")
MAX_OFFSET = 1000
MAX_CONTEXT = 20


class RequestError(SetupError):
    """The search cannot be made as it was asked."""

    @property
    def field(self) -> str:
        return str(self).split()[0]


@dataclass(frozen=True, kw_only=True)
class Options:
    top_k: int = 10
    offset: int = 0
    mode: str = "hybrid"
    context: int = 0
    rerank: bool = False
    min_relevance: float | None = None
    recency_days: float | None = None
    expand: bool = False
    group: bool = False
    explain: bool = False
    asked_at: datetime | None = None

    @property
    def reranks(self) -> bool:
        return self.rerank or self.min_relevance is not None

    @property
    def plain(self) -> bool:
        """One search of the index and nothing else, whose score is the index's own."""
        return self.mode != "hybrid" and not (self.reranks or self.expand or self.recency_days)


def check_request(query: str, top_k: int, mode: str, settings: Settings, **more: Any) -> Options:
    """`more` are the other fields of `Options`."""
    options = Options(top_k=top_k, mode=mode, **more)
    check_query(query, settings)
    if mode not in MODES:
        raise RequestError(f"mode must be one of {', '.join(MODES)}")
    if not _within(top_k, int, 1, settings.max_top_k):
        raise RequestError(f"top_k must be a whole number from 1 to {settings.max_top_k} (RAG_MAX_TOP_K)")
    for name, most in (("offset", MAX_OFFSET), ("context", MAX_CONTEXT)):
        if not _within(getattr(options, name), int, 0, most):
            raise RequestError(f"{name} must be a whole number from 0 to {most}")
    if options.min_relevance is not None and not _within(options.min_relevance, int | float, 0, 1):
        raise RequestError("min_relevance must be a number from 0 to 1")
    if options.recency_days is not None and not _within(options.recency_days, int | float, math.ulp(0), 1e300):
        raise RequestError("recency_days must be a number above 0")
    try:
        return options if options.asked_at is None else replace(options, asked_at=with_offset(options.asked_at))
    except ValueError as error:
        raise RequestError(f"asked_at {error}") from None


def check_query(query: str, settings: Settings, field: str = "query") -> None:
    if _size(field, query) > settings.max_query_bytes:
        raise RequestError(f"{field} is longer than {settings.max_query_bytes} bytes (RAG_MAX_QUERY_BYTES)")
    if not query.strip():
        raise RequestError(f"{field} is empty")


def with_offset(given: object) -> datetime:
    """Reads a time as `parse_time` does, but keeps its offset."""
    given = given.isoformat() if isinstance(given, date) and not isinstance(given, datetime) else given
    with suppress(ValueError):
        moment = given if isinstance(given, datetime) else to_datetime(parse_time(given))
        if isinstance(given, str) and ":" in given:
            moment = datetime.fromisoformat(given.strip().upper())
        if MINYEAR + 1 < moment.year < MAXYEAR - 1:
            return moment.replace(tzinfo=moment.tzinfo or UTC)
    raise ValueError("must be ISO 8601, or epoch seconds or milliseconds")


def _within(value: Any, kind: Any, least: float, most: float) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and least <= value <= most


def checked_filter(where: SearchFilter, settings: Settings) -> SearchFilter:
    """In the form that stores take: clean visibilities, and a single id as itself."""
    values = {**vars(where), "metadata": [each for given in where.metadata.values() for each in listed(given)]}
    for name in ("tags", "all_tags", "metadata"):
        if len(values[name]) > settings.max_tags:
            raise RequestError(f"{name} has more than {settings.max_tags} values (RAG_MAX_TAGS)")
    if len(where.metadata) > MAX_METADATA_KEYS:
        raise RequestError(f"metadata has more than {MAX_METADATA_KEYS} keys")
    if not all(isinstance(each, str | int | float) for each in values["metadata"]):
        raise RequestError("metadata must give each key a string, number or boolean, or a list of them")
    if not set(where.ids.get("kind", ())) <= set(KINDS):
        raise RequestError(f"kind must be one of {', '.join(KINDS)}")
    for name, value in values.items():
        for text in listed(value):
            if isinstance(text, str):
                _size(name, text)
    ids: dict[str, Any] = {name: each[0] if len(each) == 1 else tuple(each) for name, each in where.ids.items()}
    types = (*where.source_types, "media") if "file" in where.source_types else where.source_types
    return replace(where, visibilities=tuple(map(clean_visibility, where.visibilities)), source_types=types, **ids)


def _size(field: str, text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise RequestError(f"{field} is not valid Unicode") from None
