"""The command that lists channels."""

from typing import Annotated

import typer

from rag_ingest_dagster.cli.output import AsJson, print_json, print_table, say
from rag_ingest_dagster.cli.session import Team, opened
from rag_ingest_dagster.domain.readers import Reader

AsUser = Annotated[str | None, typer.Option("--as-user", help="Only those that this user may read.")]


def channels(team: Team, as_user: AsUser = None, as_json: AsJson = False) -> None:
    """List a team's channels, and say which are private."""
    from rag_ingest_dagster.health.channels import list_channels

    if as_user is not None and not as_user.strip():
        raise typer.BadParameter("must not be empty", param_hint="--as-user")
    with opened() as services:
        ledger = services.ledger
        views = list_channels(ledger, team, ledger.reach(Reader(team, user_id=as_user)) if as_user else None)
    if as_json:
        print_json(views)
    elif not views:
        say("No channels.")
    else:
        rows = [[("no", "yes")[value] if isinstance(value, bool) else value for value in v.values()] for v in views]
        print_table(["Channel", "Name", "Private", "Described", "Members", "Messages"], rows)
