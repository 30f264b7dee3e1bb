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
