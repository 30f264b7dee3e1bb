"""The tool `search`."""

from rag_ingest_dagster.searching.matches import SNIPPET_CHARACTERS, Match
from rag_ingest_dagster.searching.options import MAX_OFFSET
from rag_ingest_dagster.searching.requests import Filters, SearchRequest
from rag_ingest_dagster.web.agents.agent import Agent
from rag_ingest_dagster.web.agents.citing import ever_shorter, fits, most_that_fits, neighbours, source_of
from rag_ingest_dagster.web.agents.shapes import Found, SearchArguments, SearchResult
from rag_ingest_dagster.web.searching import search_as

_USUAL_CONTEXT = 2
_NEIGHBOUR_CHARACTERS = 400


def search(agent: Agent, asked: SearchArguments) -> SearchResult:
    team_id, filters = agent.team(asked.team_id), asked.filters or Filters.model_validate({})
    agent = agent.naming(filters.visibility)
    group = asked.context is None if asked.group is None else asked.group
    options = asked.model_dump(exclude={"max_characters", "filters"}) | {
        "team_id": team_id,
        "group": group,
        "context": _USUAL_CONTEXT if asked.context is None else asked.context,
        "filters": filters.model_copy(update={"visibility": agent.visibilities(team_id, filters.visibility)}),
    }
    page = search_as(agent.access, SearchRequest.model_validate(options), agent.metrics)
    always = group or asked.context is not None
    found = [_found(match, with_context=always or match.kind == "message") for match in page]

    def result(matches: list[Found]) -> SearchResult:
        end = asked.offset + len(matches)
        more = (page.more or len(matches) < len(found)) and end <= MAX_OFFSET
        return SearchResult(matches=matches, warnings=page.warnings, next_offset=end if more else None)

    budget = asked.max_characters
    if fits(whole := result(found), budget) or not found:
        return whole
    if fits(result(found[:1]), budget):
        return result(found[: most_that_fits(lambda count: result(found[:count]), len(found), budget)])
    for first in ever_shorter(found[0].model_copy(update={"cut": True})):
        if fits(result([first]), budget):
            return result([first])

    def with_text_cut(characters: int) -> SearchResult:
        return result(
            [first.model_copy(update={"text": first.text[:characters], "reached_by": None, "features": None})]
        )

    return with_text_cut(most_that_fits(with_text_cut, len(first.text), budget))


def _found(match: Match, *, with_context: bool) -> Found:
    characters = _NEIGHBOUR_CHARACTERS if match.kind == "message" else SNIPPET_CHARACTERS
    hops = (f"from {step.source_id} by the {step.way} {step.through}" for step in match.path or ())
    features = {
        name: {"value": round(each.value, 3), "contribution": round(each.contribution, 3)}
        for name, each in (match.features or {}).items()
        if each.value
    }
    return Found(
        **source_of(match, with_place=True),
        before=neighbours(match.before if with_context else (), characters),
        after=neighbours(match.after if with_context else (), characters),
        passage=int(match.source_ref.rpartition("#")[2]),
        text=match.snippet,
        page=match.page,
        relevance=match.relevance and round(match.relevance, 3),
        generated=bool(match.artifact),
        reached_by=", then ".join(hops) or None,
        features=features or None,
    )
