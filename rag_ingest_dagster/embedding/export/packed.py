"""The same encoder for several short texts at once, whose tokens lie end to end. `int8.pack` makes its inputs."""

from typing import Any

import numpy as np
from onnx import TensorProto

from rag_ingest_dagster.embedding.export.bert import Encoder, Quantized, Samples, parameters
from rag_ingest_dagster.embedding.export.graph import Array, integers

_HEADROOM = 1.15
_LEAST_GELU = -0.17
_LEAST_PEAK = 2.0


class PackedEncoder(Encoder):
    """No scale may depend on another text. So they are fixed from the samples, or else taken from one token alone."""

    def __init__(self, encoder: Any, samples: Samples) -> None:
        super().__init__(encoder, samples)
        graph = self._graph
        self._grid = graph.input("grid", TensorProto.INT64, "longest", "texts")
        self._cells = graph.input("cells", TensorProto.INT64, "tokens")
        self._real = graph.input("real", TensorProto.FLOAT, "texts", 1, 1, "longest")
        self._hide_padding = graph.op("Log", self._real)

    def _tokens(self) -> tuple[str, str]:
        graph = self._graph
        return graph.input("ids", TensorProto.INT64, "tokens"), graph.input("positions", TensorProto.INT64, "tokens")

    def _first_row(self, hidden: str) -> str:
        return self._graph.op("Gather", hidden, self._graph.op("Gather", self._grid, np.array(0)))

    def _mean(self, hidden: str) -> str:
        """A sum will do, as vectors are scaled to unit length."""
        graph = self._graph
        real = graph.op("Squeeze", self._real, integers(1))
        return graph.op("Squeeze", self._mix(real, graph.op("Gather", hidden, self._grid)), integers(1))

    def _attention(self, attention: Any, hidden: str) -> str:
        quantized = self._quantized(hidden, attention.query)
        context = self._attend(attention, self._on_grid(quantized, attention.query), quantized)
        return self._graph.op("Gather", context, self._cells)

    def _first_row_attention(self, attention: Any, first: str, hidden: str) -> str:
        queries = self._linear(self._quantized(first, attention.query), *parameters(attention.query))
        by_head = self._graph.op("Reshape", queries, integers(1, -1, self._heads, self._width // self._heads))
        return self._attend(attention, by_head, self._quantized(hidden, attention.query))

    def _attend(self, attention: Any, queries: str, quantized: Quantized) -> str:
        """Only here are the texts padded to one length."""
        graph = self._graph
        scores = graph.op("Add", self._scores(queries, self._on_grid(quantized, attention.key)), self._hide_padding)
        by_head = self._mix(graph.op("Softmax", scores), self._on_grid(quantized, attention.value))
        return graph.op("Reshape", graph.op("Transpose", by_head, perm=[0, 2, 1, 3]), integers(-1, self._width))

    def _on_grid(self, quantized: Quantized, linear: Any) -> str:
        padded = self._graph.op("Gather", self._linear(quantized, *parameters(linear)), self._grid)
        return self._graph.op("Reshape", padded, integers(0, 0, self._heads, -1))

    def _quantized(self, hidden: str, linear: Any, centre: Array | float = 0, spread: Array | float = 1) -> Quantized:
        """A norm bounds these values, so the samples show their range."""
        samples = (self._samples[linear] - centre) / spread * _HEADROOM
        scale, zero = _levels(min(samples.min(), 0), max(samples.max(), 0))
        return [self._graph.op("QuantizeLinear", hidden, scale, zero), scale, zero]

    def _contracted(self, expanded: str, weight: Array, bias: Array) -> str:
        """Nothing bounds GELU's peaks, so each token is scaled by its own."""
        graph, (step, zero) = self._graph, _levels(_LEAST_GELU / _LEAST_PEAK, 1)
        peaks = graph.op("ReduceMax", expanded, integers(1), keepdims=0)
        scales = graph.op("Mul", graph.op("Max", peaks, np.array(_LEAST_PEAK, np.float32)), step)
        levels = graph.op(
            "QuantizeLinear", expanded, scales, graph.op("Expand", zero, graph.op("Shape", scales)), axis=0
        )
        unscaled = self._linear([levels, np.array(1, np.float32), zero], weight, "")
        return graph.op("Add", graph.op("Mul", unscaled, graph.op("Unsqueeze", scales, integers(1))), bias)


def _levels(least: float, most: float) -> tuple[Array, Array]:
    """The scale and the zero point with which unsigned bytes span this range."""
    scale = np.array((most - least) / 255, np.float32)
    return scale, np.array(np.rint(-least / scale), np.uint8)
