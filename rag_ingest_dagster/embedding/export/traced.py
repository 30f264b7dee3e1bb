"""The graph of any architecture: traced by torch, pooling included, and then quantized."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch

from rag_ingest_dagster.embedding.export.graph import Array, save_graph
from rag_ingest_dagster.embedding.export.probes import CALIBRATION
from rag_ingest_dagster.embedding.int8 import open_session
from rag_ingest_dagster.embedding.manifest import GRAPH

# 256 levels span a product's whole input, so beside a peak this many times a typical value, that value gets one level.
_WIDEST_RANGE = 100


class _OneText(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any) -> Any:
        return self.model({"input_ids": ids, "attention_mask": torch.ones_like(ids)})["sentence_embedding"]


def write_graph(model: Any, folder: Path) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    program = torch.onnx.export(
        _OneText(model).eval(),
        (model.preprocess(["An example to trace the model with."])["input_ids"],),
        input_names=["ids"],
        output_names=["vector"],
        dynamic_shapes={"ids": {1: torch.export.Dim.DYNAMIC}},
        dynamo=True,
    )
    graph = program.model_proto
    samples = [model.preprocess([text])["input_ids"].numpy() for text in CALIBRATION]
    # The exporter's shape notes contradict the quantizer's own inference.
    del graph.graph.value_info[:]
    with TemporaryDirectory(dir=folder) as scratch:
        original, quantized = Path(scratch) / "original.onnx", Path(scratch) / "quantized.onnx"
        onnx.save(graph, original, save_as_external_data=True)
        quantize_dynamic(
            original,
            quantized,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=_products_with_outliers(original, samples),
            per_channel=True,
            # Seven bits, or sums would saturate on an x86 CPU without VNNI.
            reduce_range=True,
            weight_type=QuantType.QInt8,
            use_external_data_format=True,
        )
        save_graph(onnx.load(quantized), folder / GRAPH)


def _products_with_outliers(file: Path, samples: list[Array]) -> list[str]:
    """The few matrix products that would cause most of the error, and so stay in floating point."""
    watched = onnx.load(file, load_external_data=False)
    weights = {constant.name for constant in watched.graph.initializer}
    products = [node for node in watched.graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    inputs = sorted({node.input[0] for node in products})
    watched.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inputs)
    onnx.save(watched, file.with_name("watched.onnx"))
    session = open_session(str(file.with_name("watched.onnx")))
    too_wide = {
        name
        for ids in samples
        for name, values in zip(inputs, session.run(inputs, {"ids": ids}), strict=True)
        if np.abs(values).max() > _WIDEST_RANGE * np.median(np.sqrt(np.square(values).mean(axis=-1)))
    }
    return [node.name for node in products if node.input[0] in too_wide]
