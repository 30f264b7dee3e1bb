"""Lite's collection, with its reads answered from columns in memory. Its files and protocol stay Lite's own.

As it ships, Lite walks every row in Python for each search, query and delete by filter, so one new message costs as
much as the corpus is large. It also takes BM25's statistics from each segment alone: the rarest word scores next to
nothing in a small, fresh segment, and the ranking depends on how writes were batched.

This needs some of Lite's private names, which `private_names.py` lists. The tests compare both classes' answers.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from milvus_lite.constants import DEFAULT_PARTITION, PARTITION_KEY_BUCKET_PREFIX
from milvus_lite.engine.operation import InsertOp, Operation
from milvus_lite.engine.projection import build_projection_plan, decode_meta, project_record

from rag_ingest_dagster.local.lite.blocks import Blocks, Place
from rag_ingest_dagster.local.lite.durable import DurableCollection
from rag_ingest_dagster.local.lite.filtering import narrowing
from rag_ingest_dagster.local.lite.ranking import Ranking, Selection, by_bm25, by_cosine
from rag_ingest_dagster.local.lite.words import count_terms

Row = dict[str, Any]

SEARCH_REFINEMENTS = ("group_by_field", "radius", "range_filter", "ranker")


class ColumnarCollection(DurableCollection):
    blocks: Blocks

    def write_columns(self, columns: dict[str, pa.Array]) -> None:
        """Upserts whole rows that are known to be valid. BM25's columns are added here."""
        for function in self._schema.functions:
            (source,), (output,) = function.input_field_names, function.output_field_names
            texts = columns[source].fill_null("").to_numpy(zero_copy_only=False)
            columns[output] = count_terms(texts, self._bm25_analyzers[output])
        count = len(columns[self._pk_name])
        columns["_seq"] = pa.array(np.arange(self._next_seq, self._next_seq + count, dtype=np.uint64))
        self._next_seq += count
        if self._partition_key_field:
            keys = columns[self._partition_key_field].dictionary_encode(null_encoding="encode")
            columns["_partition"] = pa.array(map(self._bucket, keys.dictionary.to_pylist())).take(keys.indices)
        else:
            columns["_partition"] = pa.repeat(DEFAULT_PARTITION, count)
        schema = self._wal_data_schema
        batch = pa.RecordBatch.from_arrays([columns[name] for name in schema.names], schema=schema)
        # Lite goes by each row's own partition, so one entry in the log serves them all.
        self._apply(InsertOp(DEFAULT_PARTITION, batch))
        if self._should_flush():
            self._trigger_flush()

    def places(
        self, expr: str | None, partitions: list[str] | None, timezone: str | None, end: int | None, *, by_key: bool
    ) -> list[Place]:
        """The first rows that meet the filter."""
        self._require_loaded()
        places: list[Place] = []
        for block, mask in self._select(expr, partitions, timezone):
            rows = block.key_order[mask[block.key_order]] if by_key else np.flatnonzero(mask)
            places += [(block, row) for row in rows[:end].tolist()]
        if by_key:
            places.sort(key=lambda place: place[0].keys[place[1]])
        return places[:end]

    def rank(self, queries: list[Any], limit: int, field: str, metric: str, **scope: Any) -> list[Ranking] | None:
        """Higher is better. Gives None for a metric that is left to Lite."""
        self._require_loaded()
        if metric != "BM25" and (metric != "COSINE" or isinstance(queries[0], str)):
            return None
        selection = self._select(scope.get("expr"), scope.get("partition_names"), scope.get("timezone"))
        if metric == "COSINE":
            return list(by_cosine(selection, field, np.asarray(queries, dtype=np.float32), limit))
        tuning = index.build_params if (index := self._index_specs.get(field)) else {}
        k1, b = float(tuning.get("bm25_k1", 1.5)), float(tuning.get("bm25_b", 0.75))
        return [
            by_bm25(selection, field, terms, k1, b, limit) for terms in self._prepare_sparse_queries(queries, field)
        ]

    def query(
        self,
        expr: str | None = None,
        output_fields: list[str] | None = None,
        partition_names: list[str] | None = None,
        limit: int | None = None,
        offset: int = 0,
        timezone: str | None = None,
        order_by_pk: bool = False,
    ) -> list[Row]:
        places = self.places(
            expr, partition_names, timezone, None if limit is None else offset + limit, by_key=order_by_pk
        )
        return self._rows(places[offset:], output_fields, "query")

    def get(
        self,
        pks: list[Any],
        partition_names: list[str] | None = None,
        expr: str | None = None,
        output_fields: list[str] | None = None,
        timezone: str | None = None,
    ) -> list[Row]:
        self._require_loaded()
        masks = dict(self._select(expr, partition_names, timezone))
        places = [(block, row) for block, row in self.blocks.find(pks) if block in masks and masks[block][row]]
        return self._rows(places, output_fields, "get")

    def search(
        self, query_vectors: list[Any], top_k: int = 10, metric_type: str | None = None, **options: Any
    ) -> list[list[Row]]:
        field = self._resolve_anns_field(options.get("anns_field"))
        metric, offset = self.resolve_search_metric(field, metric_type), options.get("offset", 0)
        # Lite refines what `_search_sparse` finds.
        if metric == "BM25" or not query_vectors:
            return super().search(query_vectors, top_k, metric_type, **options)
        plain = all(options.get(name) is None for name in SEARCH_REFINEMENTS)
        if plain and (rankings := self.rank(query_vectors, offset + top_k, field, metric, **options)):
            return [self._hits(ranking[offset:], options.get("output_fields"), 1) for ranking in rankings]
        # Lite's own search reads its files, which stay in memory until the next write.
        self.flush()
        super()._refresh_segment_cache()
        return super().search(query_vectors, top_k, metric_type, **options)

    def compact(self) -> None:
        """Takes every deleted or replaced row out of the log and the files."""
        live = [block.versions[block.live] for block in self.blocks.all]
        self._keep_only(pa.array(np.concatenate(live) if live else [], pa.uint64()))
        self._segment_cache: dict[Any, Any] = {}

    def drop_partition(self, partition_name: str) -> None:
        self.flush()
        super().drop_partition(partition_name)
        self._load_blocks()

    def _search_sparse(
        self, query_vectors: list[Any], vector_field: str, top_k: int, metric_type: str, **options: Any
    ) -> list[list[Row]]:
        rankings = self.rank(query_vectors, top_k, vector_field, metric_type, **options)
        if rankings is None:
            return super()._search_sparse(query_vectors, vector_field, top_k, metric_type, **options)
        # The caller expects distances, in which less is better.
        return [self._hits(ranking, options["output_fields"], -1) for ranking in rankings]

    def _get_raw(self, pk: Any) -> Row | None:
        return next(iter(self._rows(self.blocks.find([pk]), None, "get")), None)

    def _num_entities(self, partition_names: list[str] | None, expr: str = "", timezone: str | None = None) -> int:
        return sum(int(mask.sum()) for _, mask in self._select(expr, partition_names, timezone))

    def _apply(self, op: Operation) -> None:
        super()._apply(op)
        self._segment_cache = {}
        if isinstance(op, InsertOp):
            self.blocks.add(op.batch)
        else:
            self.blocks.bury(dict.fromkeys(op.batch.column(self._pk_name).to_pylist(), op.seq))
        self.blocks.tidy()

    def _refresh_segment_cache(self) -> None:
        """Lite calls this first when it has recovered, and again when its files change, which reads ignore."""
        if not hasattr(self, "blocks"):
            self._load_blocks()

    def _load_blocks(self) -> None:
        schema, deleted_at = self._wal_data_schema, self._delta_index.snapshot
        self.blocks = Blocks(schema, self._pk_name)
        for partition, rows, deletes in self._stored():
            if rows:
                rows = rows.append_column("_partition", pa.repeat(partition, len(rows)))
                for batch in rows.select(schema.names).cast(schema).combine_chunks().to_batches():
                    self.blocks.add(batch)
            for key, version in zip(*deletes.to_pydict().values(), strict=True) if deletes else ():
                deleted_at[key] = max(version, deleted_at.get(key, 0))
        self.blocks.bury(deleted_at)
        self.blocks.tidy()

    def _bucket(self, partition_key: object) -> str:
        digest = hashlib.md5(str(partition_key).encode(), usedforsecurity=False).hexdigest()
        return f"{PARTITION_KEY_BUCKET_PREFIX}{int(digest, 16) % self._num_partition_buckets}"

    def _select(self, expr: str | None, partitions: list[str] | None, timezone: str | None) -> Selection:
        """The live rows that meet the filter, in each block that has any."""
        indexed = {
            function.input_field_names[0]: (output, self._bm25_analyzers[output])
            for function in self._schema.functions
            if (output := function.output_field_names[0]) in self._bm25_analyzers
        }
        narrow = (
            narrowing(self._compile_filter(expr, timezone=timezone), self._wal_data_schema, indexed) if expr else None
        )
        selection = []
        for block in self.blocks.all:
            mask = block.live & block.holding("_partition", partitions) if partitions else block.live
            if (mask := narrow(block, mask) if narrow else mask).any():
                selection.append((block, mask))
        return selection

    def _hits(self, ranking: Ranking, fields: list[str] | None, sign: int) -> list[Row]:
        entities = self._rows([place for place, _ in ranking], fields, "search")
        return [
            {"id": block.keys[row], "distance": sign * score, "entity": entity}
            for ((block, row), score), entity in zip(ranking, entities, strict=True)
        ]

    def _rows(self, places: Sequence[Place], fields: list[str] | None, api_kind: str) -> list[Row]:
        plan = build_projection_plan(fields, self._schema, api_kind=api_kind)
        columns = list({self._pk_name, *plan.response_schema_fields})
        if not self._schema.enable_dynamic_field:
            return self.blocks.take(places, columns).to_pylist()
        rows = self.blocks.take(places, [*columns, "$meta"]).to_pylist()
        return [project_record(decode_meta(row.pop("$meta")) | row, self._schema, plan) for row in rows]
