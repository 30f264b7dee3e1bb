"""Commands for the HTTP API."""

from typing import TYPE_CHECKING, Annotated

import typer

from rag_ingest_dagster.cli.output import AsJson, print_json, print_table, say, warn
from rag_ingest_dagster.cli.session import AnyTeam, opened
from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.visibility import PUBLIC, clean_visibility

if TYPE_CHECKING:
    from rag_ingest_dagster.stores.ledger.tokens import Token


def serve(as_json: AsJson = False) -> None:
    """Run the HTTP API and the console alone, until Ctrl-C."""
    from rag_ingest_dagster.web.server import run_server

    def announce(url: str) -> None:
        if as_json:
            print_json({"api": url})
        else:
            say(f"Console  {url}")
            say(f"API      {url}/docs")
            warn("`rag-ingest token --admin` gives a token to sign in with. Ctrl-C stops.")

    with opened() as services:
        run_server(services, announce)


def token(
    team: AnyTeam = None,
    visibility: Annotated[list[str] | None, typer.Option(help="Each one that it reaches. By default public.")] = None,
    admin: Annotated[bool, typer.Option("--admin", help="For every team and visibility.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the tokens issued so far.")] = False,
    revoke: Annotated[str | None, typer.Option(metavar="ID", help="Revoke the token with this id.")] = None,
    as_json: AsJson = False,
) -> None:
    """Issue, list or revoke API tokens."""
    from rag_ingest_dagster.stores.ledger.tokens import Tokens

    if [team is not None, admin, listing, revoke is not None].count(True) != 1:
        raise SetupError("give one of --team, --admin, --list and --revoke")
    if visibility and not team:
        raise SetupError("--visibility needs --team; an admin token reaches every visibility")
    visibilities = list(dict.fromkeys(map(clean_visibility, visibility or [PUBLIC])))
    if not all(each and each.isprintable() for each in visibilities):
        raise SetupError("--visibility must be a label, such as public or internal")
    with opened() as services:
        tokens = Tokens(services.ledger.database)
        if listing:
            _print_tokens(tokens.all(), as_json)
        elif revoke is not None:
            # Whoever has found a leaked token has the token, and not its id.
            token_id = found.id if (found := tokens.find(revoke)) else revoke
            if not tokens.revoke(token_id):
                raise SetupError("no token has that id; `rag-ingest token --list` shows them")
            print_json({"revoked": token_id}) if as_json else say(f"Revoked {token_id}.")
        else:
            issued, secret = tokens.issue(team, visibilities if team else ())
            print_json({"token": secret, "id": issued.id}) if as_json else say(secret)


def _print_tokens(tokens: list["Token"], as_json: bool) -> None:
    if as_json:
        print_json(
            [
                {
                    "id": each.id,
                    "admin": each.admin,
                    "team_id": each.team_id,
                    "visibilities": each.visibilities,
                    "created_at": to_iso(each.created_at),
                    "revoked_at": each.revoked_at and to_iso(each.revoked_at),
                }
                for each in tokens
            ]
        )
    elif tokens:
        print_table(
            ["Id", "Team", "Visibilities", "Issued", "Revoked"],
            [
                (
                    each.id,
                    each.team_id or "(admin)",
                    ", ".join(each.visibilities) or "(all)",
                    to_iso(each.created_at)[:19],
                    each.revoked_at and to_iso(each.revoked_at)[:19],
                )
                for each in tokens
            ],
        )
    else:
        say("No token has been issued.")
