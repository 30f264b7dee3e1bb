"""The disk's side of Lite's collection: its log, files and manifest, in Lite's own formats.

A write is durable once it is in the log. Moving the log into files, and merging those, is done in the background.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from milvus_lite.engine.collection import Collection
from milvus_lite.engine.flush import execute_flush
from milvus_lite.engine.operation import Operation
from milvus_lite.storage.memtable import MemTable
from milvus_lite.storage.wal import WAL

from rag_ingest_dagster.domain.durability import sync_to_disk

# A start after a crash replays this much.
_LOG_BYTES = 16 * 1024 * 1024


class DurableCollection(Collection):
    _wal: WAL
    _memtable: MemTable

    def flush(self) -> None:
        super().flush()
        self._wait_for_bg()

    def _stored(self) -> Iterator[tuple[str, pa.Table | None, pa.Table | None]]:
        """Partitions, with rows or deletes of theirs: from the files, and then from the log."""
        for partition, paths in self._manifest.get_all_data_files().items():
            for path in paths:
                if (file := Path(self._data_dir, "partitions", partition, path)).exists():
                    yield partition, pq.ParquetFile(file).read(use_threads=False), None
        for partition, tables in _columnar(self._memtable).flush().items():
            yield partition, *tables

    def _keep_only(self, versions: pa.Array) -> None:
        """Empties the log, and writes again each file that has a row whose `_seq` is not among these."""
        self._trigger_flush()
        self._wait_for_bg()
        draft = Path(self._data_dir, "compacting.tmp")
        draft.unlink(missing_ok=True)
        with self._maintenance_lock:
            for partition, paths in self._manifest.get_all_data_files().items():
                for path in list(paths):
                    if not (file := Path(self._data_dir, "partitions", partition, path)).exists():
                        continue
                    stored = pq.ParquetFile(file)
                    kept = pc.is_in(stored.read(["_seq"])["_seq"], versions)
                    if not pc.any(kept).as_py():
                        self._manifest.remove_data_files(partition, [path])
                        self._manifest.save()
                        file.unlink()
                    elif not pc.all(kept).as_py():
                        # The name only bounds the rows' versions, so it stays right for fewer rows.
                        SyncedParquet.write_table(stored.read(use_threads=False).filter(kept), str(draft))
                        draft.replace(file)
                        sync_to_disk(file.parent)

    def _apply(self, op: Operation) -> None:
        # The ledger forgets its work once we have answered, so a power cut must not take the write away.
        self._wal._sync_mode = "batch"
        with _ending_on_failure():
            before = self._wal.data_path, self._wal.delta_path
            super()._apply(op)
            if before != (self._wal.data_path, self._wal.delta_path):
                sync_to_disk(self._wal.wal_dir)

    def _should_flush(self) -> bool:
        return self._recovered_wal_bytes + self._wal.size_bytes >= _LOG_BYTES

    def _trigger_flush(self) -> None:
        rows, log = _columnar(self._memtable), self._wal
        self._memtable, self._recovered_wal_bytes = MemTable(self._schema), 0
        self._wal = WAL(log.wal_dir, self._wal_data_schema, self._wal_delta_schema, log.number + 1)
        self._bg_executor.submit(self._checkpoint, rows, log)

    def _checkpoint(self, rows: MemTable, log: WAL) -> None:
        with _ending_on_failure(), self._maintenance_lock:
            execute_flush(rows, log, self._data_dir, self._schema, self._manifest, self._delta_index, log.number + 1)
        if not self._bg_closed:
            self._bg_compact_and_index()
        pa.default_memory_pool().release_unused()

    def _build_or_load_segment_index(self, seg: Any, spec: Any) -> None:
        """Searches here are exact and need no index file. One cut short by a kill would never load again."""


class SyncedParquet:
    """Stands in for `pyarrow.parquet` in Lite, which deletes a log without syncing the files that replace it."""

    read_table = staticmethod(pq.read_table)

    @staticmethod
    def write_table(table: pa.Table, path: str) -> None:
        # A vector's numbers come from 16 bits, so with like bytes side by side they pack to under half.
        split = [f"{each.name}.list.element" for each in table.schema if pa.types.is_fixed_size_list(each.type)]
        packing = {"compression": "zstd", "use_byte_stream_split": split}
        # Lite reads whole files, so statistics and dictionaries would only cost time.
        pq.write_table(table, path, use_dictionary=False, write_statistics=False, **packing)
        for each in (Path(path), *Path(path).parents[:3]):
            sync_to_disk(each)


class _ColumnarMemTable(MemTable):
    """Lite would turn every number of every vector into a Python object on its way to a file."""

    @cached_property
    def _whole(self) -> tuple[pa.Table, list[int]]:
        table = pa.Table.from_batches(self._insert_batches).select(self._data_schema.names).combine_chunks()
        return table, np.cumsum([0, *map(len, self._insert_batches)]).tolist()

    def _build_data_table(self, rows: list[tuple[int, int]]) -> pa.Table:
        table, starts = self._whole
        return table.take([starts[batch] + row for batch, row in rows])


def _columnar(memtable: MemTable) -> MemTable:
    twin = _ColumnarMemTable(memtable._schema)
    twin.__dict__.update(vars(memtable))
    return twin


@contextmanager
def _ending_on_failure() -> Iterator[None]:
    """Nothing after a torn entry of a log is read, and a later checkpoint deletes earlier logs: so start anew."""
    try:
        yield
    except Exception:
        logging.exception("cannot write to disk")
        os._exit(1)
