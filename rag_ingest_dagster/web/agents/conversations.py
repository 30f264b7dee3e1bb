"""The tools `list_channels`, `read_messages`, `find_experts` and `ask`."""

from collections.abc import Sequence
from typing import Any

from rag_ingest_dagster.answering.ask import Answering
from rag_ingest_dagster.answering.wording import author
from rag_ingest_dagster.health import channels
from rag_ingest_dagster.searching import experts, messages
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.web.agents import shapes
from rag_ingest_dagster.web.agents.agent import Agent
from rag_ingest_dagster.web.agents.citing import fits, fitted, found, time_of
from rag_ingest_dagster.web.searching import asker_for

_LEFT_OUT_IN_TURN: list[dict[str, Any]] = [
    {"before": [], "after": []},
    {"text": "", "sent_at": None, "author": None, "channel_id": None},
]


def list_channels(agent: Agent, asked: shapes.ChannelsArguments) -> shapes.ChannelList:
    listed = channels.list_channels(agent.access.services.ledger, str(agent.team_id), agent.reach())[asked.offset :]

    def page(count: int) -> shapes.ChannelList:
        following = asked.offset + count if count < len(listed) else None
        return shapes.ChannelList(channels=listed[:count], next_offset=following)

    return fitted(page, len(listed), asked.max_characters)


def read_messages(agent: Agent, asked: shapes.MessagesArguments) -> shapes.MessagePage:
    """As many whole messages as fit, from the end that the reader comes from."""
    whole = messages.read_messages(agent.access.services.ledger, agent.reach(), asked)
    every, budget = whole.messages, asked.max_characters
    shown = [_message(each, asked) for each in every]
    ids = [each.source_id for each in every]
    anchor = ids.index(asked.around) if asked.around in ids and not asked.cursor else len(ids) * asked.is_backwards

    def page(count: int) -> shapes.MessagePage:
        start = min(max(anchor - count // 2, 0), len(every) - count)
        end = start + count
        return shapes.MessagePage(
            messages=shown[start:end],
            next=messages.cursor_from(every[end - 1]) if end < len(every) else whole.next,
            previous=messages.cursor_from(every[start], back=True) if start else whole.previous,
            warnings=whole.warnings,
        )

    if not every or fits(page(len(every)), budget) or fits(alone := page(1), budget):
        return fitted(page, len(every), budget)

    def in_part(characters: int) -> shapes.MessagePage:
        part = alone.messages[0].model_copy(update={"text": alone.messages[0].text[:characters], "cut": True})
        return alone.model_copy(update={"messages": [part]})

    return fitted(in_part, min(len(alone.messages[0].text), budget), budget)


def _message(match: Match, asked: shapes.MessagesArguments) -> shapes.Message:
    return shapes.Message(
        source_id=match.source_id,
        author=author(match),
        sent_at=time_of(match),
        text=match.snippet,
        thread_id=None if match.thread_id == asked.thread else match.thread_id,
        reply_to=None if match.reply_to == match.thread_id else match.reply_to,
        channel=None if asked.channel or asked.thread else match.channel_name or match.channel_id,
        url=match.url,
    )


def find_experts(agent: Agent, asked: shapes.ExpertsArguments) -> shapes.ExpertList:
    whole = experts.find_experts(asker_for(agent.access, agent.team_id, agent.allowed(None)), asked)
    listed = [
        shapes.ExpertList.Expert.model_validate(vars(each) | {"evidence": _found(each.evidence)})
        for each in whole.experts
    ]

    def first(count: int) -> shapes.ExpertList:
        left_out = [f"{len(listed) - count} more did not fit `max_characters`."] * (count < len(listed))
        return shapes.ExpertList(experts=listed[:count], warnings=[*whole.warnings, *left_out])

    return fitted(first, len(listed), asked.max_characters)


def ask(agent: Agent, asked: shapes.AskArguments) -> shapes.CitedAnswer:
    """Where it does not fit, the citations lose their conversations, and then their text."""
    whole = Answering(asker_for(agent.access, agent.team_id, agent.allowed(asked.filters)), asked).answer()
    result = shapes.CitedAnswer.model_validate(vars(whole) | {"citations": _found(whole.citations)})
    for dropped in _LEFT_OUT_IN_TURN:
        if not fits(result, asked.max_characters):
            result.citations = [each.model_copy(update=dropped | {"cut": True}) for each in result.citations]
    return fitted(lambda _: result, 1, asked.max_characters)


def _found(matches: Sequence[Match]) -> list[shapes.Found]:
    return [found(each, every_time=False) for each in matches]
