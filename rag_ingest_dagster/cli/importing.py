"""Commands that bring in a chat product's export."""

import math
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import typer

from rag_ingest_dagster.capture.importing import WAVE, Importer
from rag_ingest_dagster.cli.feeding import finish
from rag_ingest_dagster.cli.output import counted, group, say, warn
from rag_ingest_dagster.cli.results import Result, conclude, result_of, with_earlier
from rag_ingest_dagster.cli.session import Team, opened, running, time_given
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.sources.exports.records import Export, Progress
from rag_ingest_dagster.sources.exports.slack import open_slack
from rag_ingest_dagster.sources.exports.telegram import open_telegram
from rag_ingest_dagster.stores.ledger.imported import thread_of

Opener = Callable[[Services, Progress], AbstractContextManager[Export]]

_COUNTS = ("messages", "deletions", "channels", "private_channels", "files", "absent_files")
_LEFT_OUT = {"notices": "join or other notice", "empty": "textless message", "login_codes": "login code"}


def slack(
    export: Annotated[Path, typer.Argument(help="The zip that Slack made, or the folder that it unpacks to.")],
    team: Team,
    url: Annotated[
        str | None, typer.Option(help="The workspace's address, such as orchard.slack.com, to link each message.")
    ] = None,
    exported_at: Annotated[
        str | None, typer.Option(help="When it was made, in ISO 8601, if it holds only older dates.")
    ] = None,
    confirm_deletes: Annotated[
        bool, typer.Option("--confirm-deletes", help="Even if it lacks most messages within its dates.")
    ] = False,
) -> None:
    """Import a Slack export. Importing it again, or a later one, adds no duplicates."""
    made_at = time_given("--exported-at", exported_at, "such as 2026-03-02")
    if made_at and made_at > now():
        raise SetupError("--exported-at lies in the future; a time with no offset is UTC")
    address = None if url is None else _workspace(url)

    def open_export(services: Services, progress: Progress) -> AbstractContextManager[Export]:
        # Or the import would take the links away from the messages that a connection has brought.
        connected = {each.account_id: f"https://{each.account_name}" for each in services.ledger.connections.all(team)}
        return open_slack(export, services.settings.max_unpacked_bytes, progress, made_at, address, connected)

    _import(open_export, team, confirm_deletes=confirm_deletes)


def _workspace(url: str) -> str:
    """The link to any of its messages will do."""
    found = re.fullmatch(r"(?:https?://)?([a-z0-9-]+(?:\.[a-z0-9-]+)+)(?:/\S*)?", url.strip().lower())
    if not found or found[1] in ("slack.com", "app.slack.com"):
        raise SetupError("--url must be the workspace's own address, such as https://orchard.slack.com")
    return f"https://{found[1]}"


def telegram(
    export: Annotated[Path, typer.Argument(help="Its result.json, the folder that holds it, or a zip of that.")],
    team: Team,
    timezone: Annotated[
        str | None, typer.Option(help="Such as Europe/Kyiv, for an older export that has only local times.")
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Anybody may read the groups that the export calls public.")
    ] = False,
) -> None:
    """Import Telegram Desktop's JSON export of a chat or an account. Importing it again adds no duplicates."""
    try:
        zone = None if timezone is None else ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise SetupError(f"--timezone {timezone} is not known; give a name such as Europe/Madrid") from None

    def open_export(services: Services, progress: Progress) -> AbstractContextManager[Export]:
        placed = partial(thread_of, services.ledger.database, team)
        return open_telegram(export, services.settings.max_unpacked_bytes, progress, zone, placed)

    _import(open_export, team, public=public)


def _import(open_export: Opener, team: str, **choices: bool) -> None:

    with opened() as services, running(services) as worker:
        # The bar counts waves, and not the partitions of each.
        show, worker.on_progress = worker.on_progress, lambda *_: None
        with (
            open_export(services, partial(show, "Reading")) as export,
            leased(services.ledger, services.settings, "import") as lease,
        ):
            importer = Importer(services, export, team, lease.id, **choices)
            stage, waves = f"Importing {counted(export.size, 'record')}", math.ceil(export.size / WAVE)
            result, stopped = Result(), None
            show(stage, 0, waves)
            # If indexing stops, the rest is still captured, so that the export is not needed again.
            for done, (captured, unread) in enumerate(importer.waves(), start=1):
                stopped = stopped or finish(worker, lease, captured, quietly=done > 1)
                result = with_earlier(result_of(worker, captured, unread), result)
                show(stage, min(done, waves), waves)
    result |= {name: importer.counts[name] for name in _COUNTS} | {
        "left_out": importer.left_out,
        "notes": importer.notes,
    }
    result["ignored"] += importer.left_out.total()
    for note in importer.notes:
        warn(f"Note: {note}")
    _print_summary(result)
    conclude(result, stopped)


def _print_summary(result: Result) -> None:
    files = f", with {counted(result['files'], 'file')}" if result["files"] else ""
    channels = f"{counted(result['channels'], 'channel')} ({result['private_channels']:,} private)"
    say(f"Read {counted(result['messages'], 'message')} of {channels}{files}.")
    if deletions := result["deletions"]:
        say(f"Deleted: {counted(deletions, 'message')}, marked so in the export or missing from the later of two.")
    omitted = [counted(count, _LEFT_OUT[why]) for why, count in result["left_out"].items()]
    omitted += [f"{counted(result['absent_files'], 'file')} not in the export"] if result["absent_files"] else []
    if omitted:
        say(f"Left out: {', '.join(omitted)}.")
    if result["private_channels"]:
        say("To search a private channel, give --as-user with a member's id, or --visibility channel-members.")


import_ = group(slack, telegram, about="Bring in a Slack or Telegram export, and wait until it is indexed.")
