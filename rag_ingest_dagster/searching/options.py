"""What a search may be asked, and what of it an index can serve. Each error begins with its field's name."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rag_ingest_dagster.domain.clock import parse_time, to_datetime
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.labels import listed
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.domain.visibility import clean_visibility
from rag_ingest_dagster.settings import Settings

Mode = Literal["hybrid", "dense", "keyword"]
Shape = TypeVar("Shape", bound=BaseModel)
MAX_OFFSET = 1000
MAX_CONTEXT = 20


class RequestError(SetupError):
    """The search cannot be made as it was asked."""

    @property
    def field(self) -> str:
        return str(self).split()[0]


def validated(shape: type[Shape], given: Mapping[str, Any], *, strict: bool = False) -> Shape:
    try:
        return shape.model_validate(given, strict=strict)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "extra_forbidden":
            reason = "is no filter or option"
        elif problem["type"] == "value_error":
            reason = problem["msg"].removeprefix("Value error, ")
        else:
            reason = f"is wrong: {problem['msg']}"
        raise RequestError(f"{storable(str(problem['loc'][0]))} {reason}") from None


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


AskedAt = Annotated[datetime, BeforeValidator(with_offset)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    top_k: int = Field(10, ge=1, description="At most RAG_MAX_TOP_K.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many matches to pass over.")
    mode: Mode = Field("hybrid", description="By meaning and words, by meaning (dense), or by words (keyword).")
    context: int = Field(0, ge=0, le=MAX_CONTEXT, description="How many neighbours to give on each side of a match.")
    rerank: bool = Field(False, description="Have a cross-encoder order the best candidates, and give `relevance`.")
    min_relevance: float | None = Field(None, ge=0, le=1, description="Leave out what is less relevant. It reranks.")
    recency_days: float | None = Field(None, gt=0, description="Favour newer matches, with this half-life.")
    expand: bool = Field(False, description="Also follow names, links and replies from the best hits.")
    group: bool = Field(False, description="One match for each conversation, with the rest in `before` and `after`.")
    explain: bool = Field(False, description="Give each match the `features` that its score is made of.")
    asked_at: AskedAt | None = Field(
        None, description='With the asker\'s offset. "Yesterday" counts from it, or from now.'
    )

    @property
    def reranks(self) -> bool:
        return self.rerank or self.min_relevance is not None

    @property
    def plain(self) -> bool:
        """One search of the index and nothing else, whose score is the index's own."""
        return self.mode != "hybrid" and not (self.reranks or self.expand or self.recency_days)


def check_request(query: str, settings: Settings, options: Mapping[str, Any]) -> Options:
    """Strictly, so that a program's `rerank="no"` is not guessed at."""
    check_query(query, settings)
    checked = validated(Options, {name: value for name, value in options.items() if value is not None}, strict=True)
    if checked.top_k > settings.max_top_k:
        raise RequestError(f"top_k must be a whole number from 1 to {settings.max_top_k} (RAG_MAX_TOP_K)")
    return checked


def check_query(query: str, settings: Settings, field: str = "query") -> None:
    if _size(field, query) > settings.max_query_bytes:
        raise RequestError(f"{field} is longer than {settings.max_query_bytes} bytes (RAG_MAX_QUERY_BYTES)")
    if not query.strip():
        raise RequestError(f"{field} is empty")


def checked_filter(where: SearchFilter, settings: Settings) -> SearchFilter:
    """In the form that stores take: clean visibilities, and a single id as itself."""
    values = {**vars(where), "metadata": [each for given in where.metadata.values() for each in listed(given)]}
    for name in ("tags", "all_tags", "metadata"):
        if len(values[name]) > settings.max_tags:
            raise RequestError(f"{name} has more than {settings.max_tags} values (RAG_MAX_TAGS)")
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
