import numpy as np
import pytest

from benchmarks.embedder import product_graph
from rag_ingest_dagster.embedding.export.graph import quantize_columns
from rag_ingest_dagster.embedding.int8 import open_session


@pytest.mark.parametrize(("rows", "depth"), [(1, 384), (9, 1536), (9, 65)])
def test_the_largest_inputs_are_multiplied_exactly(rows, depth):
    weights = np.random.default_rng(0).normal(size=(depth, 48)).astype(np.float32)
    weights[:, :3] = 1, -1, 0
    quantized, scale = quantize_columns(weights)
    left = np.full((rows, depth), 255, dtype=np.uint8)
    (product,) = open_session(product_graph(quantized)).run(None, {"left": left})
    assert (product == left.astype(int) @ quantized.astype(int)).all()
    assert (np.abs(quantized * scale - weights) <= scale * 0.501).all()


def test_only_neighbours_of_one_sign_cost_precision():
    quantized, _ = quantize_columns(np.array([[1, 1, 1], [-1, 0, 1]], dtype=np.float32))
    assert quantized.tolist() == [[127, 127, 64], [-127, 0, 64]]
