"""What a command opens, and closes again."""

import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from rag_ingest_dagster.cli.output import warn
from rag_ingest_dagster.domain.errors import IngestError

if TYPE_CHECKING:
    from rag_ingest_dagster.orchestration.runner import Runner
    from rag_ingest_dagster.pipeline.services import Services


def _not_blank(value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise typer.BadParameter("must not be empty")
    return value


Team = Annotated[str, typer.Option("--team", help="The team's id.", callback=_not_blank)]
AnyTeam = Annotated[str | None, typer.Option("--team", help="The team's id.", callback=_not_blank)]


@contextmanager
def opened(*, rebuilding: bool = False) -> Iterator["Services"]:
    from rag_ingest_dagster.logs import configure_logs
    from rag_ingest_dagster.pipeline.services import Services
    from rag_ingest_dagster.settings import load_settings, misspelt_settings

    settings = load_settings()
    for name, meant in misspelt_settings().items():
        warn(f"rag-ingest: {name} is not a setting and has no effect; did you mean {meant}?")
    with closing(Services(settings, rebuilding=rebuilding)) as services:
        configure_logs(settings.log_level, settings.log_file)
        yield services


@contextmanager
def running(services: "Services") -> Iterator["Runner"]:
    """A runner that shows its progress, and whose outcomes go out at the end if NATS is there."""
    from rag_ingest_dagster.orchestration.runner import Runner

    with closing(Runner(services)) as runner, _progress(runner):
        yield runner
    if services.ledger.outbox.oldest(1):
        from rag_ingest_dagster.pipeline.streams import publish_outcomes

        publish_outcomes(services)


@contextmanager
def _progress(runner: "Runner") -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), *Progress.get_default_columns()[:3], TimeElapsedColumn()
    ended, latest = threading.Event(), deque([("Starting", 0, 0)], maxlen=1)
    runner.on_progress = lambda stage, done, total: latest.append((stage, done, total))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def follow() -> None:
            while not ended.wait(0.5):
                stage, done, total = latest[0]
                with suppress(IngestError):
                    within = runner.services.ledger.work.mean_percent() / 100
                    bar.update(task, description=stage, total=total or None, completed=done + within)

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            ended.set()
            follower.join()
