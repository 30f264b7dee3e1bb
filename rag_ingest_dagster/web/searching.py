"""A search, held to what one token may read."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC
from rag_ingest_dagster.searching.guarded import search
from rag_ingest_dagster.searching.matches import Matches
from rag_ingest_dagster.searching.options import RequestError
from rag_ingest_dagster.searching.requests import Filters, SearchRequest
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.metrics import Metrics


def search_as(access: Access, asked: SearchRequest, metrics: Metrics | None) -> Matches:
    where = (asked.filters or Filters.model_validate({})).within(access.team(asked.team_id))
    access = access.for_user(asked.as_user)
    # A user's token reaches `channel-members` in that user's channels, whether it names it or not.
    named = [each for each in where.visibilities if not (access.token.user_id and each == CHANNEL_MEMBERS)]
    access.require_visibilities(named, "filters.visibility")
    if not access.sees(*where.visibilities):
        where = replace(where, visibilities=tuple(named or filter(access.sees, [PUBLIC])))
    who = {"as_user": access.user_id, "may_join": access.may_join, "outsider": access.outsider}
    options: dict[str, Any] = asked.options | who
    try:
        with metrics.search_seconds.labels(asked.mode).time() if metrics else nullcontext():
            found = search(access.services, asked.query, where, **options)
    except RequestError as error:
        place = "filters." if error.field in Filters.model_fields else ""
        raise Refusal(422, f"{place}{error}", f"{place}{error.field}") from None
    if access.user_id and not access.may_join:
        found.warnings.insert(0, "Private channels were left out, since this token does not reach `channel-members`.")
    return found
