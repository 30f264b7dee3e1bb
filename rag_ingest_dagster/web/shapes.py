"""The shapes of requests and answers, from which the OpenAPI document is made."""

from collections.abc import Mapping
from types import GenericAlias
from typing import Annotated, Any, Literal, get_type_hints

from fastapi import UploadFile
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.graph import Label, Relation
from rag_ingest_dagster.domain.health import State
from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.searching import matches
from rag_ingest_dagster.searching.requests import Name, Visibility

_or_none = BeforeValidator(lambda value: None if value == "" else value)

FormName = Annotated[Name | None, _or_none]


class Problem(BaseModel):
    detail: str
    field: str | None = Field(description="The field at fault, where there is one.")


def shape_of(record: type, name: str, described: Mapping[str, str], **in_json: Any) -> Any:
    """A model with every field of one of our records. `in_json` has the types that its JSON spells differently."""
    types = get_type_hints(record) | in_json
    fields: dict[str, Any] = {each: (kind, Field(description=described.get(each))) for each, kind in types.items()}
    return create_model(name, __module__=__name__, **fields)


Step: Any = shape_of(
    matches.Step, "Step", {"source_id": "The document that this hop leaves.", "through": "The name, link, topic or id."}
)
Feature: Any = shape_of(matches.Feature, "Feature", {"contribution": "What it adds to the score's log-odds."})
Match: Any = shape_of(
    matches.Match,
    "Match",
    {
        "snippet": "Empty for a confidential chunk.",
        "highlights": "Starts and ends of the query's words, in code points.",
        "path": "How the graph led to it, from a match on.",
        "sent_at": "The time of its first version.",
        "relevance": "From 0 to 1, and comparable between queries. Null without `rerank`.",
        "features": "With `explain`, what its score is made of.",
        "before": "With `context` or `group`, the neighbours before it, in order.",
    },
    created_at=str,
    sent_at=str | None,
    highlights=list[list[int]],
    tags=list[str],
    metadata=dict[str, Any],
    path=list[Step] | None,
    features=dict[str, Feature] | None,
    before=GenericAlias(list, "Match"),
    after=GenericAlias(list, "Match"),
)


class Matches(BaseModel):
    matches: list[Match]
    warnings: list[str]
    more: bool = Field(description="Whether another page follows.")


class Accepted(BaseModel):
    outcome: Literal["accepted", "duplicate", "ignored", "erased"]
    event_id: str | None


class Outcome(BaseModel):
    outcome: Literal["accepted", "duplicate", "ignored", "erased", "refused"]
    event_id: str | None
    status: int = Field(202, description="What `/ingest/one` would have answered.")
    detail: str | None = Field(None, description="Why it was refused.")
    field: str | None = None


class Outcomes(BaseModel):
    outcomes: list[Outcome] = Field(description="One for each event, in order.")


class ReplayRun(BaseModel):
    team_id: str
    run_id: str = Field(description="Of this request, from start to end.")
    run_url: str | None = Field(description="Of its run in Dagster, once that has begun.")
    status: Literal["queued", "running", "succeeded", "failed"]
    reason: str | None


class _Upload(BaseModel):
    """What decides who may read a file."""

    # A misspelt `visibility` must not quietly publish the file.
    model_config = ConfigDict(extra="forbid")

    team_id: FormName = Field(None, description="By default the token's team.")
    visibility: Annotated[Visibility | None, _or_none] = Field(None, description="By default it stays, or is public.")
    channel_id: FormName = None


class UploadForm(_Upload):
    file: UploadFile
    id: FormName = Field(None, description="By default the file's name. An id that exists gets a new version.")
    title: FormName = Field(None, description="By default the file's name.")
    collection: FormName = None
    project_id: FormName = None
    tags: list[str] = Field([], description="Repeat the field for each.")
    keep_labels: bool = Field(False, description="Keep the replaced file's title, tags and collection, unless given.")


class UploadCheck(_Upload):
    id: FormName = Field(None, description="By default one that no document has.")


class EarlierFile(BaseModel):
    deleted: bool
    visibility: str
    title: str | None = Field(default=None, description="Like tags and collection, withheld of a confidential file.")
    tags: list[str] = []
    collection: str | None = None


class UploadEffect(BaseModel):
    visibility: str = Field(description="The one that the upload would get.")
    earlier: EarlierFile | None = Field(description="The file that has, or had, this id.")


