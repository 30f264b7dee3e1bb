"""Dagster's own code server, made to fork each run from a process that has already imported everything.

A run is still a process of its own, but it starts in a tenth of a second where a new interpreter needs several.
"""

from rag_ingest_dagster.orchestration import internals

_PRELOADED = [
    "__main__",
    "rag_ingest_dagster.orchestration.build",
    "rag_ingest_dagster.embedding.loading",
    "rag_ingest_dagster.embedding.custom",
    "rag_ingest_dagster.stores.vectors.milvus",
    "rag_ingest_dagster.stores.graph.ladybug",
    "rag_ingest_dagster.text.extraction.isolation",
    *internals.RUN_MODULES,
    "sqlalchemy.dialects.sqlite",
    "onnxruntime",
    "pandas",
    "pyarrow.parquet",
    "tokenizers",
]

# The second is this module's name in the process of a run.
if __name__ in ("__main__", "__mp_main__"):
    internals.keep_engines()
if __name__ == "__main__":
    internals.fork_runs(_PRELOADED)
    internals.internal(internals.CODE_SERVER)()
