"""Says where a text comes from, and makes a result fit its budget."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

from rag_ingest_dagster.answering.wording import author, citation
from rag_ingest_dagster.searching.matches import SNIPPET_CHARACTERS, Match
from rag_ingest_dagster.web.agents.shapes import COPIED, Found, Neighbour, Result, Source
from rag_ingest_dagster.web.errors import Refusal

R = TypeVar("R", bound=Result)
S = TypeVar("S", bound=Source)

_NEIGHBOUR_CHARACTERS = 400
_SAME_TIME = timedelta(hours=1)


def source_of(match: Match, *, with_place: bool) -> dict[str, Any]:
    """The fields of `Source`, but for its neighbours."""
    named = {"citation": citation(match, with_place=with_place), "author": author(match), "sent_at": time_of(match)}
    # Every message has this tag, and the author says who it is.
    known = {"tags": tuple(each for each in match.tags if each != "chat"), "user_id": None} if match.message_id else {}
    return {name: getattr(match, name) for name in COPIED} | named | known


def found(match: Match, *, with_context: bool = True, every_time: bool = True) -> Found:
    characters = _NEIGHBOUR_CHARACTERS if match.message_id else SNIPPET_CHARACTERS
    hops = (f"from {step.source_id} by the {step.way} {step.through}" for step in match.path or ())
    features = {
        name: {"value": round(each.value, 3), "contribution": round(each.contribution, 3)}
        for name, each in (match.features or {}).items()
        if each.value
    }
    beside = None if every_time else match
    return Found(
        **source_of(match, with_place=True),
        before=neighbours(match.before if with_context else (), characters, beside),
        after=neighbours(match.after if with_context else (), characters, beside),
        passage=int(match.source_ref.rpartition("#")[2]),
        text=match.snippet,
        page=match.page,
        relevance=match.relevance and round(match.relevance, 3),
        generated=bool(match.artifact),
        reached_by=", then ".join(hops) or None,
        features=features or None,
    )


def neighbours(matches: Sequence[Match], characters: int, beside: Match | None = None) -> list[Neighbour]:
    """Those within an hour of `beside` are given no time."""
    return [
        Neighbour(
            source_id=each.source_id,
            author=author(each),
            sent_at=None if beside and abs(_sent(each) - _sent(beside)) < _SAME_TIME else time_of(each),
            text=each.snippet[:characters],
            cut=len(each.snippet) > characters,
        )
        for each in matches
    ]


def _sent(match: Match) -> datetime:
    return match.sent_at or match.created_at


def time_of(match: Match) -> str:
    return f"{_sent(match):%Y-%m-%dT%H:%M:%SZ}"


def ever_shorter(source: S) -> Iterator[S]:
    """As it is; then without its farthest neighbours, one by one; and last with only what names it."""
    yield source
    source = source.model_copy(update={"cut": True})
    while source.before or source.after:
        earlier = len(source.before) > len(source.after)
        source = source.model_copy(update={"before": source.before[1:]} if earlier else {"after": source.after[:-1]})
        yield source
    yield (source := source.model_copy(update={"tags": (), "metadata": {}}))
    details = ("url", "title", "author", "user_id", "channel_id", "thread_id", "reply_to")
    yield source.model_copy(update=dict.fromkeys(details))


def fits(result: Result, budget: int) -> bool:
    return len(result.as_text()) <= budget


def fitted(build: Callable[[int], R], most: int, budget: int) -> R:
    """The result of the largest count that fits. That of `most` is tried first, since it needs no word of the rest."""
    if fits(whole := build(most), budget):
        return whole
    if not (count := bisect_right(range(1, most), budget, key=lambda count: len(build(count).as_text()))):
        raise Refusal(422, "max_characters: this result needs more", "max_characters")
    return build(count)
