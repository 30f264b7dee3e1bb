"""A generation is one Milvus collection, built with one model, one chunk size and one recipe."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from rag_ingest_dagster.domain.errors import TransientError

RECIPE_VERSION = 4
"""Raised when the embedded text, the columns or the keywords change. Each older index is then built again by itself."""
_OLDEST_SEARCHABLE = 2
"""Rows from this version on have today's columns and each word as written, so they answer until they are replaced."""


class GenerationState(StrEnum):
    BUILDING = "building"
    READY = "ready"
    HELD = "held"
    LIVE = "live"
    RETIRED = "retired"


@dataclass(frozen=True)
class ModelInfo:
    name: str
    identity: str
    """Equal for two embedders exactly when their vectors can be compared."""
    dimension: int
    max_tokens: int
    """The longest text that is embedded whole, special tokens and the document prompt already taken off."""
    query_prompt: str = ""


@dataclass(frozen=True)
class Recipe:
    """How a generation is made, beside its model and chunk size. It keeps this for life."""

    version: int = RECIPE_VERSION
    chunker: str | None = None
    """The version of the code that made its first cuts. Each cut also records its own."""

    @classmethod
    def from_json(cls, values: dict[str, Any] | None) -> "Recipe":
        """Format 1 recorded none, and format 2 had another name for the version."""
        values = values or {}
        return cls(values.get("version", values.get("index_format", 1)), values.get("chunker"))


@dataclass(frozen=True)
class Generation:
    name: str
    """Also its collection's name."""
    model: ModelInfo
    chunk_tokens: int
    state: GenerationState = GenerationState.BUILDING
    note: str | None = None
    recipe: Recipe = Recipe()

    @property
    def outdated(self) -> bool:
        return self.recipe.version < RECIPE_VERSION

    @property
    def searchable(self) -> bool:
        return self.recipe.version >= _OLDEST_SEARCHABLE

    def require_searchable(self) -> None:
        if not self.searchable:
            raise TransientError("the index is upgrading, and answers once that is done; see `rag-ingest status`")

    @property
    def text_tokens(self) -> int:
        return text_tokens(self.model, self.chunk_tokens)

    @property
    def chunk_tokens_in_force(self) -> int:
        """Less than was asked for, where the model reads less."""
        return self.text_tokens + 2


def text_tokens(model: ModelInfo, chunk_tokens: int) -> int:
    """A chunk's size counts the two tokens that a model puts around any text."""
    return min(chunk_tokens - 2, model.max_tokens)
