"""The graph of any architecture: traced by torch, pooling included, and then quantized."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import torch

from rag_ingest_dagster.embedding.export.graph import save_graph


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
    # The exporter's shape notes contradict the quantizer's own inference.
    del graph.graph.value_info[:]
    with TemporaryDirectory(dir=folder) as scratch:
        quantized = Path(scratch) / "quantized.onnx"
        quantize_dynamic(
            graph,
            quantized,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            weight_type=QuantType.QInt8,
            use_external_data_format=True,
        )
        save_graph(onnx.load(quantized), folder)
