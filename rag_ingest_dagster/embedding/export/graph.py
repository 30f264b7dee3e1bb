"""Writes ONNX graphs node by node."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from rag_ingest_dagster.embedding.manifest import GRAPH, WEIGHTS

Array = NDArray[Any]
_FUSED = "com.microsoft"


class Graph:
    """Operands are the names of earlier results, or arrays, which become constants."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *operands: str | Array, domain: str = "", **attributes: Any) -> str:
        name = f"{kind}_{len(self._nodes)}"
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self._nodes.append(helper.make_node(kind, inputs, [name], name, domain=domain, **attributes))
        return name

    def fused(self, kind: str, *operands: str | Array, **attributes: Any) -> str:
        """One of ONNX Runtime's own operators."""
        return self.op(kind, *operands, domain=_FUSED, **attributes)

    def split(self, operand: str, parts: int) -> list[str]:
        """Equal parts along the first axis."""
        names = [f"Split_{len(self._nodes)}_{part}" for part in range(parts)]
        self._nodes.append(helper.make_node("Split", [operand], names, num_outputs=parts))
        return names

    def _constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def model(self, result: str) -> onnx.ModelProto:
        """Reads `ids`, one text's tokens, and gives `result` as `vector`."""
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [result], ["vector"])],
            "embedder",
            [helper.make_tensor_value_info("ids", TensorProto.INT64, [1, "tokens"])],
            [helper.make_tensor_value_info("vector", TensorProto.FLOAT, None)],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def integers(*values: int) -> Array:
    return np.array(values, dtype=np.int64)


def save_graph(model: onnx.ModelProto, folder: Path) -> None:
    """ONNX Runtime maps a separate weights file into memory, so only the rows of the tokens in use are ever read."""
    onnx.save(model, folder / GRAPH, save_as_external_data=True, location=WEIGHTS, size_threshold=16_384)
    # onnx makes it private, which would lock out the user of an image whose cache was filled by another.
    if (folder / WEIGHTS).exists():
        (folder / WEIGHTS).chmod((folder / GRAPH).stat().st_mode)
