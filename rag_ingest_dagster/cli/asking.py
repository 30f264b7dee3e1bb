"""Commands that answer a question, and read conversations."""

from typing import Annotated

import typer

from rag_ingest_dagster.cli.output import AsJson, print_json, say, warn
from rag_ingest_dagster.cli.searching import AskedAt, Visibilities
from rag_ingest_dagster.cli.session import Team, with_index

AsUser = Annotated[str | None, typer.Option(help="Answer with what this user may read.")]
Since = Annotated[str | None, typer.Option(help="Sent at or after this date or time, in ISO 8601.")]
Until = Annotated[str | None, typer.Option(help="Sent at or before this time, or by the end of this date.")]


def _print(text: str, warnings: list[str]) -> None:
    for each in text.splitlines():
        say(each)
    for each in warnings:
        warn(each)


def ask(
    question: str,
    team: Team,
    after: Annotated[list[str] | None, typer.Option(help="An earlier question, which this one follows up on.")] = None,
    channel: Annotated[list[str] | None, typer.Option(help="Only the channel with this id or name.")] = None,
    since: Since = None,
    until: Until = None,
    asked_at: AskedAt = None,
    visibility: Visibilities = None,
    as_user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Answer a question from a team's messages and documents, and cite them."""
    from rag_ingest_dagster.answering.ask import Answering
    from rag_ingest_dagster.answering.shapes import Question
    from rag_ingest_dagster.answering.wording import citation
    from rag_ingest_dagster.searching.asker import Asker
    from rag_ingest_dagster.searching.requests import read_filters, read_reader, validated

    history = [{"role": "user", "content": each} for each in after or ()]
    asked = validated(Question, {"question": question, "history": history, "asked_at": asked_at})
    where = read_filters(
        team, {"visibility": visibility, "channel_id": channel or None, "since": since, "until": until}
    )
    with with_index() as services:
        answer = Answering(Asker(services, read_reader(team, as_user, visibility), where), asked).answer()
    if as_json:
        return print_json(answer.to_json())
    sources = [
        f"[{number}] {citation(each)}  {each.url or each.source_id}" for number, each in enumerate(answer.citations, 1)
    ]
    return _print("\n".join([answer.answer, "", *sources]).rstrip(), answer.warnings)


def messages(
    team: Team,
    channel: Annotated[str | None, typer.Option(help="Its id or name.")] = None,
    thread: Annotated[str | None, typer.Option(help="The id of any message of the thread.")] = None,
    since: Since = None,
    until: Until = None,
    cursor: Annotated[str | None, typer.Option(help="Go on from an earlier page.")] = None,
    limit: Annotated[int, typer.Option(help="How many messages at most.")] = 100,
    latest: Annotated[bool, typer.Option("--latest", help="Begin with the newest page.")] = False,
    visibility: Visibilities = None,
    as_user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Read a channel, a thread or a day in the order sent."""
    from rag_ingest_dagster.answering.wording import line, place
    from rag_ingest_dagster.searching.messages import MessagesRequest, read_messages
    from rag_ingest_dagster.searching.requests import read_reader, validated

    scope = {"channel": channel, "thread": thread, "since": since, "until": until}
    asked = validated(MessagesRequest, scope | {"cursor": cursor, "limit": limit, "latest": latest})
    with with_index() as services:
        page = read_messages(services.ledger, services.ledger.reach(read_reader(team, as_user, visibility)), asked)
    if as_json:
        return print_json(page.to_json())
    ways = {"earlier": page.previous, "later": page.next}
    more = [f"For {which} messages, give --cursor {each}" for which, each in ways.items() if each]
    text = "\n".join(f"{place(each)}  {line(each)}" for each in page.messages)
    return _print(text or "No messages.", [*page.warnings, *more])


def experts(
    subject: str,
    team: Team,
    limit: Annotated[int, typer.Option(help="How many people at most.")] = 5,
    visibility: Visibilities = None,
    as_user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """List who has answered on a subject."""
    from rag_ingest_dagster.answering.wording import place
    from rag_ingest_dagster.searching.asker import Asker
    from rag_ingest_dagster.searching.experts import ExpertsRequest, find_experts
    from rag_ingest_dagster.searching.requests import read_reader, validated

    asked = validated(ExpertsRequest, {"q": subject, "limit": limit})
    with with_index() as services:
        found = find_experts(Asker(services, read_reader(team, as_user, visibility)), asked)
    if as_json:
        return print_json(found.to_json())
    lines = []
    for rank, each in enumerate(found.experts, 1):
        lines.append(f"{rank}. {each.name or each.user_id} ({each.user_id}, {each.score:.2f})")
        lines += [f"   {place(match)}  {' '.join(match.snippet.split())}" for match in each.evidence]
    return _print("\n".join(lines) or "Nobody has answered on that.", found.warnings)
