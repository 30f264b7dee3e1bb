"""The tool `search`."""

from rag_ingest_dagster.searching.conversation import GROUP_SIZE
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.searching.options import MAX_OFFSET
from rag_ingest_dagster.searching.requests import SearchRequest
from rag_ingest_dagster.web.agents.agent import Agent
from rag_ingest_dagster.web.agents.citing import ever_shorter, fits, found, most_that_fits
from rag_ingest_dagster.web.agents.shapes import Found, SearchArguments, SearchResult
from rag_ingest_dagster.web.searching import search_as

_USUAL_CONTEXT = 2
_ALWAYS_WHOLE, _LEAST_SCORE = 2, 0.5


def search(agent: Agent, asked: SearchArguments) -> SearchResult:
    group = asked.context is None if asked.group is None else asked.group
    options = asked.model_dump(exclude={"max_characters", "filters"}) | {
        "team_id": agent.team_id,
        "group": group,
        "context": _USUAL_CONTEXT if asked.context is None else asked.context,
        "filters": agent.allowed(asked.filters),
    }
    page = search_as(agent.access, SearchRequest.model_validate(options), agent.metrics)
    shown = [_shown(match, rank, asked, group) for rank, match in enumerate(page, asked.offset)]

    def result(matches: list[Found]) -> SearchResult:
        end = asked.offset + len(matches)
        more = (page.more or len(matches) < len(shown)) and end <= MAX_OFFSET
        return SearchResult(matches=matches, warnings=page.warnings, next_offset=end if more else None)

    budget = asked.max_characters
    if fits(whole := result(shown), budget) or not shown:
        return whole
    if fits(result(shown[:1]), budget):
        return result(shown[: most_that_fits(lambda count: result(shown[:count]), len(shown), budget)])
    for first in ever_shorter(shown[0]):
        if fits(result([first]), budget):
            return result([first])

    def with_text_cut(characters: int) -> SearchResult:
        return result(
            [first.model_copy(update={"text": first.text[:characters], "reached_by": None, "features": None})]
        )

    return with_text_cut(most_that_fits(with_text_cut, len(first.text), budget))


def _shown(match: Match, rank: int, asked: SearchArguments, grouped: bool) -> Found:
    """A weak match is nearly always beside the point, and so comes without its conversation."""
    if not grouped:
        return found(match, with_context=asked.context is not None or bool(match.message_id))
    is_weak = asked.mode == "hybrid" and rank >= _ALWAYS_WHOLE and match.score < _LEAST_SCORE
    size = len(match.before) + len(match.after)
    shown = found(match, with_context=not is_weak, every_time=not rank)
    shown.cut = size >= (1 if is_weak else GROUP_SIZE)
    return shown
