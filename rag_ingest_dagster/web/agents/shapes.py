"""The tools' arguments and results. A model reads these descriptions."""

from typing import Annotated, Any, get_type_hints

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, create_model

from rag_ingest_dagster.answering.shapes import Question
from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.searching.experts import ExpertsRequest
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.searching.messages import MessagesRequest
from rag_ingest_dagster.searching.options import MAX_CONTEXT
from rag_ingest_dagster.searching.requests import Name, SearchRequest

COPIED = ("source_id", "kind", "url", "title", "user_id", "channel_id", "thread_id", "reply_to", "tags", "metadata")
"""The fields of a match that a result has as they are."""
DEFAULT_CHARACTERS = 12_000
Place = Annotated[int, Field(ge=0, lt=2**31)]


class Arguments(BaseModel):
    # A model that has guessed a name must hear of it, or it would trust a filter that was never applied.
    model_config = ConfigDict(extra="forbid")

    team_id: Name | None = Field(None, description="The team to read.")
    max_characters: int = Field(DEFAULT_CHARACTERS, ge=2000, le=100_000, description="The result is no longer.")


_of_a_search: dict[str, Any] = {
    name: (each.annotation, each) for name, each in SearchRequest.model_fields.items() if name != "as_user"
}


class SearchArguments(Arguments, create_model("Search", **_of_a_search)):  # type: ignore[misc]
    top_k: int = Field(8, ge=1, description="How many matches at most.")
    context: int | None = Field(
        None, ge=0, le=MAX_CONTEXT, description="So many neighbours on each side of every match, in place of `group`."
    )
    group: bool | None = Field(
        None, description="One match for each conversation. The default, but then all after the first are in brief."
    )
    expand: bool = Field(True, description="Also follow names, links and replies from the best matches.")


class ReadArguments(Arguments):
    source_id: Name = Field(validation_alias=AliasChoices("source_id", "id"), description="As a match gives it.")
    kind: Kind | None = Field(None, description="As the match gives it. Needed where kinds share an id.")
    passage: Place = Field(0, description="The passage to start at: a match's, or the one in `next`.")
    character: Place = Field(0, description="Where to start within that passage, as `next` gives it.")
    context: int = Field(10, ge=0, le=MAX_CONTEXT, description="For a message, how many others on each side.")


class ChannelsArguments(Arguments):
    offset: Place = Field(0, description="For the next page, the last result's `next_offset`.")


class MessagesArguments(Arguments, MessagesRequest):
    pass


class ExpertsArguments(Arguments, ExpertsRequest):
    q: str = Field(validation_alias=AliasChoices("q", "query"), description="The subject, or a question about it.")


class AskArguments(Arguments, Question):
    pass


class Result(BaseModel):
    def as_text(self) -> str:
        """Without what is unknown or empty, which would only use up a model's context."""
        return self.model_dump_json(exclude_defaults=True)


class Neighbour(Result):
    source_id: str
    author: str | None = None
    sent_at: str | None = Field(None, description="A search leaves it out if it is within an hour of the match's.")
    text: str
    cut: bool = False


_EMPTY = {"source_id": ..., "kind": ..., "tags": (), "metadata": {}}
_of_a_match: dict[str, Any] = {name: (get_type_hints(Match)[name], _EMPTY.get(name)) for name in COPIED}


class Source(create_model("Source", __base__=Result, **_of_a_match)):  # type: ignore[misc]
    citation: str = Field(description="Names the source for a person.")
    author: str | None = None
    sent_at: str | None = None
    before: list[Neighbour] = Field([], description="What comes before it, in order.")
    after: list[Neighbour] = Field([])
    cut: bool = Field(False, description="Something is left out; `read_document` or `read_messages` has all of it.")


class Found(Source):
    passage: int
    text: str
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
    more: dict[str, str] | None = Field(
        None, description="Given if the conversation has other messages too. Pass it to `read_messages` for them all."
    )
    next: Position | None = Field(None, description="Given if the text goes on. Pass its fields to read further.")


class ChannelList(Result):
    channels: list[dict[str, Any]]
    next_offset: int | None = Field(None, description="Given if more channels follow.")


class Message(Neighbour):
    thread_id: str | None = None
    reply_to: str | None = None
    channel: str | None = Field(None, description="Given unless one channel was asked for.")
    url: str | None = None


class MessagePage(Result):
    messages: list[Message]
    next: str | None = Field(description="The `cursor` of the page after, or null at the end.")
    previous: str | None = None
    warnings: list[str] = []


class ExpertList(Result):
    class Expert(Result):
        user_id: str
        name: str | None = None
        score: float
        evidence: list[Found]

    experts: list[Expert]
    warnings: list[str] = []


class CitedAnswer(Result):
    answer: str = Field(description="[1] is the first of `citations`.")
    answered: bool = Field(description="False when the sources do not say.")
    generated: bool = Field(description="Whether a model wrote it. If not, it is quotes.")
    citations: list[Found]
    warnings: list[str] = []
