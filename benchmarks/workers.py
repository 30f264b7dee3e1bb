"""Four live runs against one: `dev` with Celery's launcher, on PostgreSQL, with an embedder and stores that wait."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import cycle, islice

import psutil
import pytest

from benchmarks import waiting
from benchmarks.bench import Bench, NoDataError
from benchmarks.dev import publish, started_dev, wait
from benchmarks.homes import REPOSITORY, Home, fresh_home
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.engine.hosts import serving_runs
from rag_ingest_dagster.stores.ledger import Ledger
from tests.support.servers import PostgresServer, RedisServer

_SEVERAL, _TARGET = 4, 3.4
# One team sends half, so that dividing the teams alone could not reach the target.
_TEAMS = [team for number in range(7) for team in ("large", f"small{number}")]
_INSTANCE = REPOSITORY / "deploy" / "instances" / "celery" / "dagster.yaml"
_WARMING = 150


@contextmanager
def _celery_worker(home: Home, places: int) -> Iterator[None]:
    command = [sys.executable, "-m", "celery", "--app=dagster_celery.app", "worker", f"--concurrency={places}"]
    command += ["--max-tasks-per-child=1", "--disable-prefetch"]
    with (home.settings.home / "celery.log").open("w") as log:
        worker = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | home.variables)
    try:
        yield
    finally:
        for process in [psutil.Process(worker.pid), *psutil.Process(worker.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        worker.wait()


def _race(bench: Bench, postgres: PostgresServer, workers: int) -> Figures:
    instance, ledger_url = bench.scratch / f"instance{workers}", postgres.new_database()
    instance.mkdir()
    (instance / "dagster.yaml").write_bytes(_INSTANCE.read_bytes())
    variables = waiting.VARIABLES | {"RAG_LEDGER_URL": ledger_url, "RAG_LIVE_WORKERS": str(workers)}
    variables |= dict.fromkeys(["RAG_DAGSTER_HOME", "DAGSTER_HOME"], str(instance))
    variables["DAGSTER_POSTGRES_URL"] = postgres.new_database().replace("postgresql:", "postgresql+psycopg2:")
    with (
        RedisServer() as redis,
        fresh_home(variables | dict.fromkeys(["CELERY_BROKER_URL", "CELERY_RESULT_BACKEND"], redis.url)) as home,
        _celery_worker(home, workers + 1),
        started_dev(home, {}) as endpoints,
        closing(Ledger(ledger_url)) as ledger,
    ):

        def seconds_for(count: int) -> float:
            messages = [each | {"team_id": team} for each, team in zip(islice(bench.messages, count), cycle(_TEAMS))]
            expected, started = sum(ledger.activity.totals().counts) + count, time.monotonic()
            publish(endpoints["nats"], messages)
            wait("the messages", lambda: sum(ledger.activity.totals().counts) >= expected, pause=0.05)
            return time.monotonic() - started

        wait("the live runs", lambda: len(serving_runs(ledger, home.settings.lease_seconds)) == workers)
        # Enough that each has met its first batch, which imports what it needs.
        seconds_for(_WARMING * workers)
        seconds = seconds_for(bench.sizes.shared_messages)
        written = waiting.written(home.settings.home)
    if (distinct := len(set().union(*written))) != (sent := bench.sizes.shared_messages + _WARMING * workers):
        raise RuntimeError(f"{sent} messages gave {distinct} chunks")
    return {"workers": workers, "seconds": seconds, "written": list(map(len, written))}


def measure(bench: Bench) -> Figures:
    """One round is enough, since nearly all of the time is set beforehand."""
    with ExitStack() as running:
        try:
            postgres = running.enter_context(PostgresServer())
            return {"races": [_race(bench, postgres, workers) for workers in (1, _SEVERAL)]}
        except pytest.fail.Exception as error:
            raise NoDataError(f"it needs PostgreSQL and Redis: {error.msg.rstrip('.')}") from None


def report(figures: Figures) -> str:
    races = figures["races"]
    times = races[0]["seconds"] / races[1]["seconds"]
    rows = [(race["workers"], f"{race['seconds']:.1f}", ", ".join(map(str, race["written"]))) for race in races]
    waits = ", ".join(f"the {part} {1000 * seconds:.0f} ms" for part, seconds in waiting.WAIT_SECONDS.items())
    return "\n\n".join(
        [
            verdicts(("Four live runs against one", f"{times:.2f}×", f"{_TARGET}×", times >= _TARGET)),
            table(["Live runs", "Seconds", "Messages written by each, warming included"], rows),
            f"From the first publish to the last outcome. Each message waits for {waits}.",
        ]
    )
