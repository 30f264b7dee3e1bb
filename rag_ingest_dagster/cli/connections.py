"""Commands that connect a team to its live chat, and catch it up."""

from typing import Annotated, Any

import typer

from rag_ingest_dagster.capture.segments import Captured
from rag_ingest_dagster.cli.feeding import finish
from rag_ingest_dagster.cli.output import Cell, counted, exit_unless, print_json, print_rows, say, warn
from rag_ingest_dagster.cli.results import Result, conclude, result_of, with_earlier
from rag_ingest_dagster.cli.session import AnyTeam, Team, opened, operator, running
from rag_ingest_dagster.connections import session
from rag_ingest_dagster.connections.pulling import Pull
from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.domain.health import spoken
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.health.connections import list_connections
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.sources.connections.kinds import KINDS


def connect(
    kind: Annotated[str, typer.Argument(help="slack or matrix.")],
    team: Team,
    token_env: Annotated[str, typer.Option(help="The name of the variable that holds the token.")],
    app_token_env: Annotated[str | None, typer.Option(help="That of Slack's app token. Without it, it polls.")] = None,
    url: Annotated[str | None, typer.Option(help="The homeserver, or Slack's API if it is not the usual.")] = None,
) -> None:
    """Connect a team to its Slack or Matrix. Only the variables' names are stored."""
    if kind not in KINDS:
        raise SetupError(f"the kinds of connection are {' and '.join(KINDS)}")
    with opened() as services:
        if len(team.encode()) > services.settings.max_id_bytes:
            raise SetupError("--team is longer than RAG_MAX_ID_BYTES")
        made = session.connect(services.ledger, kind, team, url, token_env, app_token_env, operator())
        (view,) = (each for each in list_connections(services.ledger, team) if each["connection"] == made.id)
    print_json(view)
    say(f"Connected {team} to {made.account_name}, as {made.id}.")
    say(f"`rag-ingest pull` reads its history, and `rag-ingest dev` keeps it fresh. Both need {token_env}.")


def connections(
    remove: Annotated[str | None, typer.Option(metavar="ID", help="End this one. What it has brought stays.")] = None,
    team: AnyTeam = None,
) -> None:
    """List the connections, with their lag and what each cannot read."""
    with opened() as services:
        records = services.ledger.connections
        if remove is not None:
            if not (found := [each for each in records.all(team) if each.id == remove]):
                raise SetupError("there is no such connection; `rag-ingest connections` lists them")
            records.remove(found[0], operator())
            warn(f"Removed {remove}. Its messages and members stay as they are now, until `rag-ingest erase`.")
        views = list_connections(services.ledger, team)
    print_json(views)
    print_connections(views) if views else say("No connections. `rag-ingest connect` adds one.")


def print_connections(views: list[dict[str, Any]]) -> None:
    columns: dict[str, Cell] = {"Connection": "connection", "Team": "team_id", "Account": "account", "State": "state"}
    columns["Lag"] = lambda view: "" if view["lag_seconds"] is None else spoken(view["lag_seconds"])
    print_rows(views, columns | {"Channels": "channels", "Unreadable": lambda view: len(view["unreadable"])})
    for view in views:
        if view["problem"]:
            say(f"{view['connection']}: {view['problem']}.")
        for each in view["unreadable"]:
            verb = "has closed" if each["closed"] else "cannot read"
            say(f"{view['connection']} {verb} {each['name'] or each['channel_id']}: {each['reason']}.")


def pull(
    team: AnyTeam = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also compare the whole history, for edits and deletes.")
    ] = False,
) -> None:
    """Catch the connections up, and wait until their messages are indexed."""
    with opened() as services, running(services) as worker:
        if not (chosen := services.ledger.connections.all(team)):
            raise SetupError(
                f"{f'{team} has' if team else 'there is'} no connection; add one with `rag-ingest connect`"
            )
        pulling = Pull(services, chosen, lambda _, channels: channels if everything else ())
        result, stopped = _work(pulling, worker, {each.team_id for each in chosen})
        views = list_connections(services.ledger, team)
    failures = [f"{name}: {error}" for name, error in sorted(pulling.failures.items())]
    result |= {"messages": pulling.total("messages"), "connections": views}
    for failure in failures:
        warn(f"rag-ingest: {failure}. What was read is kept, and the next `pull` goes on from there.")
    print_connections([each | {"problem": None} for each in views])
    conclude(result | ({"error": "; ".join(failures)} if failures else {}), stopped)
    exit_unless(not failures)


def _work(pulling: Pull, worker: Worker, teams: set[str]) -> tuple[Result, IngestError | None]:
    """Indexes each wave while the next is read. If indexing stops, the rest is still captured."""
    ledger, result, stopped = worker.services.ledger, Result(), None
    # The bar counts channels, and not the partitions of each wave.
    show, worker.on_progress = worker.on_progress, lambda *_: None
    with leased(ledger, worker.services.settings, "pull") as lease:
        for wave in pulling.waves():
            stage = f"Read {counted(pulling.total('messages'), 'message')}"
            show(stage, pulling.total("channels_read"), pulling.total("channels"))
            if wave.captured.subjects and not stopped:
                try:
                    live_generation(worker.services)
                    worker.finish(lease.id, wave.captured.subjects)
                except IngestError as error:
                    stopped = error
            result = with_earlier(result_of(worker, wave.captured, wave.problems), result)
        worker.on_progress = show
        # Such as what a killed pull had captured, or the messages of a channel that has been opened.
        waiting = Captured(subjects=ledger.connections.waiting(teams, live_targets(ledger)))
        stopped = stopped or finish(worker, lease, waiting)
        lease.failures.update({"pull": stopped} if stopped else {})
    return with_earlier(result_of(worker, Captured(), []), result), stopped
