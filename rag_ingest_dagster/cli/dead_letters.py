"""The command that lists, shows, retries and dismisses dead letters."""

from typing import Annotated

import typer

from rag_ingest_dagster.cli.output import (
    AS_JSON,
    Cell,
    counted,
    exit_unless,
    print_bytes,
    print_json,
    remark,
    say,
    tabulate,
    tell,
    warn,
)
from rag_ingest_dagster.cli.session import opened, operator, running
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.health import dead_letters as reports
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.dead_letters import Letter
from rag_ingest_dagster.upkeep import dead_letters as handling

_ROWS = 50
_MOST = 2**31 - 1
_COLUMNS = {"Id": "id", "Kind": "kind", "Team": "team_id", "Event id": "event_id", "Reason": "reason"}


def dead_letters(
    ids: Annotated[list[str] | None, typer.Option("--id", help="Only this one. It may be given again.")] = None,
    cause: Annotated[str | None, typer.Option(help="Only those with this cause, as --causes spells it.")] = None,
    dismissed: Annotated[bool, typer.Option("--dismissed", help="The dismissed ones, in place of the rest.")] = False,
    team: Annotated[str | None, typer.Option(help="With an id that Failed documents of several teams have.")] = None,
    kind: Annotated[str | None, typer.Option(help="Likewise: message, doc, media or event.")] = None,
    causes: Annotated[bool, typer.Option("--causes", help="Count them by cause.")] = False,
    show: Annotated[str | None, typer.Option(metavar="ID", help="Write this one's bytes, as they arrived.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Try them again first, with today's code and limits.")] = False,
    dismiss: Annotated[bool, typer.Option("--dismiss", help="Set them aside. Their bytes stay in the lake.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="With --dismiss: every one.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, max=_MOST, help=f"By default {_ROWS}; with --json, all.")] = None,
    offset: Annotated[int, typer.Option(min=0, max=_MOST, help="Pass over so many of the newest.")] = 0,
) -> None:
    """List events that could not be understood, and Failed documents, newest first."""
    if [causes, show is not None, retry, dismiss].count(True) > 1:
        raise SetupError("give only one of --causes, --show, --retry and --dismiss")
    if [bool(ids), cause is not None, everything].count(True) not in ((1,) if dismiss else (0, 1)):
        raise SetupError("give one of --id, --cause and --all")
    if (team or kind) and not ids and show is None:
        raise SetupError("--team and --kind go with --id or --show")
    if (retry or dismiss) and (limit or offset):
        raise SetupError("--limit and --offset are for a list; choose with --id or --cause")
    with opened() as services:
        ledger = services.ledger
        if show is not None:
            return _show(services.ledger, services.lake, reports.find_letter(ledger, show, team, kind))
        groups = reports.count_causes(ledger, dismissed=dismissed)
        if causes:
            columns: dict[str, Cell] = {"Count": lambda group: f"{group['count']:,}", "Cause": "cause"}
            return tabulate(groups, columns, "No dead letters.")
        if not (AS_JSON.get() or retry or dismiss):
            limit = limit or _ROWS
        letters = list(dict.fromkeys(reports.find_letter(ledger, name, team, kind) for name in ids or ()))
        letters = letters or reports.newest_letters(ledger, cause, dismissed=dismissed, limit=limit, offset=offset)
        total = len(letters) if ids else sum(group["count"] for group in groups if cause in (None, group["cause"]))
        if cause is not None and not total:
            raise SetupError("no dead letter has this cause; `rag-ingest dead-letters --causes` lists them")
        if dismiss:
            count = handling.dismiss(services.ledger, services.lake, letters, operator())
            return tell({"dismissed": count}, f"Dismissed {counted(count, 'dead letter')}.")
        if retry:
            letters = _retry(services, letters)
            total = len(letters)
    views = [reports.describe_letter(letter) for letter in letters]
    tabulate(views, _COLUMNS, f"There are only {total:,}." if total else "No dead letters.")
    if views and (last := offset + len(views)) < total:
        say(f"{offset + 1:,} to {last:,} of {total:,}. --offset {last} lists the next, and --causes groups them.")
    return exit_unless(not (retry and letters))


def _retry(services: Services, letters: list[Letter]) -> list[Letter]:
    """Gives those that still fail."""
    with running(services) as worker, worker.working("retry") as lease:
        handling.retry(services, letters, operator(), lease)
    tried = {letter.document or letter.receipt for letter in letters}
    left = [each for each in services.ledger.dead_letters.newest() if (each.document or each.receipt) in tried]
    warn(f"Retried {len(letters):,}; {len(left):,} still fail.")
    return left


def _show(ledger: Ledger, lake: Lake, letter: Letter) -> None:

    body = reports.read_bytes(ledger, lake, letter, operator())
    place = {name: value for name, value in reports.excerpt(letter, body).items() if name in ("line", "column")}
    print_json(reports.describe_letter(letter) | place | {"body": body.decode(errors="backslashreplace")})
    if not AS_JSON.get():
        print_bytes(body)
    remark(letter.reason + (f" (line {place['line']}, column {place['column']})" if place["line"] else ""))
