"""Dagster's own code server, made to fork each run from a process that has already imported everything.

A run is still a process of its own, but it starts in a tenth of a second where a new interpreter needs several.
"""

import multiprocessing
from multiprocessing import forkserver
from typing import Any

from dagster._cli.api import grpc_command
from dagster._grpc.server import DagsterApiServer

from rag_ingest_dagster.orchestration.kept_engines import keep_engines

_PRELOADED = [
    "__main__",
    "rag_ingest_dagster.orchestration.build",
    "rag_ingest_dagster.embedding.loading",
    "rag_ingest_dagster.embedding.custom",
    "rag_ingest_dagster.stores.vectors.milvus",
    "rag_ingest_dagster.stores.graph.ladybug",
    "rag_ingest_dagster.text.extraction.isolation",
    "dagster._core.storage.event_log.sqlite",
    "dagster._core.storage.runs.sqlite",
    "dagster._core.storage.schedules.sqlite",
    "dagster._core.execution.api",
    "sqlalchemy.dialects.sqlite",
    "onnxruntime",
    "pandas",
    "pyarrow.parquet",
    "tokenizers",
]


def fork_runs() -> None:
    """Dagster has no setting for this. Should it rename the attribute, runs only start slowly again."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    initialize = DagsterApiServer.__init__

    def initialize_forking(server: Any, *arguments: Any, **options: Any) -> None:
        initialize(server, *arguments, **options)
        server._mp_ctx = context
        forkserver.ensure_running()

    DagsterApiServer.__init__ = initialize_forking  # type: ignore[method-assign,assignment]


# The second is this module's name in the process of a run.
if __name__ in ("__main__", "__mp_main__"):
    keep_engines()
if __name__ == "__main__":
    fork_runs()
    grpc_command()
