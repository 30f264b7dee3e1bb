"""The names of Milvus Lite that this package reads, overrides or replaces, and that Lite does not promise to keep.

That is why its version is pinned. A test fails if one of them is gone, or if this package uses one that is not here.
"""

PRIVATE_NAMES = {
    "milvus_lite.engine.collection.Collection": """
        _apply _bg_closed _bg_compact_and_index _bg_executor _bm25_analyzers _build_or_load_segment_index
        _compile_filter _data_dir _delta_index _get_raw _index_specs _maintenance_lock _manifest _memtable _next_seq
        _num_entities _num_partition_buckets _partition_key_field _pk_name _prepare_sparse_queries _recovered_wal_bytes
        _refresh_segment_cache _require_loaded _resolve_anns_field _schema _search_sparse _segment_cache _should_flush
        _trigger_flush _wait_for_bg _wal _wal_data_schema _wal_delta_schema
    """,
    "milvus_lite.storage.memtable.MemTable": "_build_data_table _data_schema _insert_batches _schema",
    "milvus_lite.storage.wal.WAL": "_sync_mode",
    "milvus_lite.adapter.grpc.servicer.MilvusServicer": "_build_ids_proto _extract_pks_from_expr _get_collection",
    # The server replaces these as it starts.
    "milvus_lite.db": "Collection",
    "milvus_lite.search.filter.tokens": "_read_string",
    "milvus_lite.storage.data_file": "pq",
    "milvus_lite.storage.delta_file": "pq",
}
