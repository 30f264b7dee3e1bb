"""A generation is one Milvus collection, built with one model, one chunk size and one recipe."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any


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

    headers: bool = True
    """Whether a message's author, or a document's title, is embedded with its first passages."""
    index_format: int = 2
    """Which columns and keywords its rows have."""
    chunker: str | None = None
    """The version of the code that made its first cuts. Each cut also records its own."""

    @property
    def knows_conversations(self) -> bool:
        """Whether its rows have authors' names, threads, replies, metadata, and keywords for exact things."""
        return self.index_format >= 2

    @property
    def drops_base64(self) -> bool:
        """Whether a picture or file that is written into an event's text is left out of its passages."""
        return self.index_format >= 2

    @classmethod
    def from_json(cls, values: dict[str, Any] | None) -> "Recipe":
        return cls(**values) if values else FIRST_RECIPE


FIRST_RECIPE = Recipe(headers=False, index_format=1)
"""Of a generation that recorded none."""
RECIPE = Recipe()


@dataclass(frozen=True)
class Generation:
    name: str
    """Also its collection's name."""
    model: ModelInfo
    chunk_tokens: int
    state: GenerationState = GenerationState.BUILDING
    note: str | None = None
    recipe: Recipe = RECIPE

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
