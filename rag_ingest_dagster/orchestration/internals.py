"""Every private name of Dagster's that we use. Each is looked up when it is needed, so the definitions load without."""

import multiprocessing
import os
import pkgutil
from contextlib import suppress
from functools import cache, partial
from multiprocessing import forkserver
from typing import Any

from sqlalchemy import Engine, create_engine

# Only `rag-ingest dev` needs this. `dagster dev` does without.
CODE_SERVER = "dagster._cli.api:grpc_command"
# Without this, checks are shown only by the job `audit`.
CHECK_TARGET = (
    "dagster._core.definitions.asset_checks.asset_check_evaluation:AssetCheckEvaluationTargetMaterializationData"
)
# Without the rest, runs only start slowly, and an idle daemon costs more.
API_SERVER = "dagster._grpc.server:DagsterApiServer"
SQLITE_STORAGES = (
    "dagster._core.storage.runs.sqlite.sqlite_run_storage",
    "dagster._core.storage.schedules.sqlite.sqlite_schedule_storage",
)
POSTGRES_STORAGES = (
    "dagster_postgres.run_storage.run_storage",
    "dagster_postgres.schedule_storage.schedule_storage",
    "dagster_postgres.event_log.event_log",
)
RUN_MODULES = (*SQLITE_STORAGES, "dagster._core.storage.event_log.sqlite", "dagster._core.execution.api")

internal = pkgutil.resolve_name


def fork_runs(preloaded: list[str]) -> None:
    """Has the code server fork each run from a process that has imported these modules."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(preloaded)
    with suppress(ImportError, AttributeError):
        initialize = internal(API_SERVER).__init__

        def initialize_forking(server: Any, *arguments: Any, **options: Any) -> None:
            initialize(server, *arguments, **options)
            server._mp_ctx = context
            forkserver.ensure_running()

        internal(API_SERVER).__init__ = initialize_forking


@cache
def _engine(url: str, _process: int, **options: Any) -> Engine:
    return create_engine(url, max_overflow=-1, **options)


def _postgres_engine(as_dagster_does: Any, url: str, token_provider: Any = None, **options: Any) -> Any:
    # Each storage hooks its own provider of passwords to its engine, so such an engine cannot be shared.
    if token_provider:
        return as_dagster_does(url, token_provider, **options)
    return _engine(url, os.getpid(), isolation_level=options.get("isolation_level"), pool_pre_ping=True)


def keep_engines() -> None:
    """Has Dagster keep its connections. Opening one for each query is most of an idle daemon's work."""
    for module in SQLITE_STORAGES:
        with suppress(ImportError, AttributeError):
            internal(module).create_engine = lambda url, **_: _engine(url, os.getpid())
    for module in POSTGRES_STORAGES:
        with suppress(ImportError, AttributeError):
            internal(module).create_pg_engine = partial(_postgres_engine, internal(module).create_pg_engine)
