"""The few sample files that Python alone cannot write."""

import lzma
from pathlib import Path


def sample(name: str) -> bytes:
    return lzma.decompress((Path(__file__).parents[1] / "text/extraction/samples" / f"{name}.xz").read_bytes())
