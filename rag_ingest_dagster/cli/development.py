"""`rag-ingest dev`: the whole product on one machine."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from rag_ingest_dagster.capture.streams import uncaptured
from rag_ingest_dagster.cli.output import AS_JSON, print_json, say, warn
from rag_ingest_dagster.cli.searching import print_matches
from rag_ingest_dagster.cli.session import opened
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TransientError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.engine.hosts import NATS_SENSOR, SENSORS, attend, serving_runs
from rag_ingest_dagster.engine.ticks import forget_ticks, last_ticks
from rag_ingest_dagster.health.listing import has_pending
from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.indexing.storage import live_generation, prepare_storage
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.processes import record_process
from rag_ingest_dagster.local.servers import stop_servers
from rag_ingest_dagster.local.supervisor import Supervisor, stop_children
from rag_ingest_dagster.locks import file_lock
from rag_ingest_dagster.orchestration.instance import dagster_home, open_instance, stopped_sensors
from rag_ingest_dagster.searching.guarded import search
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.event_files import read_event_file
from rag_ingest_dagster.sources.nats_publisher import publish
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact

_SAMPLE = Path(__file__).parent.parent / "sample"
_SAMPLE_TEAM = "orchard"
_SAMPLE_EVENTS = ("chat.jsonl", "events.jsonl")
_SAMPLE_FILE = "cider-press.md"
_SAMPLE_QUESTION = "How cold should the apples be kept?"
_EXTERNAL = ("nats_url", "bucket_url", "lake_url", "ledger_url", "milvus_uri", "neo4j_uri")
_PATIENCE_SECONDS = 300
_LIVE_PATIENCE_SECONDS = 20
_DEV_TOKEN = Fact[str | None]("dev_token")


def dev(
    sample: Annotated[bool, typer.Option("--sample", help="Publish a small sample, and search it.")] = False,
) -> None:
    """Run NATS, Dagster with its sensors, and the API, until Ctrl-C."""
    with opened() as services, file_lock(services.settings.home / "dev.lock", seconds=0) as lock:
        settings = services.settings
        external = [f"RAG_{name.upper()}" for name in _EXTERNAL if getattr(settings, name)]
        if sample and (external or "default" in settings.disks):
            raise SetupError(f"--sample writes to no external service; unset {', '.join(external or ['RAG_DISKS'])}")
        if not lock:
            raise SetupError("`dev` is already running in this home; `rag-ingest status` gives its addresses")
        # Set by hand, since a shell starts its background jobs with SIGINT ignored.
        _on_signals(signal.default_int_handler)
        record_process(settings, "dev", os.getpid(), "")
        stop_children(settings)
        supervisor = Supervisor(settings, dagster_home(settings))
        try:
            _start(services, supervisor)
            _introduce(services, supervisor)
            if sample:
                _show_sample(services, supervisor)
            warn("Running. Ctrl-C stops everything.")
            while True:
                time.sleep(1)
                supervisor.revive()
        except KeyboardInterrupt:
            pass
        finally:
            _on_signals(signal.SIG_IGN)
            supervisor.close()
            stop_servers(settings)
            with suppress(IngestError):
                _settle_lost_runs(services.ledger, settings)


def _on_signals(handler: Callable[..., object] | signal.Handlers) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
    # Under nohup a hang-up is meant to be ignored.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, handler)


def _settle_lost_runs(ledger: Ledger, settings: Settings) -> None:
    """With the code server gone, its runs are known to be dead, and nobody need wait for their leases to lapse."""
    from rag_ingest_dagster.orchestration.dispatch import cancel_launched_runs

    forget_ticks(ledger.facts)
    for sensor in SENSORS:
        ledger.leases.release(sensor)
    # A user's own instance may hold runs that others have launched.
    if not settings.dagster_home:
        with open_instance(settings) as instance:
            cancel_launched_runs(instance, ledger)


def _wait(supervisor: Supervisor, what: str, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise IngestError(f"gave up waiting for {what}; see the files in RAG_HOME/logs")
        supervisor.revive()
        time.sleep(0.2)


def _start(services: Services, supervisor: Supervisor) -> None:
    warn("Starting…")
    first_time = not services.ledger.generations.live()
    # Creates the bucket's folder, and refuses one that would expose the lake.
    services.buckets.check()
    # Creates Dagster's tables, which are left damaged if the code server does the same at the same time.
    open_instance(services.settings).dispose()
    _settle_lost_runs(services.ledger, services.settings)
    supervisor.start("code")
    if first_time:
        warn(f"Preparing {services.wanted_model}; on a machine's first use of it, that takes a minute or two.")
    live = live_generation(services)
    _wait(supervisor, "Dagster's code server", lambda: supervisor.listens("code"))
    # Or the API, which starts sooner, would take what waits, and Dagster would have no run of it.
    attend(services.ledger, NATS_SENSOR)
    supervisor.start("daemon", "dagster", "api")
    with suppress(TransientError):
        # Starts the embedded Milvus, and gives readers the alias before the first event.
        prepare_storage(services.ledger, services.vectors, live)
    with suppress(IngestError):
        # Starts the embedded NATS and creates its streams. Whatever is wrong, the sensor reports.
        uncaptured(services.ledger, services.nats)
    _wait(supervisor, "the UI and the API", lambda: supervisor.listens("dagster") and supervisor.listens("api"))
    _wait_for_sensors(services.ledger, services.settings, supervisor)


def _wait_for_sensors(ledger: Ledger, settings: Settings, supervisor: Supervisor) -> None:
    with open_instance(settings) as instance:
        stopped = stopped_sensors(instance, ledger)
    for sensor in sorted(stopped):
        warn(f"Note: {sensor} is off; switch it on under Automation in the Dagster UI.")
    running = len(SENSORS) - len(stopped)
    _wait(supervisor, "the sensors", lambda: len(last_ticks(ledger.facts)) >= running)
    if running and settings.live:
        # The sensors work without it, so one that does not start is no reason to give up.
        deadline = time.monotonic() + _LIVE_PATIENCE_SECONDS
        _wait(
            supervisor,
            "the live run",
            lambda: bool(serving_runs(ledger, settings.lease_seconds)) or time.monotonic() > deadline,
        )


def dev_link(ledger: Ledger, api_url: str) -> str:
    """Ends the previous link. The token is in the fragment, which a browser sends to no server and no log."""
    with ledger.write():
        if previous := ledger.facts.get(_DEV_TOKEN):
            ledger.tokens.revoke(previous, "dev")
        token, secret = ledger.tokens.issue(None, actor="dev", name="The link of dev")
        ledger.facts.set(_DEV_TOKEN, token.id)
    return f"{api_url}/#token={secret}"


def _introduce(services: Services, supervisor: Supervisor) -> None:

    report, console = status(services), dev_link(services.ledger, supervisor.api_url)
    print_json({"endpoints": report["endpoints"], "bucket": report["bucket"], "console": console})
    places = {
        "Dagster UI": supervisor.dagster_url,
        "Console": console,
        "API": f"{supervisor.api_url}/docs",
        "NATS": report["endpoints"]["nats"],
        "Milvus": report["endpoints"]["milvus"],
        "Bucket": report["bucket"],
        "Log": services.settings.log_file,
    }
    for name, place in places.items():
        say(f"{name:<11}{place or '-'}")
    for notice in report["notices"]:
        warn(f"Note: {notice}.")


def _show_sample(services: Services, supervisor: Supervisor) -> None:
    ledger, key = services.ledger, f"{_SAMPLE_TEAM}/guides/{_SAMPLE_FILE}"
    published = publish(services.nats, (event for name in _SAMPLE_EVENTS for event in read_event_file(_SAMPLE / name)))
    if not services.buckets.default.head(key):
        with (_SAMPLE / _SAMPLE_FILE).open("rb") as file:
            services.buckets.default.put(key, file)
    warn(f"Published {published.count} events, and put {key} in the bucket. Waiting for the sensors…")
    # A sample file that has been erased is never captured again, so it is given two scans, not for ever.
    scanned_by = time.monotonic() + 15

    def indexed() -> bool:
        scanned = ledger.objects.etags("default", [key]) or time.monotonic() > scanned_by
        return bool(scanned) and not uncaptured(ledger, services.nats) and not has_pending(ledger, _SAMPLE_TEAM)

    _wait(supervisor, "the sample", indexed)
    if not AS_JSON.get():
        say()
        say(f'$ rag-ingest search "{_SAMPLE_QUESTION}" --team {_SAMPLE_TEAM} --top-k 3')
        print_matches(
            [each.to_json() for each in search(services, _SAMPLE_QUESTION, SearchFilter(_SAMPLE_TEAM), top_k=3)]
        )
        say()
        say(f"See the runs at {supervisor.dagster_url}")
