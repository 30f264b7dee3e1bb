"""Searches from within an application's own process."""

import atexit
import os
import threading
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from rag_ingest_dagster.engine.migration import migration_needed
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.searching.matches import Matches
from rag_ingest_dagster.searching.options import RequestError
from rag_ingest_dagster.searching.requests import OPTIONS, read_filters
from rag_ingest_dagster.settings import Settings, load_settings

_opened: list[tuple[tuple[Settings, int, int], Services]] = []
_opening = threading.Lock()
# A connection does not survive a fork.
os.register_at_fork(after_in_child=_opened.clear)


def search(
    query: str,
    team_id: str,
    *,
    filters: Mapping[str, Any] | None = None,
    settings: Settings | None = None,
    embedder: Any = None,
    store: Any = None,
    **options: Any,
) -> Matches:
    """Takes the options of `POST /rag/search_docs`. A filter may stand in `filters`, or be an argument of its own."""
    if not isinstance(query, str):
        raise RequestError("query must be a string")
    if team_id is None or not str(team_id).strip():
        raise RequestError("team_id is empty")
    # Any other would be searched under its printed form, and find nothing.
    if not isinstance(team_id, str | int | UUID):
        raise RequestError("team_id must be one team's id")
    if not isinstance(filters, Mapping | None):
        raise RequestError("filters must be a mapping of names to values")
    for name in ("expand", "rerank", "group", "explain"):
        if isinstance(options.get(name), str):
            raise RequestError(f"{name} must be True or False")
    loose = {name: options.pop(name) for name in list(options) if name not in OPTIONS}
    if twice := sorted(loose.keys() & (filters or {}).keys()):
        raise RequestError(f"{twice[0]} is given twice")
    where = read_filters(str(team_id), {**(filters or {}), **loose})
    services = _services(settings or load_settings(), embedder, store)
    if migration_needed(services.ledger):
        # Imported only now, since searching needs none of the pipeline.
        from rag_ingest_dagster.upkeep.migration import migrate_alone

        migrate_alone(services)
    return guarded.search(services, query, where, **options)


def _services(settings: Settings, embedder: Any, store: Any) -> Services:
    """Connections are kept for the next search."""
    key = settings, id(embedder), id(store)
    with _opening:
        if not (services := next((services for known, services in _opened if known == key), None)):
            services = Services(settings, Parts(embedder=embedder, store=store))
            _opened.append((key, services))
        return services


@atexit.register
def _close() -> None:
    while _opened:
        _opened.pop()[1].close()