class UploadPlan(_Upload):
    ids: list[Name] = Field(max_length=200)


class PlannedFile(BaseModel):
    visibility: str | None = None
    earlier: EarlierFile | None = None
    namesakes: list[str] = Field(default=[], description="The ids of up to 10 files in folders that have this name.")
    refusal: str | None = Field(default=None, description="Why this one would be refused.")


class PlannedFiles(BaseModel):
    files: list[PlannedFile] = Field(description="One for each id, in order.")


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
    doc_type: str | None = Field(description="Null while no version serves.")
    visibility: str | None
    title: str | None
    updated_at: str
    partition: str
    run_id: str | None
    run_url: str | None = Field(description="The run in Dagster's UI, if its address is known.")
    excerpt: str | None = Field(default=None, description="The first words of one that has no title.")
    user_id: str | None = None
    author_name: str | None = None
    channel_id: str | None = None
    channel_name: str | None = None
    thread_id: str | None = None
    reply_to: str | None = None
    url: str | None = None
    sent_at: str | None = None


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
    original: str | None = Field(default=None, description="The name of the file that `/originals` would give.")
    events: list[EventFate] = Field(description="One page of them, oldest first.")
    events_total: int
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
    relation: Relation | Literal["RELATED", "LINKED_FROM"] = Field(
        description="RELATED shares a topic, project or attachment."
    )
    kind: Kind | None = Field(default=None, description="Given where the neighbour is a document.")
    title: str | None = None


class EntityName(BaseModel):
    name: str = Field(description="As most of its documents spell it.")
    documents: int
    more: bool = Field(description="Whether counting stopped there.")


class EntityDocument(BaseModel):
    source_id: str
    kind: Kind
    title: str | None
    excerpt: str | None = Field(description="The first words of one that has no title.")
    user_id: str | None
    author_name: str | None
    channel_id: str | None
    channel_name: str | None
    visibility: str
    sent_at: str


class EntityDetails(EntityName):
    about: list[EntityDocument]
    referring: list[EntityDocument]
    written: list[EntityDocument] = Field(description="If it is the name of one user, what they wrote.")
    related: list[EntityName] = Field(description="The names that occur with it, and in how many of its documents.")
    visibilities: list[str] = Field(description="Those that its documents have.")


class Identity(BaseModel):
    admin: bool
    teams: list[str]
    visibilities: list[str] | None = Field(description="Null for an admin, who has every one.")
    max_file_bytes: int
    read_only: bool
    user_id: str | None = Field(description="The user that the token is bound to.")
    users: dict[str, str] = Field(description="The caller's own user in each team.")
    name: str | None = Field(description="The person's, or the token's.")
    signed_in: bool = Field(description="Through the provider, and not with one of our tokens.")
    notice: str | None = Field(description="Why a person reads nothing, or nothing in some team.")


class Summary(BaseModel):
    statuses: dict[Status, int]
    visibilities: list[str]


class Choice(BaseModel):
    value: str
    documents: int
    name: str | None = Field(default=None, description="A channel's, if it has one.")


class Choices(BaseModel):
    doc_type: list[Choice]
    tags: list[Choice]
    collection: list[Choice]
    channel_id: list[Choice]


class Health(BaseModel):
    status: Literal["ok", "down"]
    down: list[str]
    parts: dict[str, Literal["ok", "down", "off"]]
    causes: dict[str, str] = Field(description="For each part that is down.")
    checks: dict[str, State] = Field(description="Every finding. Only a part that is down makes the answer a 503.")


class GenerationState(BaseModel):
    name: str
    state: str
    condition: str = Field(description="The state, or `failed`, `terminated` or `interrupted` if its reindex is.")
    model: str
    dimension: int
    chunk_tokens: int = Field(description="The size in force, which the model's limit may have lowered.")
    chunk_tokens_asked: int
    chunks: int
    behind: int
    note: str | None


class ActivityPoint(BaseModel):
    time: str
    finished: int = Field(description="Documents finished in the step.")
    backlog: int = Field(description="The most that waited at once in it.")


class FreshnessBucket(BaseModel):
    seconds: float | None = Field(description="From publish to searchable, at most. The last bucket has no bound.")
    documents: int = Field(description="Those that took longer than the bucket before allows.")


class Activity(BaseModel):
    step_minutes: int
    points: list[ActivityPoint]
    freshness: list[FreshnessBucket]
