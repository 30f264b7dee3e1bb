"""What a command opens, and closes again."""

import getpass
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated

import typer
from sqlalchemy.exc import DBAPIError

from rag_ingest_dagster.cli.output import warn
from rag_ingest_dagster.domain.clock import parse_time
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.health import State
from rag_ingest_dagster.engine.migration import migration_needed
from rag_ingest_dagster.health.disk import disk_finding
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import configure_logs
from rag_ingest_dagster.settings import load_settings, misspelt_settings

if TYPE_CHECKING:
    from rag_ingest_dagster.engine.worker import Worker


def not_blank(value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise typer.BadParameter("must not be empty")
    return value


Team = Annotated[str, typer.Option("--team", help="The team's id.", callback=not_blank)]
AsUser = Annotated[str | None, typer.Option(help="Answer with what this user may read.")]
AnyTeam = Annotated[str | None, typer.Option("--team", help="The team's id.", callback=not_blank)]


def time_given(option: str, given: str | None, spelling: str) -> int | None:
    try:
        return None if given is None else parse_time(given)
    except ValueError:
        raise SetupError(f"{option} must be ISO 8601, {spelling}") from None


def operator() -> str:
    """Who runs this command, for the access log."""
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):
        # A container's user may have no name.
        return f"cli:{os.getuid()}"


@contextmanager
def opened(*, rebuilding: bool = False) -> Iterator[Services]:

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
def with_index() -> Iterator[Services]:
    """For a command that reads the index. It first does or awaits an upgrade that the index cannot answer without."""
    with opened() as services:
        if migration_needed(services.ledger):
            from rag_ingest_dagster.upkeep.migration import migrate

            warn("rag-ingest: the index is upgrading, which happens once; this command goes on when that is done")
            with running(services) as worker:
                migrate(worker)
        yield services


@contextmanager
def running(services: Services) -> Iterator["Worker"]:
    """A worker that shows its progress, and whose outcomes go out at the end if NATS is there."""
    from rag_ingest_dagster.engine.worker import Worker
    from rag_ingest_dagster.indexing.steps.sequence import STEPS

    worker = Worker(services, STEPS, operator())
    with _progress(worker) if sys.stderr.isatty() else nullcontext():
        yield worker
    if services.ledger.outbox.oldest(1):
        from rag_ingest_dagster.capture.streams import publish_outcomes

        publish_outcomes(services.ledger, services.nats, services.settings)


@contextmanager
def _progress(worker: "Worker") -> Iterator[None]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    from rag_ingest_dagster.indexing.generations.progress import following

    columns = SpinnerColumn(), *Progress.get_default_columns()[:3], TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def show(stage: str, done: float, total: int) -> None:
            bar.update(task, description=stage, total=total or None, completed=done)

        with following(worker, show, seconds=0.5):
            yield
