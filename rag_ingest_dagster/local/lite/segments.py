"""What reads need to know of Lite's segments, worked out once for each, since a segment never changes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from milvus_lite.storage.delta_index import DeltaIndex
from milvus_lite.storage.segment import Segment
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Scores = NDArray[np.float32]

_SPARSE_ENTRY = np.dtype([("term", "<u4"), ("count", "<f4")])


class Postings:
    """An inverted index over one segment's term counts."""

    def __init__(self, packed_rows: Sequence[bytes | None]) -> None:
        entries = np.frombuffer(b"".join(row or b"" for row in packed_rows), dtype=_SPARSE_ENTRY)
        sizes = [len(row or b"") // _SPARSE_ENTRY.itemsize for row in packed_rows]
        rows = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        self.lengths = np.bincount(rows, weights=entries["count"], minlength=len(sizes)).astype(np.float32)
        order = np.argsort(entries["term"])
        self._terms, self._counts, self._rows = entries["term"][order], entries["count"][order], rows[order]

    def find(self, term: int, mask: Mask) -> tuple[NDArray[np.int32], Scores]:
        """The rows within the mask that hold the term, and how often each does."""
        # A Python integer would have numpy convert the whole array first.
        key = np.uint32(term)
        span = slice(self._terms.searchsorted(key, "left"), self._terms.searchsorted(key, "right"))
        allowed = mask[self._rows[span]]
        return self._rows[span][allowed], self._counts[span][allowed]


class SegmentView:
    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.live: Mask = np.ones(segment.num_rows, dtype=bool)
        self._postings: dict[str, Postings] = {}

    def postings(self, field: str) -> Postings:
        if field not in self._postings:
            self._postings[field] = Postings(self.segment.table.column(field).to_pylist())
        return self._postings[field]

    def cosines(self, unit_vector: Scores) -> Scores:
        return self.segment.vectors @ unit_vector / self._norms

    @cached_property
    def _norms(self) -> Scores:
        vectors = self.segment.vectors
        return np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), np.float32(1e-30))

    def in_key_order(self, mask: Mask) -> NDArray[np.intp]:
        return self._key_order[mask[self._key_order]]

    @cached_property
    def _key_order(self) -> NDArray[np.intp]:
        return np.argsort(np.array(self.segment.pks, dtype=object))

    def take(self, rows: Sequence[int], columns: Sequence[str]) -> list[dict[str, Any]]:
        return self._table.select(columns).take(rows).to_pylist()

    @cached_property
    def _table(self) -> pa.Table:
        # Arrow joins a column's chunks anew for every `take`.
        self.segment.table = self.segment.table.combine_chunks()
        return self.segment.table

    def bury(self, keys: Iterable[Any], tombstones: DeltaIndex) -> None:
        for key in keys:
            row = self.segment.find_row(key)
            if row is not None and tombstones.is_deleted(key, int(self.segment.seqs[row])):
                self.live[row] = False

    def settle_versions(self, earlier: "SegmentView") -> None:
        """Of two rows with one key the older dies. A log replayed after a crash can leave two of the same age."""
        mine, theirs = self.segment, earlier.segment
        for key in mine.pk_to_row.keys() & theirs.pk_to_row.keys():
            row, other = mine.pk_to_row[key], theirs.pk_to_row[key]
            if mine.seqs[row] >= theirs.seqs[other]:
                earlier.live[other] = False
            else:
                self.live[row] = False


def bm25(selected: Sequence[tuple[Postings, Mask]], query: Mapping[int, float], k1: float, b: float) -> list[Scores]:
    """Scores each segment's rows, by the statistics of all the selected rows together. No match scores -inf."""
    total = sum(int(mask.sum()) for _, mask in selected)
    mean_length = sum(float(postings.lengths[mask].sum()) for postings, mask in selected) / max(total, 1) or 1.0
    scores = [np.zeros(len(mask), dtype=np.float32) for _, mask in selected]
    for term, weight in query.items():
        found = [postings.find(term, mask) for postings, mask in selected]
        holders = sum(len(rows) for rows, _ in found)
        rarity = np.log1p((total - holders + 0.5) / (holders + 0.5))
        for (postings, _), (rows, counts), score in zip(selected, found, scores, strict=True):
            if len(rows):
                damping = k1 * (1 - b + b * postings.lengths[rows] / mean_length)
                score[rows] += weight * rarity * counts * (k1 + 1) / (counts + damping)
    return [np.where(score > 0, score, np.float32(-np.inf)) for score in scores]
