"""Makes Dagster keep its connections to SQLite, in the processes that `dev` starts.

Dagster builds a new engine for each query, and so opens the file and compiles the statement each time. That is most of
what an idle daemon does. It has no setting for this; should the name go, an idle `dev` only costs more again.
"""

import os
from functools import cache
from typing import Any

from dagster._core.storage.runs.sqlite import sqlite_run_storage
from dagster._core.storage.schedules.sqlite import sqlite_schedule_storage
from sqlalchemy import Engine, create_engine


@cache
def _engine(url: str, _process: int) -> Engine:
    return create_engine(url, max_overflow=-1)


def _kept_engine(url: str, **_: Any) -> Engine:
    return _engine(url, os.getpid())


def keep_engines() -> None:
    for module in (sqlite_run_storage, sqlite_schedule_storage):
        vars(module)["create_engine"] = _kept_engine
