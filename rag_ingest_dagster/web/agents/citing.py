"""Says where a text comes from, and makes a result fit its budget."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.web.agents.shapes import Neighbour, Result, Source
from rag_ingest_dagster.web.errors import Refusal

S = TypeVar("S", bound=Source)

_NAME_CHARACTERS = 120


def source_of(match: Match, *, with_place: bool) -> dict[str, Any]:
    """The fields of `Source`, but for its neighbours."""
    copied = ("source_id", "kind", "url", "title", "user_id", "channel_id", "thread_id", "reply_to", "metadata")
    return {name: getattr(match, name) for name in copied} | {
        "citation": _citation(match, with_place),
        "author": _author(match),
        "sent_at": _time(match),
        "tags": list(match.tags),
    }


def neighbours(matches: Sequence[Match], characters: int) -> list[Neighbour]:
    return [
        Neighbour(
            source_id=each.source_id,
            author=_author(each),
            sent_at=_time(each),
            text=each.snippet[:characters],
            cut=len(each.snippet) > characters,
        )
        for each in matches
    ]


def _author(match: Match) -> str | None:
    return match.author_name or match.user_id or match.agent_id


def _time(match: Match) -> str:
    return f"{match.sent_at or match.created_at:%Y-%m-%dT%H:%M:%SZ}"


def _citation(match: Match, with_place: bool) -> str:
    if match.kind == "message":
        channel = match.channel_id and f"#{match.channel_name or match.channel_id}"
        parts = [_author(match) or match.source_id, channel, f"{match.sent_at or match.created_at:%Y-%m-%d %H:%M} UTC"]
    else:
        place = [*(match.section or "").split(" > ")[-2:], f"page {match.page}" if match.page else None]
        parts = [match.title or match.source_id, *(place if with_place else ())]
    return ", ".join(dict.fromkeys(part[:_NAME_CHARACTERS] for part in parts if part))


def ever_shorter(source: S) -> Iterator[S]:
    """As it is; then without its farthest neighbours, one by one; and last with only what names it."""
    yield source
    while source.before or source.after:
        earlier = len(source.before) > len(source.after)
        source = source.model_copy(update={"before": source.before[1:]} if earlier else {"after": source.after[:-1]})
        yield source
    yield (source := source.model_copy(update={"tags": [], "metadata": {}}))
    details = ("url", "title", "author", "user_id", "channel_id", "thread_id", "reply_to")
    yield source.model_copy(update=dict.fromkeys(details))


def fits(result: Result, budget: int) -> bool:
    return len(result.as_text()) <= budget


def most_that_fits(build: Callable[[int], Result], most: int, budget: int) -> int:
    """The largest count from 1 to `most` whose result fits."""
    if not (count := bisect_right(range(1, most + 1), budget, key=lambda count: len(build(count).as_text()))):
        raise Refusal(422, "max_characters: this result needs more", "max_characters")
    return count
