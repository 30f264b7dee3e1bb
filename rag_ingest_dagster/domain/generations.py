"""A generation is one Milvus collection, built with one model and one chunk size."""

from dataclasses import dataclass
from enum import StrEnum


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
class Generation:
    name: str
    """Also its collection's name."""
    model: ModelInfo
    chunk_tokens: int
    state: GenerationState = GenerationState.BUILDING
    note: str | None = None

    @property
    def text_tokens(self) -> int:
        return text_tokens(self.model, self.chunk_tokens)


def text_tokens(model: ModelInfo, chunk_tokens: int) -> int:
    """A chunk's size counts the two tokens that a model puts around any text."""
    return min(chunk_tokens - 2, model.max_tokens)
