"""Searches, reads and asks from within an application's own process."""

import atexit
import os
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict, Unpack
from uuid import UUID

from rag_ingest_dagster.answering.ask import Answering
from rag_ingest_dagster.answering.shapes import Answer, Question
from rag_ingest_dagster.engine.migration import migration_needed
from rag_ingest_dagster.health import channels
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching import experts, guarded, messages
from rag_ingest_dagster.searching.asker import Asker
from rag_ingest_dagster.searching.experts import Experts
from rag_ingest_dagster.searching.matches import Matches
from rag_ingest_dagster.searching.messages import Messages
from rag_ingest_dagster.searching.options import RequestError, validated
from rag_ingest_dagster.searching.requests import OPTIONS, read_filters, read_reader
from rag_ingest_dagster.settings import Settings, load_settings

_opened: list[tuple[tuple[Settings, int, int], Services]] = []
_opening = threading.Lock()
# A connection does not survive a fork.
os.register_at_fork(after_in_child=_opened.clear)


class _Who(TypedDict, total=False):
    as_user: str | None
    visibility: Sequence[str]
    settings: Settings | None
    embedder: Any
    store: Any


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
    loose = {name: options.pop(name) for name in list(options) if name not in OPTIONS}
    where = read_filters(_team(team_id), _joined(filters, loose))
    return guarded.search(_services(settings, embedder, store), query, where, **options)


def ask(
    question: str,
    team_id: str,
    *,
    history: Sequence[Mapping[str, str]] = (),
    filters: Mapping[str, Any] | None = None,
    as_user: str | None = None,
    asked_at: datetime | str | None = None,
    settings: Settings | None = None,
    embedder: Any = None,
    store: Any = None,
    **loose: Any,
) -> Answer:
    """As `POST /rag/ask`. A filter may stand in `filters`, or be an argument of its own."""
    asked = validated(Question, {"question": question, "history": history, "asked_at": asked_at})
    where = read_filters(_team(team_id), _joined(filters, loose))
    reader = read_reader(where.team_id, as_user, where.visibilities)
    return Answering(Asker(_services(settings, embedder, store), reader, where), asked).answer()


def list_channels(team_id: str, **who: Unpack[_Who]) -> list[dict[str, Any]]:
    """As `GET /channels`."""
    asker = _asker(team_id, **who)
    return channels.list_channels(asker.services.ledger, asker.where.team_id, asker.reach)


def read_messages(team_id: str, **given: Any) -> Messages:
    """Takes the parameters of `GET /messages`."""
    asker = _asker(team_id, **{name: given.pop(name) for name in _Who.__annotations__ if name in given})
    return messages.read_messages(asker.services.ledger, asker.reach, validated(messages.MessagesRequest, given))


def find_experts(q: str, team_id: str, *, limit: int = 5, **who: Unpack[_Who]) -> Experts:
    """As `GET /experts`."""
    return experts.find_experts(_asker(team_id, **who), validated(experts.ExpertsRequest, {"q": q, "limit": limit}))


def _asker(
    team_id: str,
    as_user: str | None = None,
    visibility: Sequence[str] = (),
    settings: Settings | None = None,
    embedder: Any = None,
    store: Any = None,
) -> Asker:
    return Asker(_services(settings, embedder, store), read_reader(_team(team_id), as_user, visibility))


def _team(team_id: object) -> str:
    if team_id is None or not str(team_id).strip():
        raise RequestError("team_id is empty")
    # Any other would be searched under its printed form, and find nothing.
    if not isinstance(team_id, str | int | UUID):
        raise RequestError("team_id must be one team's id")
    return str(team_id)


def _joined(filters: Mapping[str, Any] | None, loose: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(filters, Mapping | None):
        raise RequestError("filters must be a mapping of names to values")
    if twice := sorted(loose.keys() & (filters or {}).keys()):
        raise RequestError(f"{twice[0]} is given twice")
    return {**(filters or {}), **loose}


def _services(settings: Settings | None, embedder: Any, store: Any) -> Services:
    """Connections are kept for the next search."""
    key = (settings := settings or load_settings()), id(embedder), id(store)
    with _opening:
        if not (services := next((services for known, services in _opened if known == key), None)):
            services = Services(settings, Parts(embedder=embedder, store=store))
            _opened.append((key, services))
    if migration_needed(services.ledger):
        # Imported only now, since searching needs none of the pipeline.
        from rag_ingest_dagster.upkeep.migration import migrate_alone

        migrate_alone(services)
    return services


@atexit.register
def _close() -> None:
    while _opened:
        _opened.pop()[1].close()
