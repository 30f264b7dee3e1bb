"""A search as a caller words it. The HTTP API, the command line and Python all read it through these shapes."""

from collections.abc import Callable
from datetime import date, datetime
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from rag_ingest_dagster.domain.clock import parse_end, parse_time, to_datetime
from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.domain.labels import MAX_METADATA_KEYS
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.search import ID_FILTERS, SearchFilter
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.domain.visibility import PUBLIC, clean_visibility
from rag_ingest_dagster.searching.options import Options, validated

# The most that RAG_MAX_ID_BYTES and RAG_MAX_TAGS may be set to.
_MOST = 1024


def _valid_name(value: str) -> str:
    if storable(value) != value:
        raise ValueError("holds a NUL or half of a surrogate pair")
    if not value.strip():
        raise ValueError("is empty")
    return value


def _moment(parse: Callable[[object], int], value: Any) -> datetime:
    if isinstance(value, datetime):
        return value
    try:
        return to_datetime(parse(value.isoformat() if isinstance(value, date) else value))
    except ValueError:
        raise ValueError("must be ISO 8601, or epoch seconds or milliseconds") from None


def _plain_values(values: list[Any]) -> list[Any]:
    if not all(isinstance(value, str | int | float) for value in values):
        raise ValueError("must be a string, number or boolean, or a list of them")
    return values


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


_as_text = BeforeValidator(lambda value: str(value) if type(value) is int else value)
_as_list = BeforeValidator(lambda value: [] if value is None else _listed(value))
_as_list_if_given = BeforeValidator(lambda value: None if value is None else _listed(value))

Name = Annotated[str, Field(min_length=1, max_length=_MOST), _as_text, AfterValidator(_valid_name)]
Names = Annotated[list[Name], Field(max_length=_MOST), _as_list]
Ids = Annotated[Annotated[list[Name], Field(max_length=_MOST)] | None, _as_list_if_given]
Visibility = Annotated[Name, AfterValidator(clean_visibility)]
Visibilities = Annotated[list[Visibility], Field(max_length=_MOST), _as_list]
Start = Annotated[datetime, BeforeValidator(partial(_moment, parse_time))]
End = Annotated[datetime, BeforeValidator(partial(_moment, parse_end))]


class Filters(BaseModel):
    """All that are given must hold. A list is met by any of its values, and one value may stand for a list."""

    # A misspelt filter must not quietly match everything.
    model_config = ConfigDict(extra="forbid")

    project_id: Ids = None
    channel_id: Ids = Field(None, description="Ids or names. An empty list matches nothing.")
    thread_id: Ids = Field(None, description="Also matches the message that opens the thread.")
    user_id: Ids = Field(None, description="Ids or names of authors.")
    source_id: Ids = None
    kind: Annotated[list[Kind] | None, _as_list_if_given] = None
    doc_type: Names = Field([], description="Source types, such as message, file or wiki.")
    tags: Names = []
    all_tags: Names = Field([], description="A match has every one of these.")
    metadata: dict[str, Annotated[list[Any], BeforeValidator(_listed), AfterValidator(_plain_values)]] | None = Field(
        None, max_length=MAX_METADATA_KEYS, description="For each key, a value or a list of values."
    )
    exclude_system: bool = Field(False, description="Leave out messages from an actor of kind system.")
    visibility: Visibilities = Field([], description="All that may match. By default public.")
    collection: Ids = None
    owner_type: Ids = None
    owner_id: Ids = None
    since: Start | None = Field(None, description="When a message was sent, or a document last changed.")
    until: End | None = Field(None, description="A date alone includes that whole day, in UTC.")

    def within(self, team_id: str) -> SearchFilter:
        ids: dict[str, Any] = {name: tuple(given) for name in ID_FILTERS if (given := getattr(self, name)) is not None}
        return SearchFilter(
            team_id,
            tuple(self.visibility or [PUBLIC]),
            source_types=tuple(self.doc_type),
            tags=tuple(self.tags),
            all_tags=tuple(self.all_tags),
            metadata={key: tuple(values) for key, values in (self.metadata or {}).items()},
            exclude_system=self.exclude_system,
            since=self.since,
            until=self.until,
            **ids,
        )


class _Who(BaseModel):
    team_id: Name
    as_user: Name | None
    visibility: Visibilities


def read_reader(team_id: str, as_user: object, visibility: object) -> Reader:
    """For a command or a Python call, which no token limits."""
    who = validated(_Who, {"team_id": team_id, "as_user": as_user, "visibility": visibility})
    return Reader(who.team_id, tuple(who.visibility or [PUBLIC]), who.as_user)


def read_filters(team_id: str, given: dict[str, Any]) -> SearchFilter:
    return validated(Filters, given).within(team_id)


class SearchRequest(Options):
    # Callers send fields of their own, such as `agent_id`. Each gets a warning, in case it is a misspelt option.
    model_config = ConfigDict(
        extra="allow", json_schema_extra={"examples": [{"team_id": "orchard", "query": "cold storage"}]}
    )

    team_id: Name | None = Field(None, description="By default the token's team.")
    query: str = Field(
        description="A question or keywords, in any language. Double quotes mark an exact phrase. `in:#channel`, "
        "`from:@name` and a time such as `yesterday` narrow it; alone, they list those messages."
    )
    as_user: Name | None = Field(None, description="Answer with what this user may read, in private channels too.")
    filters: Filters | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}


OPTIONS = (*Options.model_fields, "as_user")
