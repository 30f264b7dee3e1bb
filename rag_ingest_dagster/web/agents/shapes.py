"""The tools' arguments and results. A model reads these descriptions."""

from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.searching.options import MAX_CONTEXT, MAX_OFFSET
from rag_ingest_dagster.searching.requests import AskedAt, Filters, Mode, Name, Visibilities

DEFAULT_CHARACTERS = 12_000
Place = Annotated[int, Field(ge=0, lt=2**31)]


class Arguments(BaseModel):
    # A model that has guessed a name must hear of it, or it would trust a filter that was never applied.
    model_config = ConfigDict(extra="forbid")

    team_id: Name | None = Field(None, description="The team to read.")
    max_characters: int = Field(DEFAULT_CHARACTERS, ge=2000, le=100_000, description="The result is no longer.")


class SearchArguments(Arguments):
    query: str = Field(
        description="A question or keywords, in any language. Double quotes mark an exact phrase. `in:#channel`, "
        "`from:@name` and a time such as `yesterday` narrow it; alone, they list those messages."
    )
    top_k: int = Field(8, ge=1, description="How many matches at most.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="For the next page, the last result's `next_offset`.")
    mode: Mode = Field("hybrid", description="By meaning and words, by meaning (dense), or by words (keyword).")
    context: int | None = Field(
        None, ge=0, le=MAX_CONTEXT, description="So many neighbours on each side of every match, in place of `group`."
    )
    group: bool | None = Field(
        None, description="One match for each conversation, with the rest around it. The default, without `context`."
    )
    expand: bool = Field(True, description="Also follow names, links and replies from the best matches.")
    rerank: bool = Field(False, description="Order more carefully and give `relevance`. Slower.")
    min_relevance: float | None = Field(None, ge=0, le=1, description="Leave out what is less relevant. It reranks.")
    recency_days: float | None = Field(None, gt=0, description="Favour newer matches, with this half-life.")
    asked_at: AskedAt | None = Field(None, description="The asker's time and offset, from which `yesterday` counts.")
    explain: bool = Field(False, description="Give each match the `features` that its score is made of.")
    filters: Filters | None = None


class ReadArguments(Arguments):
    source_id: Name = Field(validation_alias=AliasChoices("source_id", "id"), description="As a match gives it.")
    kind: Kind | None = Field(None, description="As the match gives it. Needed where kinds share an id.")
    passage: Place = Field(0, description="The passage to start at: a match's, or the one in `next`.")
    character: Place = Field(0, description="Where to start within that passage, as `next` gives it.")
    context: int = Field(10, ge=0, le=MAX_CONTEXT, description="For a message, how many others on each side.")
    visibility: Visibilities = Field([], description="As in `filters`, if the search that found it had to name one.")


class Result(BaseModel):
    def as_text(self) -> str:
        """Without what is unknown or empty, which would only use up a model's context."""
        return self.model_dump_json(exclude_defaults=True)


class Neighbour(Result):
    source_id: str
    author: str | None = None
    sent_at: str | None = None
    text: str
    cut: bool = False


class Source(Result):
    citation: str = Field(description="Names the source for a person.")
    source_id: str
    kind: Kind
    url: str | None = None
    title: str | None = None
    author: str | None = None
    sent_at: str | None = None
    user_id: str | None = None
    channel_id: str | None = None
    thread_id: str | None = None
    reply_to: str | None = None
    tags: list[str] = []
    metadata: dict[str, Any] = {}
    before: list[Neighbour] = Field([], description="What comes before it, in order.")
    after: list[Neighbour] = []


class Found(Source):
    passage: int
    text: str
    cut: bool = Field(False, description="Something was left out to fit; `read_document` has all of it.")
    page: int | None = None
    relevance: float | None = None
    generated: bool = Field(False, description="A model wrote this about the document. Do not quote it as its words.")
    reached_by: str | None = Field(None, description="How `expand` led to it.")
    features: dict[str, dict[str, float]] | None = Field(None, description="Each one's value and contribution.")


class SearchResult(Result):
    matches: list[Found]
    warnings: list[str] = []
    next_offset: int | None = Field(None, description="Given if more matches follow.")


class Passage(Result):
    passage: int
    section: str | None = None
    page: int | None = None
    text: str


class Position(Result):
    passage: int
    character: int


class Reading(Source):
    passages: list[Passage]
    next: Position | None = Field(None, description="Given if the text goes on. Pass its fields to read further.")
