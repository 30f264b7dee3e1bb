"""The check that every model's output passes before it can reach an index."""

from typing import Any

import numpy as np

from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.embedding.protocol import Vectors


def unit_vectors(output: Any, count: int, dimension: int | None, model: str) -> Vectors:
    """A wrong shape is the embedder's fault, whatever the text. A row without a direction is held against its text."""
    try:
        rows = np.asarray(output, dtype=np.float64)
    except (TypeError, ValueError):
        raise SetupError(f"the embedder {model} did not return rows of numbers of one length") from None
    if rows.ndim != 2 or len(rows) != count or not rows.shape[1]:
        raise SetupError(f"the embedder {model} returned shape {rows.shape} for {count} texts; each needs one vector")
    if dimension is not None and rows.shape[1] != dimension:
        raise SetupError(f"the embedder {model} returned {rows.shape[1]} dimensions in place of {dimension}")
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise TerminalError(f"the embedder {model} returned a vector that is zero or not finite")
    return (rows / lengths).astype(np.float32)
