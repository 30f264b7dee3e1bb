"""The graph of a BERT or RoBERTa encoder, written directly with ONNX Runtime's fused operators."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto

from rag_ingest_dagster.embedding.export.graph import Array, Graph, integers, save_graph
from rag_ingest_dagster.embedding.manifest import Manifest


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


def write_graph(model: Any, manifest: Manifest, folder: Path) -> None:
    save_graph(_Encoder(model[0].auto_model).build(model[1].pooling_mode), folder)


def _array(tensor: Any) -> Array:
    return tensor.detach().numpy()


class _Encoder:
    def __init__(self, encoder: Any) -> None:
        self._encoder = encoder
        self._config = encoder.config
        self._graph = Graph()

    def build(self, pooling: str) -> Any:
        graph = self._graph
        *layers, last = self._encoder.encoder.layer
        hidden = self._embeddings()
        for layer in layers:
            hidden = self._feed_forward(layer, hidden, self._attention(layer.attention.self, hidden))
        if pooling == "cls":
            first = graph.op("Slice", hidden, integers(0), integers(1), integers(1))
            hidden = self._feed_forward(last, first, self._first_row_attention(last.attention.self, first, hidden))
        else:
            hidden = self._feed_forward(last, hidden, self._attention(last.attention.self, hidden))
        return graph.model(graph.op("ReduceMean", hidden, integers(1), keepdims=0))

    def _embeddings(self) -> str:
        graph, tables = self._graph, self._encoder.embeddings
        words = graph.op("Gather", _array(tables.word_embeddings.weight).astype(np.float16), "ids")
        first_position = 0 if self._config.model_type == "bert" else self._config.pad_token_id + 1
        positions = _array(tables.position_embeddings.weight[first_position:] + tables.token_type_embeddings.weight[0])
        used = graph.op("Slice", positions[None], integers(0), graph.op("Shape", "ids", start=1), integers(1))
        return self._add_and_norm(graph.op("Cast", words, to=TensorProto.FLOAT), used, tables.LayerNorm)

    def _attention(self, attention: Any, hidden: str) -> str:
        parts = [self._linear(hidden, part) for part in (attention.query, attention.key, attention.value)]
        return self._graph.fused("MultiHeadAttention", *parts, num_heads=self._config.num_attention_heads)

    def _first_row_attention(self, attention: Any, first: str, hidden: str) -> str:
        graph, heads, width = self._graph, self._config.num_attention_heads, self._config.hidden_size
        keys = _array(attention.key.weight).reshape(heads, -1, width) / np.float32((width / heads) ** 0.5)
        values = _array(attention.value.weight).reshape(heads, -1, width).transpose(0, 2, 1)
        query = graph.op("Reshape", self._linear(first, attention.query), integers(heads, 1, -1))
        pulled_back = graph.op("Reshape", graph.op("MatMul", query, keys), integers(1, heads, width))
        shares = graph.op("Softmax", graph.fused("FusedMatMul", pulled_back, hidden, transB=1))
        mixed = graph.op("Reshape", graph.op("MatMul", shares, hidden), integers(heads, 1, width))
        context = graph.op("Reshape", graph.op("MatMul", mixed, values), integers(1, 1, width))
        return graph.op("Add", context, _array(attention.value.bias))

    def _feed_forward(self, layer: Any, hidden: str, context: str) -> str:
        output = layer.attention.output
        hidden = self._add_and_norm(self._linear(context, output.dense), hidden, output.LayerNorm)
        expanded = self._graph.fused("Gelu", self._linear(hidden, layer.intermediate.dense))
        return self._add_and_norm(self._linear(expanded, layer.output.dense), hidden, layer.output.LayerNorm)

    def _add_and_norm(self, update: str, hidden: str, norm: Any) -> str:
        gain, bias = _array(norm.weight), _array(norm.bias)
        return self._graph.fused("SkipLayerNormalization", update, hidden, gain, bias, epsilon=norm.eps)

    def _linear(self, hidden: str, linear: Any) -> str:
        weight = _array(linear.weight).T
        scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / 127
        quantized = np.rint(weight / scale).astype(np.int8)
        zeros = np.zeros(len(scale), dtype=np.int8)
        return self._graph.fused("DynamicQuantizeMatMul", hidden, quantized, scale, zeros, _array(linear.bias))
