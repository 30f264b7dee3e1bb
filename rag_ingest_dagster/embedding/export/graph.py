"""Writes ONNX graphs node by node."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]
_FUSED = "com.microsoft"


class Graph:
    """Operands are the names of inputs and of earlier results, or arrays, which become constants."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, TensorProto] = {}

    def input(self, name: str, kind: int, *shape: int | str) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def op(self, kind: str, *operands: str | Array, domain: str = "", **attributes: Any) -> str:
        return self.results(1, kind, *operands, domain=domain, **attributes)[0]

    def fused(self, kind: str, *operands: str | Array, **attributes: Any) -> str:
        """One of ONNX Runtime's own operators."""
        return self.op(kind, *operands, domain=_FUSED, **attributes)

    def results(self, count: int, kind: str, *operands: str | Array, domain: str = "", **attributes: Any) -> list[str]:
        names = [f"{kind}_{len(self._nodes)}_{result}" for result in range(count)]
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self._nodes.append(helper.make_node(kind, inputs, names, names[0], domain=domain, **attributes))
        return names

    def _constant(self, array: Array) -> str:
        """Named by its content, so that two graphs can share it."""
        name = f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()[:24]}"
        self._constants[name] = numpy_helper.from_array(array, name)
        return name

    def model(self, result: str) -> onnx.ModelProto:
        """Gives `result` as `vector`."""
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [result], ["vector"])],
            "encoder",
            self._inputs,
            [helper.make_tensor_value_info("vector", TensorProto.FLOAT, None)],
            list(self._constants.values()),
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def integers(*values: int) -> Array:
    return np.array(values, dtype=np.int64)


def save_graph(model: onnx.ModelProto, file: Path, beside: onnx.ModelProto | None = None) -> None:
    """ONNX Runtime maps a separate weights file into memory, so only the rows of the tokens in use are ever read.

    Constants that the model shares with one already saved `beside` it are read from that one's file.
    """
    saved = {constant.name: constant for constant in beside.graph.initializer} if beside else {}
    for constant in model.graph.initializer:
        if constant.name in saved:
            constant.CopyFrom(saved[constant.name])
    weights = file.with_suffix(".weights")
    onnx.save(model, file, save_as_external_data=True, location=weights.name, size_threshold=16_384)
    # onnx makes it private, which would lock out the user of an image whose cache was filled by another.
    if weights.exists():
        weights.chmod(file.stat().st_mode)


def quantize_columns(weights: Array) -> tuple[Array, Array]:
    """The weights as int8, whose products are exact on every CPU, and each column's scale.

    An x86 CPU without VNNI adds the products of rows 2n and 2n + 1 in 16 bits, which saturate. An input is at most
    255, so the sum fits if the two weights add up to at most 128: 127 here, and one for their rounding. That costs
    less precision than 7-bit weights, and less time than the kernel for unsigned ones.
    """
    pairs = np.add.reduceat(weights, range(0, len(weights), 2))
    scale = np.maximum(np.abs(np.vstack([weights, pairs])).max(axis=0), 1e-12) / 127
    return np.rint(weights / scale).astype(np.int8), scale
