"""The graph of a BERT or RoBERTa encoder, written directly for one unpadded text."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from rag_ingest_dagster.embedding.export.graph import Array, Graph, integers, save_graph
from rag_ingest_dagster.embedding.export.probes import CALIBRATION
from rag_ingest_dagster.embedding.export.quantizing import quantize_columns


def supports(model: Any) -> bool:
    config = model[0].auto_model.config
    modules = [type(module).__name__ for module in model]
    return (
        modules in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
        and model[1].pooling_mode in ("cls", "mean")
        and config.model_type in ("bert", "roberta", "xlm-roberta")
        and config.hidden_act == "gelu"
        and not config.is_decoder
    )


def write_graph(model: Any, folder: Path) -> None:
    save_graph(_Encoder(model[0].auto_model, _feed_forward_inputs(model)).build(model[1].pooling_mode), folder)


def _array(tensor: Any) -> Array:
    return tensor.detach().numpy()


def _parameters(*modules: Any) -> tuple[Array, Array]:
    """The weight and bias of a module, or of several that read the same input and so can run as one."""
    weight, bias = (np.concatenate([_array(getattr(part, name)) for part in modules]) for name in ("weight", "bias"))
    return weight, bias


def _feed_forward_inputs(model: Any) -> dict[Any, Array]:
    """For each layer, what enters its feed-forward block on sample texts, a row for a token."""
    seen: dict[Any, list[Array]] = {layer: [] for layer in model[0].auto_model.encoder.layer}
    hooks = [
        layer.intermediate.register_forward_pre_hook(lambda _, inputs, rows=rows: rows.append(_array(inputs[0][0])))
        for layer, rows in seen.items()
    ]
    model.encode(list(CALIBRATION), batch_size=1)
    for hook in hooks:
        hook.remove()
    return {layer: np.concatenate(rows) for layer, rows in seen.items()}


class _Encoder:
    def __init__(self, encoder: Any, samples: dict[Any, Array]) -> None:
        self._encoder = encoder
        self._samples = samples
        self._config = encoder.config
        self._heads = encoder.config.num_attention_heads
        self._width = encoder.config.hidden_size
        self._graph = Graph()

    def build(self, pooling: str) -> ModelProto:
        graph = self._graph
        *layers, last = self._encoder.encoder.layer
        hidden = self._embeddings()
        for layer in layers:
            hidden = self._feed_forward(layer, hidden, self._attention(layer.attention.self, hidden))
        if pooling == "cls":
            first = graph.op("Slice", hidden, integers(0), integers(1), integers(0))
            hidden = self._feed_forward(last, first, self._first_row_attention(last.attention.self, first, hidden))
        else:
            hidden = self._feed_forward(last, hidden, self._attention(last.attention.self, hidden))
        return graph.model(graph.op("ReduceMean", hidden, integers(0)))

    def _embeddings(self) -> str:
        graph, tables = self._graph, self._encoder.embeddings
        ids = graph.op("Reshape", "ids", integers(-1))
        # Rows of 16-bit numbers halve the file, of which this table is most.
        words = graph.op("Gather", _array(tables.word_embeddings.weight).astype(np.float16), ids)
        first_position = 0 if self._config.model_type == "bert" else self._config.pad_token_id + 1
        positions = _array(tables.position_embeddings.weight)[first_position:]
        positions = positions + _array(tables.token_type_embeddings.weight)[0]
        used = graph.op("Slice", positions, integers(0), graph.op("Shape", ids), integers(0))
        return self._add_and_norm(graph.op("Cast", words, to=TensorProto.FLOAT), used, *_parameters(tables.LayerNorm))

    def _attention(self, attention: Any, hidden: str) -> str:
        graph, head_width = self._graph, self._width // self._heads
        packed = self._linear(hidden, *_parameters(attention.query, attention.key, attention.value))
        by_head = graph.op("Reshape", packed, integers(-1, 3 * self._heads, head_width))
        queries, keys, values = graph.split(graph.op("Transpose", by_head, perm=[1, 0, 2]), 3)
        shares = graph.op("Softmax", graph.fused("FusedMatMul", queries, keys, transB=1, alpha=head_width**-0.5))
        by_token = graph.op("Transpose", graph.op("MatMul", shares, values), perm=[1, 0, 2])
        return graph.op("Reshape", by_token, integers(-1, self._width))

    def _first_row_attention(self, attention: Any, first: str, hidden: str) -> str:
        """With one query, no token needs a key or a value: the projections move to the other side of each product.

        The key bias adds the same to every score, and the shares sum to one, so the value bias is added once.
        """
        graph, heads, width = self._graph, self._heads, self._width
        keys = _array(attention.key.weight).reshape(heads, -1, width) / np.float32((width / heads) ** 0.5)
        values = _array(attention.value.weight).reshape(heads, -1, width).transpose(0, 2, 1)
        query = graph.op("Reshape", self._linear(first, *_parameters(attention.query)), integers(heads, 1, -1))
        pulled_back = graph.op("Reshape", graph.op("MatMul", query, keys), integers(heads, width))
        shares = graph.op("Softmax", graph.fused("FusedMatMul", pulled_back, hidden, transB=1))
        mixed = graph.op("Reshape", graph.op("MatMul", shares, hidden), integers(heads, 1, width))
        context = graph.op("Reshape", graph.op("MatMul", mixed, values), integers(1, width))
        return graph.op("Add", context, _array(attention.value.bias))

    def _feed_forward(self, layer: Any, hidden: str, context: str) -> str:
        """A few channels that enter this block are far larger than the rest, and would leave those few of 256 levels.

        So the norm before it emits `(x - centre) / spread`, and the weights after it undo that (SmoothQuant).
        """
        graph, samples = self._graph, self._samples[layer]
        gain, shift = _parameters(layer.attention.output.LayerNorm)
        up, up_bias = _parameters(layer.intermediate.dense)
        down, down_bias = _parameters(layer.output.dense)
        centre = (samples.max(axis=0) + samples.min(axis=0)) / 2
        spread = np.sqrt(np.maximum(np.ptp(samples, axis=0), 1e-3) / np.maximum(np.abs(up).max(axis=0), 1e-3))

        attended = self._linear(context, *_parameters(layer.attention.output.dense))
        evened = self._add_and_norm(attended, hidden, gain / spread, (shift - centre) / spread)
        expanded = graph.fused("Gelu", self._linear(evened, up * spread, up_bias + up @ centre))
        update = self._linear(expanded, down, down_bias + centre)
        return self._add_and_norm(update, graph.op("Mul", evened, spread), *_parameters(layer.output.LayerNorm))

    def _add_and_norm(self, update: str, hidden: str, gain: Array, shift: Array) -> str:
        total = self._graph.op("Add", update, hidden)
        return self._graph.op("LayerNormalization", total, gain, shift, epsilon=self._config.layer_norm_eps)

    def _linear(self, hidden: str, weight: Array, bias: Array) -> str:
        quantized, scale = quantize_columns(weight.T)
        return self._graph.fused("DynamicQuantizeMatMul", hidden, quantized, scale, "", bias)
