"""Commands that answer a question, and read conversations."""

from typing import Annotated

import typer

from rag_ingest_dagster.answering.shapes import Question
from rag_ingest_dagster.answering.wording import citation, line, place
from rag_ingest_dagster.cli.output import remark, tell
from rag_ingest_dagster.cli.searching import AskedAt, Since, Until, Visibilities
from rag_ingest_dagster.cli.session import AsUser, Team, with_index
from rag_ingest_dagster.searching.asker import Asker
from rag_ingest_dagster.searching.experts import ExpertsRequest, find_experts
from rag_ingest_dagster.searching.messages import MessagesRequest, read_messages
from rag_ingest_dagster.searching.options import validated
from rag_ingest_dagster.searching.requests import read_filters, read_reader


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
) -> None:
    """Answer a question from a team's messages and documents, and cite them."""
    from rag_ingest_dagster.answering.ask import Answering

    history = [{"role": "user", "content": each} for each in after or ()]
    asked = validated(Question, {"question": question, "history": history, "asked_at": asked_at})
    where = read_filters(
        team, {"visibility": visibility, "channel_id": channel or None, "since": since, "until": until}
    )
    with with_index() as services:
        answer = Answering(Asker(services, read_reader(team, as_user, visibility), where), asked).answer()
    sources = [
        f"[{number}] {citation(each)}  {each.url or each.source_id}" for number, each in enumerate(answer.citations, 1)
    ]
    tell(answer.to_json(), *"\n".join([answer.answer, "", *sources]).rstrip().splitlines())
    remark(*answer.warnings)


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
) -> None:
    """Read a channel, a thread or a day in the order sent."""
    scope = {"channel": channel, "thread": thread, "since": since, "until": until}
    asked = validated(MessagesRequest, scope | {"cursor": cursor, "limit": limit, "latest": latest})
    with with_index() as services:
        page = read_messages(services.ledger, services.ledger.reach(read_reader(team, as_user, visibility)), asked)
    text = "\n".join(f"{place(each)}  {line(each)}" for each in page.messages)
    tell(page.to_json(), *(text or "No messages.").splitlines())
    ways = {"earlier": page.previous, "later": page.next}
    remark(*page.warnings, *(f"For {which} messages, give --cursor {each}" for which, each in ways.items() if each))


def experts(
    subject: str,
    team: Team,
    limit: Annotated[int, typer.Option(help="How many people at most.")] = 5,
    visibility: Visibilities = None,
    as_user: AsUser = None,
) -> None:
    """List who has answered on a subject."""
    asked = validated(ExpertsRequest, {"q": subject, "limit": limit})
    with with_index() as services:
        found = find_experts(Asker(services, read_reader(team, as_user, visibility)), asked)
    lines = []
    for rank, each in enumerate(found.experts, 1):
        lines.append(f"{rank}. {each.name or each.user_id} ({each.user_id}, {each.score:.2f})")
        lines += [f"   {place(match)}  {' '.join(match.snippet.split())}" for match in each.evidence]
    tell(found.to_json(), *(lines or ["Nobody has answered on that."]))
    remark(*found.warnings)
