"""Commands that take documents away for good."""

import sys
from typing import Annotated, Any

import typer

from rag_ingest_dagster.cli.output import Cell, counted, plain, print_rows, tabulate, tell, to_the_second, warn
from rag_ingest_dagster.cli.session import AnyTeam, Team, opened, operator, running, time_given
from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.upkeep import erase as erasing
from rag_ingest_dagster.upkeep.retention import list_rules, set_rule
from rag_ingest_dagster.upkeep.selection import Selection, choose_for_all_ids, describe_choice


def erase(
    team: Team,
    user: Annotated[str | None, typer.Option(help="Only the documents that this user wrote or edited.")] = None,
    source_id: Annotated[str | None, typer.Option(help="Only this document.")] = None,
    channel: Annotated[str | None, typer.Option(help="Only this channel's documents.")] = None,
    before: Annotated[str | None, typer.Option(help="Only what was first sent before this time, in ISO 8601.")] = None,
    created_only: Annotated[
        bool, typer.Option("--created-only", help="What --user only edited stays, without that user's id and name.")
    ] = False,
    delete_objects: Annotated[bool, typer.Option("--delete-objects", help="The originals in the bucket too.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would go, and change nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask. It cannot be undone.")] = False,
) -> None:
    """Remove documents from every index, the lake and the caches, for good. The selectors combine."""
    until = time_given("--before", before, "or epoch seconds or milliseconds")
    selection = Selection(team, user, source_id, channel, until, created_only)
    with opened() as services:
        if dry_run or not yes:
            choice = choose_for_all_ids(services.ledger, services.lake, services.mappings, selection)
            planned = describe_choice(services.ledger, choice)
            if dry_run:
                return _print_plan(planned)
            _confirm(selection, planned)
        with running(services) as worker:
            worker.on_progress("Erasing, once running work has ended", 0, 0)
            count = erasing.erase(services, **vars(selection), delete_objects=delete_objects, actor=operator())
    originals = "" if delete_objects else " Any originals that you put in the bucket yourself stay there."
    none = "No document matched; check the ids. Older events with these ids will be refused."
    tell({"documents": count}, f"Erased {counted(count, 'document')}.{originals}" if count else none)
    return None


def _about_edits(planned: dict[str, Any]) -> str | None:
    if edited := sum(each["only_edited"] for each in planned["would_erase"]):
        return f"That includes {counted(edited, 'document')} that the user only edited; --created-only spares those."
    if spared := len(planned["would_spare"]):
        return f"The user's id and name come off {counted(spared, 'document')} that the user only edited."
    return None


def _print_plan(planned: dict[str, Any]) -> None:
    note = _about_edits(planned)
    columns = {"Source id": "source_id", "Kind": "kind", "Channel": "channel_id", "Sent": to_the_second("sent_at")}
    print_rows(planned["would_erase"], columns | {"": lambda each: "only edited" * each["only_edited"]})
    said = f"It would erase {counted(planned['documents'], 'document')}. {note or ''}".strip()
    tell(planned | {"note": note}, said)


def _confirm(selection: Selection, planned: dict[str, Any]) -> None:
    limits = {
        "of the user": selection.user_id,
        "with the id": selection.source_id,
        "in the channel": selection.channel_id,
        "sent before": selection.before is not None and to_iso(selection.before),
    }
    what = " ".join(["everything", *(f"{words} {value}" for words, value in limits.items() if value)])
    warn(f"This erases {counted(planned['documents'], 'document')}. {_about_edits(planned) or ''}".strip())
    if not (sys.stdin.isatty() and typer.confirm(plain(f"Erase {what} of team {selection.team_id}?"), err=True)):
        raise SetupError("nothing was erased; confirm with --yes")


def retention(
    team: AnyTeam = None,
    channel: Annotated[str | None, typer.Option(help="A rule for this channel, in place of its team's.")] = None,
    days: Annotated[int | None, typer.Option(help="Keep documents for so many days after they were sent.")] = None,
    off: Annotated[bool, typer.Option("--off", help="Remove the rule.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the rules.")] = False,
) -> None:
    """Set, remove or list the rules by which housekeeping erases what is old."""
    if [days is not None, off, listing].count(True) != 1 or not (team or listing):
        raise SetupError("give --team with one of --days and --off, or give --list")
    with opened() as services:
        if team and not listing:
            set_rule(services.ledger, services.lake, team, channel, days, operator())
        rules = list_rules(services.lake)
    if listing:
        rules = [each for each in rules if team in (None, each["team_id"]) and channel in (None, each["channel_id"])]
    columns: dict[str, Cell] = {"Team": "team_id", "Channel": lambda r: r["channel_id"] or "(others)", "Days": "days"}
    tabulate(rules, columns, "There is no rule, so nothing expires.")
