"""The shapes of requests and answers, from which the OpenAPI document is made."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import UploadFile
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from rag_ingest_dagster.domain.clock import parse_time, to_datetime
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.graph import Label, Relation
from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.domain.visibility import clean_visibility
from rag_ingest_dagster.web.worker import ReplayStatus

# The most that RAG_MAX_ID_BYTES and RAG_MAX_TAGS may be set to.
_MOST = 1024


def _valid_name(value: str) -> str:
    if storable(value) != value:
        raise ValueError("holds a NUL or half of a surrogate pair")
    if not value.strip():
        raise ValueError("is empty")
    return value


def _moment(value: Any) -> datetime:
    try:
        return to_datetime(parse_time(value))
    except ValueError:
        raise ValueError("must be ISO 8601, or epoch seconds or milliseconds") from None


_as_text = BeforeValidator(lambda value: str(value) if type(value) is int else value)
_as_list = BeforeValidator(lambda value: value if isinstance(value, list) else [] if value is None else [value])
_or_none = BeforeValidator(lambda value: None if value == "" else value)

Name = Annotated[str, Field(min_length=1, max_length=_MOST), _as_text, AfterValidator(_valid_name)]
Names = Annotated[list[Name], Field(max_length=_MOST), _as_list]
FormName = Annotated[Name | None, _or_none]
Visibility = Annotated[Name, AfterValidator(clean_visibility)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
Mode = Literal["hybrid", "dense", "keyword"]


class Problem(BaseModel):
    detail: str
    field: str | None = Field(description="The field at fault, where there is one.")


class Filters(BaseModel):
    """All that are given must hold. A list is met by any of its values, and one value may stand for a list."""

    # A misspelt filter must not quietly match everything.
    model_config = ConfigDict(extra="forbid")

    project_id: Name | None = None
    channel_id: Name | None = None
    doc_type: Names = Field([], description="Source types, such as message, media or wiki.")
    tags: Names = []
    visibility: Annotated[list[Visibility], Field(max_length=_MOST), _as_list] = Field(
        [], description="All that may match. By default public."
    )
    collection: Name | None = None
    owner_type: Name | None = None
    owner_id: Name | None = None
    since: Moment | None = None
    until: Moment | None = None


class SearchRequest(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"team_id": "orchard", "query": "cold storage"}]})

    team_id: Name | None = Field(None, description="By default the token's team.")
    query: str
    top_k: int = Field(10, ge=1, description="At most RAG_MAX_TOP_K.")
    mode: Mode = "hybrid"
    expand: bool = Field(False, description="Add documents that are related in the graph.")
    filters: Filters | None = None


class Match(BaseModel):
    score: float
    source_id: str
    source_type: str
    source_ref: str
    title: str | None
    snippet: str = Field(description="Empty for a confidential chunk.")
    highlights: list[list[int]] = Field(description="Starts and ends of the query's words, in code points.")
    section: str | None
    page: int | None
    url: str | None
    kind: Kind
    visibility: str
    created_at: str
    artifact: str | None
    via: Literal["search", "graph"]


class Matches(BaseModel):
    matches: list[Match]


class Accepted(BaseModel):
    outcome: Literal["accepted", "duplicate", "ignored", "erased"]
    event_id: str | None


class ReplayRun(BaseModel):
    team_id: str
    run_id: str
    run_url: str | None
    status: ReplayStatus
    reason: str | None


class UploadForm(BaseModel):
    # A misspelt `visibility` must not quietly publish the file.
    model_config = ConfigDict(extra="forbid")

    file: UploadFile
    team_id: FormName = Field(None, description="By default the token's team.")
    id: FormName = Field(None, description="By default the file's name. An id that exists gets a new version.")
    visibility: Annotated[Visibility | None, _or_none] = Field(None, description="By default it stays, or is public.")
    title: FormName = Field(None, description="By default the file's name.")
    collection: FormName = None
    project_id: FormName = None
    channel_id: FormName = None
    tags: list[str] = Field([], description="Repeat the field for each.")


class DocumentState(BaseModel):
    source_id: str
    status: Status
    stage: str | None
    percent: int
    reason: str | None
    chunks: int
    note: str | None
    team_id: str
    kind: Kind
    visibility: str | None
    title: str | None
    updated_at: str
    partition: str
    run_id: str | None
    run_url: str | None = Field(description="The run in Dagster's UI, if its address is known.")


class EventFate(BaseModel):
    id: str
    event_id: str | None
    event_type: str | None
    occurred_at: str
    outcome: str
    reason: str | None
    partition: str


class Explanation(DocumentState):
    searchable: bool
    verdict: str
    serving: dict[str, str] | None
    events: list[EventFate]
    stores: dict[str, dict[str, Any]] = Field(description="What Milvus and the graph really hold.")


class Chunk(BaseModel):
    chunk_id: str
    chunk_index: int
    text: str
    section: str | None
    page: int | None
    artifact: str | None


class Chunks(BaseModel):
    total: int
    chunks: list[Chunk]


class Neighbour(BaseModel):
    label: Label
    id: str
    relation: Relation | Literal["RELATED"] = Field(description="RELATED shares a topic, project or attachment.")
    kind: Kind | None = Field(default=None, description="Given where the neighbour is a document.")
    title: str | None = None


class Identity(BaseModel):
    admin: bool
    teams: list[str]
    visibilities: list[str] | None = Field(description="Null for an admin, who has every one.")
    max_file_bytes: int


class Summary(BaseModel):
    statuses: dict[Status, int]
    visibilities: list[str]


class Health(BaseModel):
    status: Literal["ok", "down"]
    down: list[str]
    parts: dict[str, Literal["ok", "down"]]


class DeadLetter(BaseModel):
    id: str
    reason: str | None
    kind: Kind | Literal["event"]
    team_id: str | None
    event_id: str | None
    event_type: str | None
    captured_at: str


class GenerationState(BaseModel):
    name: str
    state: str
    model: str
    dimension: int
    chunk_tokens: int
    chunks: int
    behind: int
    note: str | None


class ActivityPoint(BaseModel):
    time: str
    finished: int = Field(description="Documents finished in the step.")
    backlog: int = Field(description="The most that waited at once in it.")


class Activity(BaseModel):
    step_minutes: int
    points: list[ActivityPoint]
