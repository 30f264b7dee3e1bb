"""The tool `search`."""

from dataclasses import replace

from rag_ingest_dagster.searching.conversation import GROUP_SIZE
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.searching.options import MAX_OFFSET
from rag_ingest_dagster.searching.requests import SearchRequest
from rag_ingest_dagster.searching.wording import asks
from rag_ingest_dagster.web.agents.agent import Agent
from rag_ingest_dagster.web.agents.citing import ever_shorter, fits, fitted, found
from rag_ingest_dagster.web.agents.shapes import Found, SearchArguments, SearchResult
from rag_ingest_dagster.web.searching import search_as

_USUAL_CONTEXT = 2
_BESIDE_THE_SECOND, _BESIDE_THE_REST, _LEAST_SCORE = 4, 2, 0.5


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
        return fitted(lambda count: result(shown[:count]), len(shown), budget)
    for first in ever_shorter(shown[0]):
        if fits(result([first]), budget):
            return result([first])

    def with_text_cut(characters: int) -> SearchResult:
        cut = {"text": first.text[:characters], "reached_by": None, "features": None}
        return result([first.model_copy(update=cut)])

    return fitted(with_text_cut, len(first.text), budget)


def _shown(match: Match, rank: int, asked: SearchArguments, grouped: bool) -> Found:
    if not grouped:
        return found(match, with_context=asked.context is not None or bool(match.message_id))
    brief = match if asked.group or not rank else _in_brief(match, rank, asked.mode)
    shown, size = found(brief, every_time=not rank), len(match.before) + len(match.after)
    shown.cut = size >= GROUP_SIZE or len(brief.before) + len(brief.after) < size
    if match.message_id and rank > 1 and not asked.group:
        # Its citation says all three.
        shown.author = shown.sent_at = shown.channel_id = None
    return shown


def _in_brief(match: Match, rank: int, mode: str) -> Match:
    """With its nearest neighbours, the replies first. A weak match has none, unless it is a question."""
    is_weak = mode == "hybrid" and match.score < _LEAST_SCORE and not asks(match.snippet)
    count = _BESIDE_THE_SECOND if rank == 1 else 0 if is_weak else _BESIDE_THE_REST
    after = match.after[:count]
    return replace(match, before=match.before[-max(count - len(after), 1) :] if count else (), after=after)
