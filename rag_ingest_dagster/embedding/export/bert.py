"""The graph of a BERT or RoBERTa encoder, written directly for one unpadded text."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from rag_ingest_dagster.embedding.export.graph import Array, Graph, integers, quantize_columns

Samples = dict[Any, Array]
"""For each linear module, what enters it on sample texts, a row for a token."""
Quantized = list[str | Array]
"""Unsigned bytes, their scale and their zero point."""


def is_plain(config: Any) -> bool:
    return (
        config.model_type in ("bert", "roberta", "xlm-roberta")
        and config.hidden_act == "gelu"
        and not config.is_decoder
    )


def sample(encoder: Any, run: Callable[[], object]) -> Samples:
    """`run` passes the texts through the encoder one by one."""
    seen: dict[Any, list[Array]] = {
        linear: []
        for layer in encoder.encoder.layer
        for linear in (layer.attention.self.query, layer.attention.output.dense, layer.intermediate.dense)
    }
    hooks = [
        linear.register_forward_pre_hook(lambda _, inputs, rows=rows: rows.append(_array(inputs[0][0])))
        for linear, rows in seen.items()
    ]
    run()
    for hook in hooks:
        hook.remove()
    return {linear: np.concatenate(rows) for linear, rows in seen.items()}


def _array(tensor: Any) -> Array:
    return tensor.detach().numpy()


def parameters(module: Any) -> tuple[Array, Array]:
    return _array(module.weight), _array(module.bias)


class Encoder:
    """Each product's input is quantized by the range that it has in this text."""

    def __init__(self, encoder: Any, samples: Samples) -> None:
        self._encoder = encoder
        self._samples = samples
        self._config = encoder.config
        self._heads = encoder.config.num_attention_heads
        self._width = encoder.config.hidden_size
        self._graph = Graph()

    def embedder(self, pooling: str) -> ModelProto:
        return self._graph.model(self._pooled(self._embeddings(*self._tokens()), pooling))

    def reranker(self, dense: Any, score: Any, separator: int | None) -> ModelProto:
        """Gives the logit. The tokens after the first `separator` are of the second type."""
        graph = self._graph
        ids, positions = self._tokens()
        hidden = self._embeddings(ids, positions, None if separator is None else self._types(ids, positions, separator))
        first = self._pooled(hidden, "cls")
        features = graph.op("Tanh", graph.op("Gemm", first, *parameters(dense), transB=1))
        return graph.model(graph.op("Gemm", features, *parameters(score), transB=1))

    def _tokens(self) -> tuple[str, str]:
        graph = self._graph
        ids = graph.op("Reshape", graph.input("ids", TensorProto.INT64, 1, "tokens"), integers(-1))
        return ids, graph.op("Range", np.array(0), graph.op("Size", ids), np.array(1))

    def _types(self, ids: str, positions: str, separator: int) -> str:
        graph = self._graph
        boundary = graph.op(
            "ArgMax", graph.op("Cast", graph.op("Equal", ids, integers(separator)), to=TensorProto.INT32)
        )
        return graph.op("Cast", graph.op("Greater", positions, boundary), to=TensorProto.INT64)

    def _embeddings(self, ids: str, positions: str, types: str | None = None) -> str:
        graph, tables = self._graph, self._encoder.embeddings
        # Rows of 16-bit numbers halve the file, of which this table is most.
        words = graph.op("Gather", _array(tables.word_embeddings.weight).astype(np.float16), ids)
        first_position = 0 if self._config.model_type == "bert" else self._config.pad_token_id + 1
        by_position = _array(tables.position_embeddings.weight)[first_position:]
        by_type = _array(tables.token_type_embeddings.weight)
        rest = graph.op("Gather", by_position + by_type[0], positions)
        if types:
            rest = graph.op("Add", rest, graph.op("Gather", by_type - by_type[0], types))
        return self._add_and_norm(graph.op("Cast", words, to=TensorProto.FLOAT), rest, *parameters(tables.LayerNorm))

    def _pooled(self, hidden: str, pooling: str) -> str:
        *layers, last = self._encoder.encoder.layer
        for layer in layers:
            hidden = self._feed_forward(layer, hidden, self._attention(layer.attention.self, hidden))
        if pooling == "cls":
            first = self._first_row(hidden)
            return self._feed_forward(last, first, self._first_row_attention(last.attention.self, first, hidden))
        return self._mean(self._feed_forward(last, hidden, self._attention(last.attention.self, hidden)))

    def _first_row(self, hidden: str) -> str:
        return self._graph.op("Gather", hidden, integers(0))

    def _mean(self, hidden: str) -> str:
        return self._graph.op("ReduceMean", hidden, integers(0))

    def _attention(self, attention: Any, hidden: str) -> str:
        graph, quantized = self._graph, self._quantized(hidden, attention.query)
        queries, keys, values = (
            graph.op("Reshape", self._linear(quantized, *parameters(part)), integers(0, self._heads, -1))
            for part in (attention.query, attention.key, attention.value)
        )
        by_head = self._mix(graph.op("Softmax", self._scores(queries, keys)), values)
        return graph.op("Reshape", graph.op("Transpose", by_head, perm=[1, 0, 2]), integers(-1, self._width))

    def _scores(self, queries: str, keys: str) -> str:
        """Tokens are the first axis. `transBatch` has the product step through each head in place, with no copy."""
        scale = (self._width / self._heads) ** -0.5
        return self._graph.fused("FusedMatMul", queries, keys, transBatchA=1, transBatchB=1, transB=1, alpha=scale)

    def _mix(self, shares: str, values: str) -> str:
        return self._graph.fused("FusedMatMul", shares, values, transBatchB=1)

    def _first_row_attention(self, attention: Any, first: str, hidden: str) -> str:
        """With one query, no token needs a key or a value: the projections move to the other side of each product.

        The key bias adds the same to every score, and the shares sum to one, so the value bias is added once.
        """
        graph, heads, width = self._graph, self._heads, self._width
        keys = _array(attention.key.weight).reshape(heads, -1, width) / np.float32((width / heads) ** 0.5)
        values = _array(attention.value.weight).reshape(heads, -1, width).transpose(0, 2, 1)
        query = self._linear(self._quantized(first, attention.query), *parameters(attention.query))
        pulled_back = graph.op("MatMul", graph.op("Reshape", query, integers(heads, 1, -1)), keys)
        scores = graph.fused("FusedMatMul", graph.op("Reshape", pulled_back, integers(heads, width)), hidden, transB=1)
        mixed = graph.op("Reshape", graph.op("MatMul", graph.op("Softmax", scores), hidden), integers(heads, 1, width))
        context = graph.op("Reshape", graph.op("MatMul", mixed, values), integers(1, width))
        return graph.op("Add", context, _array(attention.value.bias))

    def _feed_forward(self, layer: Any, hidden: str, context: str) -> str:
        """A few channels that enter this block are far larger than the rest, and would leave those few of 256 levels.

        So the norm before it emits `(x - centre) / spread`, and the weights after it undo that (SmoothQuant).
        """
        graph, samples, merge = self._graph, self._samples[layer.intermediate.dense], layer.attention.output.dense
        gain, shift = parameters(layer.attention.output.LayerNorm)
        up, up_bias = parameters(layer.intermediate.dense)
        down, down_bias = parameters(layer.output.dense)
        centre = (samples.max(axis=0) + samples.min(axis=0)) / 2
        spread = np.sqrt(np.maximum(np.ptp(samples, axis=0), 1e-3) / np.maximum(np.abs(up).max(axis=0), 1e-3))

        attended = self._linear(self._quantized(context, merge), *parameters(merge))
        evened = self._add_and_norm(attended, hidden, gain / spread, (shift - centre) / spread)
        quantized = self._quantized(evened, layer.intermediate.dense, centre, spread)
        # The tanh form of GELU is off by far less than a level of int8.
        expanded = graph.fused("FastGelu", self._linear(quantized, up * spread, up_bias + up @ centre))
        update = self._contracted(expanded, down, down_bias + centre)
        return self._add_and_norm(update, graph.op("Mul", evened, spread), *parameters(layer.output.LayerNorm))

    def _add_and_norm(self, update: str, hidden: str, gain: Array, shift: Array) -> str:
        total = self._graph.op("Add", update, hidden)
        return self._graph.op("LayerNormalization", total, gain, shift, epsilon=self._config.layer_norm_eps)

    def _quantized(self, hidden: str, linear: Any, centre: Array | float = 0, spread: Array | float = 1) -> Quantized:
        """`hidden` is what enters `linear`, less `centre` and divided by `spread`."""
        return [*self._graph.results(3, "DynamicQuantizeLinear", hidden)]

    def _contracted(self, expanded: str, weight: Array, bias: Array) -> str:
        return self._linear(self._quantized(expanded, None), weight, bias)

    def _linear(self, quantized: Quantized, weight: Array, bias: Array | str) -> str:
        (levels, scale, zero), (columns, column_scales) = quantized, quantize_columns(weight.T)
        return self._graph.fused("MatMulIntegerToFloat", levels, columns, scale, column_scales, zero, "", bias)
