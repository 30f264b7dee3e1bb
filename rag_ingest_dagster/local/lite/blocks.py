"""A collection's rows in memory, as a few blocks of columns. Every read is answered from here, and none from disk.

A block never changes, but for which of its rows are live, so what a read works out about it is kept. Each write adds
a block, and small ones are merged: their number grows with the logarithm of the rows, and then by one per full block.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rag_ingest_dagster.local.lite.words import Postings

Mask = NDArray[np.bool_]

# No request is answered during a merge, so a full block is one that is copied in some tens of milliseconds.
_FULL_ROWS = 16_384
_TINY_ROWS = 64
_MERGE_RATIO = 4


class Block:
    def __init__(self, batch: pa.RecordBatch, keys: list[Any]) -> None:
        self.batch, self.keys = batch, keys
        self.row_of = dict(zip(keys, range(len(keys)), strict=True))
        self.live: Mask = np.ones(len(keys), dtype=bool)
        if len(self.row_of) < len(keys):
            self.live = np.isin(np.arange(len(keys)), list(self.row_of.values()))
        self._postings: dict[str, Postings] = {}
        self._codes: dict[str, tuple[dict[str, int], NDArray[np.int32]]] = {}
        self._vectors: dict[str, tuple[NDArray[np.float32], NDArray[np.float32]]] = {}

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def versions(self) -> NDArray[np.uint64]:
        return self.batch.column("_seq").to_numpy()

    @cached_property
    def filled(self) -> set[str]:
        """The columns in which some row has a value."""
        return {name for name in self.batch.schema.names if self.batch.column(name).null_count < len(self)}

    @cached_property
    def key_order(self) -> NDArray[np.intp]:
        return np.argsort(np.array(self.keys, dtype=object))

    def postings(self, column: str) -> Postings:
        if column not in self._postings:
            self._postings[column] = Postings(self.batch.column(column))
        return self._postings[column]

    def vectors(self, column: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """One in each row, and their lengths."""
        if column not in self._vectors:
            vectors = self.batch.column(column).flatten().to_numpy().reshape(len(self), -1)
            lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
            self._vectors[column] = vectors, np.maximum(lengths, np.float32(1e-30))
        return self._vectors[column]

    def holding(self, column: str, values: Collection[str]) -> Mask:
        """The rows, live or not, whose text in that column is one of these."""
        if column not in self._codes:
            encoded = self.batch.column(column).dictionary_encode(null_encoding="encode")
            distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
            self._codes[column] = dict(zip(distinct, range(len(distinct)), strict=True)), encoded.indices.to_numpy()
        code_of, codes = self._codes[column]
        present = [code_of[value] for value in values if value in code_of]
        if len(present) < 2:
            return codes == (present[0] if present else -1)
        wanted = np.zeros(len(code_of), dtype=bool)
        wanted[present] = True
        return wanted[codes]


Place = tuple[Block, int]


class Blocks:
    """Of the rows that bear one key, at most one is live: the latest, unless a later delete has buried it."""

    def __init__(self, schema: pa.Schema, key_column: str) -> None:
        self.all: list[Block] = []
        self._schema, self._key_column = schema, key_column

    def add(self, batch: pa.RecordBatch) -> None:
        new = Block(batch, batch.column(self._key_column).to_numpy(zero_copy_only=False).tolist())
        for old in self.all:
            for key in old.row_of.keys() & new.row_of.keys():
                row, old_row = new.row_of[key], old.row_of[key]
                # Files are not read in the order of their rows, and a replayed log can repeat a row of a file.
                if new.versions[row] >= old.versions[old_row]:
                    old.live[old_row] = False
                else:
                    new.live[row] = False
        self.all.append(new)

    def bury(self, deleted_at: dict[Any, int]) -> None:
        for block in self.all:
            for key in block.row_of.keys() & deleted_at.keys():
                if block.versions[row := block.row_of[key]] < deleted_at[key]:
                    block.live[row] = False

    def tidy(self) -> None:
        """Merges small blocks, and frees the dead rows of one that has more dead than live."""
        groups: list[tuple[list[Block], int]] = []
        for block in self.all:
            if not (rows := int(np.count_nonzero(block.live))):
                continue
            group = [block]
            while groups and groups[-1][1] <= min(max(_MERGE_RATIO * rows, _TINY_ROWS), _FULL_ROWS - rows):
                earlier, earlier_rows = groups.pop()
                group, rows = earlier + group, earlier_rows + rows
            groups.append((group, rows))
        self.all = [
            group[0] if len(group) == 1 and 2 * rows >= len(group[0]) else _merged(group) for group, rows in groups
        ]

    def find(self, keys: Sequence[Any]) -> list[Place]:
        """The live rows of these keys, in their order."""
        found: dict[Any, Place] = {}
        for block in self.all:
            rows = ((key, block.row_of[key]) for key in block.row_of.keys() & keys)
            found |= {key: (block, row) for key, row in rows if block.live[row]}
        return [found[key] for key in keys if key in found]

    def take(self, places: Sequence[Place], columns: list[str]) -> pa.RecordBatch:
        rows, positions = defaultdict(list), defaultdict(list)
        for position, (block, row) in enumerate(places):
            rows[block].append(row)
            positions[block].append(position)
        parts = [block.batch.select(columns).take(np.array(some)) for block, some in rows.items()]
        if len(parts) < 2:
            return parts[0] if parts else pa.RecordBatch.from_pylist([], self._schema).select(columns)
        return pa.concat_batches(parts).take(np.argsort(np.concatenate(list(positions.values()))))


def _merged(blocks: list[Block]) -> Block:
    parts = [block.batch if block.live.all() else block.batch.filter(block.live) for block in blocks]
    keys = [key for block in blocks for key in compress(block.keys, block.live.tolist())]
    return Block(pa.concat_batches(parts), keys)
