"""Exact search over the selected rows of each block, by cosine or BM25."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rag_ingest_dagster.hardware import usable_cores
from rag_ingest_dagster.local.lite.blocks import Block, Mask, Place

Selection = Sequence[tuple[Block, Mask]]
Scored = tuple[Block, NDArray[np.intp], NDArray[Any]]
Ranking = list[tuple[Place, float]]

# Copying a row out costs about as much as multiplying this many where they lie.
_COPY_COST = 4
_ROWS_FOR_ONE_CORE = 50_000
_CORES = ThreadPoolExecutor(min(usable_cores(), 8), "cosines")


def by_cosine(selection: Selection, column: str, queries: NDArray[np.float32], limit: int) -> Iterator[Ranking]:
    units = queries / np.maximum(np.linalg.norm(queries, axis=1, keepdims=True), np.float32(1e-30))

    def score(block: Block, mask: Mask) -> Scored:
        (vectors, lengths), rows = block.vectors(column), np.flatnonzero(mask)
        if len(rows) * _COPY_COST < len(block):
            return block, rows, units @ vectors[rows].T / lengths[rows]
        cosines = units @ vectors.T / lengths
        return block, rows, cosines if len(rows) == len(block) else cosines[:, rows]

    each = _CORES.map if sum(len(block) for block, _ in selection) > _ROWS_FOR_ONE_CORE else map
    scored = list(each(lambda selected: score(*selected), selection))
    for query in range(len(queries)):
        yield _best([(block, rows, cosines[query]) for block, rows, cosines in scored], limit)


def by_bm25(selection: Selection, column: str, query: Mapping[int, float], k1: float, b: float, limit: int) -> Ranking:
    """By the statistics of all the selected rows together, so that how writes were batched makes no difference."""
    if not (selection and query):
        return []
    terms, weights = np.array(list(query), dtype=np.uint32), np.array(list(query.values()))
    found = [block.postings(column).find(terms, mask) for block, mask in selection]
    total = sum(np.count_nonzero(mask) for _, mask in selection)
    mean_length = sum(block.postings(column).lengths @ mask for block, mask in selection) / total or 1.0
    holders = sum(np.bincount(which, minlength=len(terms)) for which, _, _ in found)
    weights = weights * np.log1p((total - holders + 0.5) / (holders + 0.5)) * (k1 + 1)
    scored = []
    for (block, _), (which, rows, counts) in zip(selection, found, strict=True):
        if len(rows):
            damping = k1 * (1 - b + b * block.postings(column).lengths[rows] / mean_length)
            scores = np.bincount(rows, weights[which] * counts / (counts + damping))
            matching = np.flatnonzero(scores)
            scored.append((block, matching, scores[matching]))
    return _best(scored, limit)


def _best(scored: Sequence[Scored], limit: int) -> Ranking:
    """Equal scores go by key, so a longer ranking begins as a shorter one does."""
    if not (scored and limit):
        return []
    every = np.concatenate([scores for _, _, scores in scored])
    least = -np.partition(-every, limit - 1)[limit - 1] if len(every) > limit else -np.inf
    entries = []
    for block, rows, scores in scored:
        # Not `>=`, which no row would pass if the last place went to a vector that is not a number.
        kept = np.flatnonzero(~(scores < least) & np.isfinite(scores))
        pairs = zip(rows[kept].tolist(), scores[kept].tolist(), strict=True)
        entries += [(-score, block.keys[row], row, block) for row, score in pairs]
    return [((block, row), -negated) for negated, _, row, block in heapq.nsmallest(limit, entries)]
