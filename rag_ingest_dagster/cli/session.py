"""What a command opens, and closes again."""

import getpass
import os
import sqlite3
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple
from typing import TYPE_CHECKING, Annotated

import typer

from rag_ingest_dagster.cli.output import warn
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.domain.health import State

if TYPE_CHECKING:
    from rag_ingest_dagster.installation.services import Services
    from rag_ingest_dagster.orchestration.runner import Runner


def _not_blank(value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise typer.BadParameter("must not be empty")
    return value


Team = Annotated[str, typer.Option("--team", help="The team's id.", callback=_not_blank)]
AnyTeam = Annotated[str | None, typer.Option("--team", help="The team's id.", callback=_not_blank)]


def operator() -> str:
    """Who runs this command, for the access log."""
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):
        # A container's user may have no name.
        return f"cli:{os.getuid()}"


@contextmanager
def opened(*, rebuilding: bool = False) -> Iterator["Services"]:
    from sqlalchemy.exc import DBAPIError

    from rag_ingest_dagster.health.disk import disk_finding
    from rag_ingest_dagster.installation.services import Services
    from rag_ingest_dagster.logs import configure_logs
    from rag_ingest_dagster.settings import load_settings, misspelt_settings

    settings = load_settings()
    for name, meant in misspelt_settings().items():
        warn(f"rag-ingest: {name} is not a setting and has no effect; did you mean {meant}?")
    with closing(Services(settings, rebuilding=rebuilding)) as services:
        configure_logs(settings.log_level, settings.log_file)
        try:
            yield services
        except (OSError, sqlite3.Error, DBAPIError) as error:
            # Dagster's storage and other libraries each fail in a way of their own when there is no room.
            if (disk := disk_finding(settings)).state != State.FAILED:
                raise
            raise TransientError(f"{disk.summary}; make room, and run this again") from error


@contextmanager
def running(services: "Services") -> Iterator["Runner"]:
    """A runner that shows its progress, and whose outcomes go out at the end if NATS is there."""
    from rag_ingest_dagster.engine.tracking import Origin
    from rag_ingest_dagster.orchestration.runner import Runner

    with closing(Runner(services)) as runner, _progress(runner):
        runner.origin = Origin(operator())
        yield runner
    if services.ledger.outbox.oldest(1):
        from rag_ingest_dagster.capture.streams import publish_outcomes

        publish_outcomes(services)


@contextmanager
def _progress(runner: "Runner") -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    from rag_ingest_dagster.engine.loop import FILLING
    from rag_ingest_dagster.engine.tracking import operations
    from rag_ingest_dagster.indexing.generations.progress import progress_of

    columns = SpinnerColumn(), *Progress.get_default_columns()[:3], TimeElapsedColumn()
    ended, latest = threading.Event(), deque([("Starting", 0, 0)], maxlen=1)
    runner.on_progress = lambda stage, done, total: latest.append((stage, done, total))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def follow() -> None:
            while not ended.wait(0.5):
                stage, done, total = latest[0]
                with suppress(IngestError):
                    ledger = runner.services.ledger
                    for operation in operations(ledger) if stage == FILLING else ():
                        if operation.active and operation.stage == FILLING:
                            done, total, _ = astuple(progress_of(ledger, operation))
                    within = ledger.work.mean_percent() / 100
                    bar.update(task, description=stage, total=total or None, completed=done + within)

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            ended.set()
            follower.join()
