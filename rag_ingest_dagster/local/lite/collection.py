"""Lite's collection, with its reads done on whole columns. Its files, writes and protocol stay Lite's own.

As it ships, Lite walks every row in Python for each search, query and delete by filter, so one new message costs as
much as the corpus is large. It also takes BM25's statistics from each segment alone: the rarest word scores next to
nothing in a small, fresh segment, and the ranking depends on how writes were batched.

This overrides private methods, so Lite's version is pinned and the tests compare both classes' answers.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from milvus_lite.engine.collection import Collection
from milvus_lite.engine.projection import build_projection_plan, project_record
from milvus_lite.search.filter import evaluate_mask
from milvus_lite.storage.segment import Segment

from rag_ingest_dagster.local.lite.segments import Mask, Scores, SegmentView, bm25

Row = dict[str, Any]
Place = tuple[SegmentView, int]

_SEARCH_REFINEMENTS = ("group_by_field", "radius", "range_filter", "ranker")


class ColumnarCollection(Collection):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._views: dict[Segment, SegmentView] = {}
        self._deleted_since_read: set[Any] = set()
        self._snapshot: tuple[tuple[Segment, ...], Any] | None = None
        super().__init__(*args, **kwargs)

    def delete(self, pks: list[Any], partition_name: str | None = None) -> int:
        self._deleted_since_read.update(pks)
        return super().delete(pks, partition_name)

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
        self._require_loaded()
        end = None if limit is None else offset + limit
        places: list[Place] = []
        for view, mask in self._select(expr, partition_names, timezone):
            rows = view.in_key_order(mask) if order_by_pk else np.flatnonzero(mask)
            places += [(view, row) for row in rows[:end].tolist()]
        if order_by_pk:
            places.sort(key=lambda place: place[0].segment.pks[place[1]])
        return self._rows(places[offset:end], output_fields, "query")

    def search(
        self, query_vectors: list[Any], top_k: int = 10, metric_type: str | None = None, **options: Any
    ) -> list[list[Row]]:
        field = self._resolve_anns_field(options.get("anns_field"))
        if (
            field != self._vector_name
            or self.resolve_search_metric(field, metric_type) != "COSINE"
            or options.get("offset")
            or any(options.get(name) is not None for name in _SEARCH_REFINEMENTS)
        ):
            self.flush()
            return super().search(query_vectors, top_k, metric_type, **options)
        self._require_loaded()
        selected = self._select(options.get("expr"), options.get("partition_names"), options.get("timezone"))
        results = []
        for vector in np.asarray(query_vectors, dtype=np.float32):
            unit = vector / (np.linalg.norm(vector) or 1)
            scores = [np.where(mask, view.cosines(unit), np.float32(-np.inf)) for view, mask in selected]
            results.append(self._best([view for view, _ in selected], scores, top_k, options.get("output_fields")))
        return results

    def _search_sparse(
        self,
        query_vectors: list[Any],
        vector_field: str,
        top_k: int,
        metric_type: str,
        partition_names: list[str] | None,
        expr: str | None,
        output_fields: list[str] | None,
        timezone: str | None = None,
    ) -> list[list[Row]]:
        if metric_type != "BM25":
            return super()._search_sparse(
                query_vectors, vector_field, top_k, metric_type, partition_names, expr, output_fields, timezone
            )
        index = self._index_specs.get(vector_field)
        tuning = index.build_params if index else {}
        k1, b = float(tuning.get("bm25_k1", 1.5)), float(tuning.get("bm25_b", 0.75))
        selected = self._select(expr, partition_names, timezone)
        postings = [(view.postings(vector_field), mask) for view, mask in selected]
        results = []
        for terms in self._prepare_sparse_queries(query_vectors, vector_field):
            hits = self._best([view for view, _ in selected], bm25(postings, terms, k1, b), top_k, output_fields)
            # The caller expects distances, in which less is better.
            results.append([hit | {"distance": -hit["distance"]} for hit in hits])
        return results

    def _num_entities(self, partition_names: list[str] | None) -> int:
        return sum(int(mask.sum()) for _, mask in self._select(None, partition_names, None))

    def _build_or_load_segment_index(self, seg: Segment, spec: Any) -> None:
        """Searches here are exact and need no index file. One cut short by a kill would never load again."""

    def _trigger_flush(self) -> None:
        try:
            super()._trigger_flush()
        except OSError:
            # Lite has dropped the rows from memory, and its next flush would delete their log. A restart replays it.
            logging.exception("cannot write a segment")
            os._exit(1)

    def _refresh_segment_cache(self) -> None:
        self._snapshot = None
        super()._refresh_segment_cache()

    def _read_snapshot(self) -> tuple[tuple[Segment, ...], Any]:
        """Lite would copy every tombstone again for each row of an upsert."""
        with self._maintenance_lock:
            if self._snapshot is None:
                self._snapshot = super()._read_snapshot()
            return self._snapshot

    def _current_views(self) -> list[SegmentView]:
        # With nothing left in memory, a read has only segments to look at.
        self.flush()
        segments, tombstones = self._read_snapshot()
        views = {segment: self._views[segment] for segment in segments if segment in self._views}
        for view in views.values():
            view.bury(view.segment.pk_to_row.keys() & self._deleted_since_read, tombstones)
        for segment in segments:
            if segment not in views:
                view = SegmentView(segment)
                view.bury(segment.pks, tombstones)
                for earlier in views.values():
                    view.settle_versions(earlier)
                views[segment] = view
        self._views = views
        self._deleted_since_read.clear()
        return list(views.values())

    def _select(
        self, expr: str | None, partitions: list[str] | None, timezone: str | None
    ) -> list[tuple[SegmentView, Mask]]:
        """The live rows that meet the filter, in each segment that has any."""
        condition = self._compile_filter(expr, timezone=timezone) if expr else None
        masks = (
            (view, view.live & evaluate_mask(condition, view.segment.table) if condition else view.live)
            for view in self._current_views()
            if not partitions or view.segment.partition in partitions
        )
        return [(view, mask) for view, mask in masks if mask.any()]

    def _best(
        self, views: Sequence[SegmentView], scores: Sequence[Scores], top_k: int, fields: list[str] | None
    ) -> list[Row]:
        ranked = []
        for view, score in zip(views, scores, strict=True):
            rows = np.argpartition(-score, top_k)[:top_k] if len(score) > top_k else np.arange(len(score))
            rows = rows[np.isfinite(score[rows])]
            ranked += [(float(score[row]), view.segment.pks[row], (view, row)) for row in rows.tolist()]
        ranked = sorted(ranked, key=lambda entry: (-entry[0], entry[1]))[:top_k]
        entities = self._rows([place for *_, place in ranked], fields, "search")
        return [
            {"id": key, "distance": score, "entity": entity}
            for (score, key, _), entity in zip(ranked, entities, strict=True)
        ]

    def _rows(self, places: Sequence[Place], fields: list[str] | None, api_kind: Any) -> list[Row]:
        plan = build_projection_plan(fields, self._schema, api_kind=api_kind)
        if self._schema.enable_dynamic_field:
            return [project_record(view.segment.row_to_dict(row), self._schema, plan) for view, row in places]
        columns = list({self._pk_name, *plan.response_schema_fields})
        wanted = defaultdict(list)
        for view, row in places:
            wanted[view].append(row)
        taken = {view: iter(view.take(rows, columns)) for view, rows in wanted.items()}
        return [next(taken[view]) for view, _ in places]
