"""A question as a caller words it, and its answer."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.searching.options import AskedAt
from rag_ingest_dagster.searching.requests import Filters


class Turn(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: str


class Question(BaseModel):
    # A misspelt `filters` must not quietly answer from everything.
    model_config = ConfigDict(extra="forbid")

    question: str = Field(description="It may name a place, a person and a time, as a search's query may.")
    history: list[Turn] = Field([], description="What was said before, in order, if the question follows up on it.")
    asked_at: AskedAt | None = Field(None, description="The asker's time and offset, from which `yesterday` counts.")
    filters: Filters | None = None


@dataclass(frozen=True)
class Answer:
    answer: str
    """Plain text, in which [1] is the first of `citations`."""
    citations: list[Match]
    answered: bool
    """False when the sources do not say."""
    generated: bool
    """Whether a model wrote it. If not, it is quotes."""
    query: str
    """What was searched for: the question, made whole by its history."""
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"citations": [each.to_json() for each in self.citations]}
