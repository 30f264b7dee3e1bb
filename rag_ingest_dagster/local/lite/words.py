"""Term counts, in the packed form in which Lite stores a sparse vector, and an inverted index over them."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
from milvus_lite.analyzer.hash import term_to_id
from milvus_lite.analyzer.protocol import Analyzer
from numpy.typing import NDArray

_ENTRY = np.dtype([("term", "<u4"), ("count", "<f4")])

# Lite hashes a word in Python, a byte at a time.
_term_id = lru_cache(maxsize=200_000)(term_to_id)


def terms_of(text: str, analyzer: Analyzer) -> NDArray[np.uint32]:
    return np.unique(np.fromiter(map(_term_id, analyzer.tokenize(text)), dtype=np.uint32))


def count_terms(texts: Sequence[str], analyzer: Analyzer) -> pa.Array:
    words = [analyzer.tokenize(text) for text in texts]
    terms = np.fromiter(map(_term_id, chain.from_iterable(words)), dtype=np.int64)
    rows = np.repeat(np.arange(len(texts), dtype=np.int64), list(map(len, words)))
    pairs, counts = np.unique(rows << 32 | terms, return_counts=True)
    entries = np.empty(len(pairs), dtype=_ENTRY)
    entries["term"], entries["count"] = pairs & 0xFFFFFFFF, counts
    offsets = (pairs >> 32).searchsorted(np.arange(len(texts) + 1)).astype(np.int32) * _ENTRY.itemsize
    return pa.Array.from_buffers(
        pa.binary(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(entries.tobytes())]
    )


class Postings:
    def __init__(self, packed: pa.Array) -> None:
        _, offset_bytes, data = packed.buffers()
        offsets = np.frombuffer(offset_bytes, dtype=np.int32)[packed.offset :][: len(packed) + 1]
        entries = np.frombuffer(memoryview(data or b"")[offsets[0] : offsets[-1]], dtype=_ENTRY)
        rows = np.repeat(np.arange(len(packed), dtype=np.int32), np.diff(offsets) // _ENTRY.itemsize)
        self.lengths = np.bincount(rows, weights=entries["count"], minlength=len(packed))
        order = np.argsort(entries["term"])
        self._terms, self._counts, self._rows = entries["term"][order], entries["count"][order], rows[order]

    def find(
        self, terms: NDArray[np.uint32], mask: NDArray[np.bool_]
    ) -> tuple[NDArray[np.intp], NDArray[np.int32], NDArray[np.float32]]:
        """For each of the terms in each row within the mask: which term it is, the row, and how often it is there."""
        starts = self._terms.searchsorted(terms, "left")
        sizes = self._terms.searchsorted(terms, "right") - starts
        which = np.repeat(np.arange(len(terms)), sizes)
        entries = np.arange(len(which)) + (starts - (np.cumsum(sizes) - sizes))[which]
        allowed = mask[self._rows[entries]]
        entries = entries[allowed]
        return which[allowed], self._rows[entries], self._counts[entries]
