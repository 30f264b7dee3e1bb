"""Commands that start and stop the processes of a home, and that say who may call its API."""

import threading
from typing import Annotated, Any

import typer

from rag_ingest_dagster.cli.output import Cell, remark, tabulate, tell, to_the_second, warn
from rag_ingest_dagster.cli.session import AnyTeam, AsUser, Team, opened, operator
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.engine.migration import migration_needed
from rag_ingest_dagster.health.access_log import read_access_log
from rag_ingest_dagster.health.tokens import describe_token, warnings_for
from rag_ingest_dagster.local.supervisor import stop_everything
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.stores.ledger.tokens import drafted

Reached = Annotated[list[str] | None, typer.Option(help="Each one that it reaches. By default public.")]


def stop() -> None:
    """Stop this home's servers, and `dev` if it is running."""
    stopped = stop_everything(load_settings())
    tell({"stopped": stopped}, f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")


def serve() -> None:
    """Run the HTTP API and the console alone, until Ctrl-C."""
    from rag_ingest_dagster.web.server import run_server

    def announce(url: str) -> None:
        tell({"api": url}, f"Console  {url}", f"API      {url}/docs")
        remark("`rag-ingest token --admin` gives a token to sign in with. Ctrl-C stops.")

    with opened() as services:
        run_server(services, announce)


def mcp(team: Team, as_user: AsUser = None, visibility: Reached = None) -> None:
    """Serve an agent the tools that search, read and ask, by MCP on standard input and output."""
    from rag_ingest_dagster.web.agents.stdio import local_token, serve_stdio, standard_output_taken

    reach = local_token(team, visibility or (), as_user)
    with standard_output_taken() as wire, opened() as services:
        if not services.ledger.documents.has_team(team):
            warn(f"rag-ingest: the team has no documents in {services.settings.home}; check --team and RAG_HOME")
        if migration_needed(services.ledger):
            from rag_ingest_dagster.upkeep.migration import migrate_alone

            # An agent would not wait for its server to start. Until this ends, its searches say "upgrading".
            threading.Thread(target=migrate_alone, args=[services], daemon=True).start()
        serve_stdio(services, reach, wire)


def token(
    team: AnyTeam = None,
    visibility: Reached = None,
    admin: Annotated[bool, typer.Option("--admin", help="For every team and visibility.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="It can search and read, and change nothing.")] = False,
    user: Annotated[str | None, typer.Option(help="It reads what this user may, and is read-only.")] = None,
    expires_days: Annotated[float | None, typer.Option(help="It stops working after so many days.")] = None,
    name: Annotated[str | None, typer.Option(help="Who or what it is for, in lists and the access log.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the tokens issued so far.")] = False,
    revoke: Annotated[str | None, typer.Option(metavar="ID", help="Revoke the token with this id.")] = None,
) -> None:
    """Issue, list or revoke API tokens."""
    if [team is not None, admin, listing, revoke is not None].count(True) != 1:
        raise SetupError("give one of --team, --admin, --list and --revoke")
    if (visibility or user is not None) and not team:
        raise SetupError("--visibility and --user need --team; an admin token reaches everything")
    if (read_only or expires_days is not None or name is not None) and not (team or admin):
        raise SetupError("--name, --read-only and --expires-days are for a new token")
    with opened() as services:
        ledger, tokens = services.ledger, services.ledger.tokens
        if listing:
            listed = [describe_token(ledger, each) for each in tokens.all()]
            tabulate(listed, _TOKEN_COLUMNS, "No token has been issued.")
        elif revoke is not None:
            # Whoever has found a leaked token has the token, and not its id.
            token_id = tokens.id_of(revoke) or revoke
            if not tokens.revoke(token_id, operator()):
                raise SetupError("no token has that id; `rag-ingest token --list` shows them")
            tell({"revoked": token_id}, f"Revoked {token_id}.")
        else:
            how: dict[str, Any] = {"read_only": read_only, "user_id": user, "expires_days": expires_days, "name": name}
            for each in (warnings := warnings_for(ledger, drafted(team, visibility or (), **how))):
                warn(f"Note: {each}.")
            issued, secret = tokens.issue(team, visibility or (), actor=operator(), **how)
            tell({"token": secret, "id": issued.id, "warnings": warnings}, secret)


_TOKEN_COLUMNS: dict[str, Cell] = {
    "Id": "id",
    "Name": lambda each: each["name"] or "",
    "Team": lambda each: each["team_id"] or "(admin)",
    "Sees": "sees",
    "May": lambda each: (
        f"read as {each['user_id']}" if each["user_id"] else "read" if each["read_only"] else "read, write"
    ),
    "Issued": to_the_second("created_at"),
    "Expires": to_the_second("expires_at"),
    "Revoked": to_the_second("revoked_at"),
}


def access_log(
    limit: Annotated[int, typer.Option(min=1, max=2**31 - 1, help="How many entries at most.")] = 200,
) -> None:
    """Show who changed access, erased, or looked after the index. Newest first."""
    with opened() as services:
        entries = read_access_log(services.ledger, services.lake, services.settings, limit)
    columns = {"Time": to_the_second("time"), "Who": "actor", "Did": "action"}
    columns["Details"] = lambda each: " ".join(f"{name}={value}" for name, value in each["details"].items())
    tabulate(entries, columns, "The access log is empty.")
