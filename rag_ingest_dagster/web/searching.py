"""Searches and readings, held to what one token may read."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC
from rag_ingest_dagster.searching.asker import Asker
from rag_ingest_dagster.searching.guarded import search
from rag_ingest_dagster.searching.matches import Matches
from rag_ingest_dagster.searching.messages import UnknownError
from rag_ingest_dagster.searching.options import RequestError
from rag_ingest_dagster.searching.requests import Filters, SearchRequest
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.ledger.timeline import visibilities_in_use
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.metrics import Metrics


def search_as(access: Access, asked: SearchRequest, metrics: Metrics | None) -> Matches:
    access = access.for_user(asked.as_user)
    where = allowed_filter(access, asked.team_id, asked.filters)
    who = {"as_user": access.user_id, "may_join": access.may_join, "outsider": access.outsider}
    options: dict[str, Any] = asked.options | who
    with refusing(), metrics.search_seconds.labels(asked.mode).time() if metrics else nullcontext():
        found = (access.services.searchers or partial(search, access.services))(asked.query, where, **options)
    found.warnings[:0] = left_out(access)
    return found


def asker_for(access: Access, team_id: str | None, filters: Filters | None) -> Asker:
    """It reaches what a search with these filters does."""
    where = allowed_filter(access, team_id, filters)
    reader = Reader(where.team_id, where.visibilities, access.user_id, access.may_join, access.outsider)
    asker = Asker(access.services, reader, where)
    asker.warnings = dict.fromkeys(left_out(access))
    return asker


def allowed_filter(access: Access, team_id: str | None, filters: Filters | None) -> SearchFilter:
    where = (filters or Filters.model_validate({})).within(access.team(team_id))
    # A user's token reaches `channel-members` in that user's channels, whether it names it or not.
    named = [each for each in where.visibilities if not (access.token.user_id and each == CHANNEL_MEMBERS)]
    access.require_visibilities(named, "filters.visibility")
    if access.sees(*where.visibilities):
        return where
    return replace(where, visibilities=tuple(named or filter(access.sees, [PUBLIC])))


def left_out(access: Access) -> list[str]:
    """A warning, if the token keeps its user from that user's private channels."""
    closed = access.user_id and not access.may_join
    return ["Private channels were left out, since this token does not reach `channel-members`."] if closed else []


def reach_of(access: Access, team_id: str | None) -> Reach:
    """As `Access.reach`, and spelt out for an admin too."""
    ledger, team_id = access.services.ledger, access.team(team_id)
    return access.reach(team_id) or ledger.reach(Reader(team_id, visibilities_in_use(ledger.database, team_id)))


@contextmanager
def refusing(*, has_filters: bool = True) -> Iterator[None]:
    """Gives a request's error its status and its field."""
    try:
        yield
    except RequestError as error:
        place = "filters." if has_filters and error.field in Filters.model_fields else ""
        status = 404 if isinstance(error, UnknownError) else 422
        raise Refusal(status, f"{place}{error}", f"{place}{error.field}") from None
