"""A prepared model's folder in the per-user cache, and the record that describes it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from rag_ingest_dagster.domain.generations import ModelInfo

MANIFEST = "manifest.json"
GRAPH = "model.onnx"
PACKED_GRAPH = "packed.onnx"
REFERENCE = "reference"


@dataclass(frozen=True)
class _Record:
    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(json.dumps(asdict(self), indent=2), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / MANIFEST).read_bytes()))


@dataclass(frozen=True)
class Manifest(_Record):
    identity: str
    dimension: int
    sequence_tokens: int
    """The model's own limit, which special tokens and the prompt count towards."""
    max_tokens: int
    query_prompt: str
    document_prompt: str
    padding_id: int | None
    """None for a model that does not read padded rows of token ids."""
    agreement: float | None = None
    """The int8 graph's mean cosine to the reference. None if the folder holds the reference and no graph."""
    no_graph_reason: str | None = None

    def info(self, name: str) -> ModelInfo:
        return ModelInfo(name, self.identity, self.dimension, self.max_tokens, self.query_prompt)


@dataclass(frozen=True)
class RerankerManifest(_Record):
    sequence_tokens: int
    opening: list[int]
    middle: list[int]
    closing: list[int]
    """The special tokens before the query, between it and the text, and after the text."""
    agreement: float | None = None
    """The mean distance of the int8 graph's logits from the reference's. None if the folder holds no graph."""
    no_graph_reason: str | None = None
