"""Signed 8-bit weights whose products are exact on every CPU."""

import numpy as np

from rag_ingest_dagster.embedding.export.graph import Array


def quantize_columns(weights: Array) -> tuple[Array, Array]:
    """The weights as int8, and each column's scale.

    An x86 CPU without VNNI adds the products of rows 2n and 2n + 1 in 16 bits, which saturate. An input is at most
    255, so the sum fits if the two weights add up to at most 128: 127 here, and one for their rounding. That costs
    less precision than 7-bit weights, and less time than the kernel for unsigned ones.
    """
    pairs = np.add.reduceat(weights, range(0, len(weights), 2))
    scale = np.maximum(np.abs(np.vstack([weights, pairs])).max(axis=0), 1e-12) / 127
    return np.rint(weights / scale).astype(np.int8), scale
