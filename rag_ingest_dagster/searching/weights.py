"""The fitted weights. `python -m benchmarks.ranking FOLDER` writes them."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

FILE = Path(__file__).with_name("weights.json")


@cache
def fitted() -> dict[str, Any]:
    weights = json.loads(FILE.read_text())
    for name in ("hidden", "bias", "output"):
        weights["replies"][name] = np.array(weights["replies"][name], dtype=np.float32)
    return weights
