"""The real sensors, evaluated in this process until they have captured everything. No run is started."""

import time
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path

import dagster as dg

from benchmarks.bench import Bench
from benchmarks.corpus import TEAM, write_events
from benchmarks.homes import Home, fresh_home
from benchmarks.tables import Figures, listed, table, verdicts
from rag_ingest_dagster.capture.streams import uncaptured
from rag_ingest_dagster.domain.media import DEFAULT_DISK
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import configure_logs
from rag_ingest_dagster.orchestration.build import definitions_for
from rag_ingest_dagster.orchestration.instance import open_instance

_TARGET_SECONDS = 20
_PATIENCE_SECONDS = 900


def _ticks(home: Home, services: Services, name: str, done: Callable[[], bool]) -> dict[str, list[float]]:
    configure_logs(home.settings.log_level, home.settings.log_file)
    live_generation(services)
    definitions, deadline = definitions_for(home.settings, lambda: services), time.monotonic() + _PATIENCE_SECONDS
    seconds: dict[str, list[float]] = {}
    with open_instance(home.settings) as instance:

        def tick(sensor: str) -> None:
            with dg.build_sensor_context(instance, instance_ref=instance.get_ref(), definitions=definitions) as context:
                started = time.perf_counter()
                definitions.resolve_sensor_def(sensor).evaluate_tick(context)
                seconds.setdefault(sensor, []).append(time.perf_counter() - started)

        while not done():
            if time.monotonic() > deadline:
                raise RuntimeError(f"{name} has not captured everything after {_PATIENCE_SECONDS} s")
            tick(name)
        # With everything captured and nothing indexed, the ledger's backlog is at its largest.
        tick(name)
        tick("health_sensor")
    return seconds


def measure(bench: Bench) -> Figures:
    events, objects = bench.sizes.waiting_events, bench.sizes.bucket_objects
    with fresh_home() as home, closing(Services(home.settings)) as services:
        home.run("publish", write_events(bench.scratch / "waiting.jsonl", islice(bench.messages, events)))
        stream = _ticks(home, services, "nats_sensor", lambda: not uncaptured(services.ledger, services.nats))
    with fresh_home() as home, closing(Services(home.settings)) as services:
        for number in range(objects):
            file = Path(services.buckets.default.location, TEAM, f"folder{number % 50}", f"{number}.txt")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"Note number {number}.")
        known = services.ledger.objects
        bucket = _ticks(home, services, "bucket_sensor", lambda: known.counts(DEFAULT_DISK)[0] == objects)
    return {f"{events:,} waiting events": stream, f"{objects:,} bucket objects": bucket}


def report(figures: Figures) -> str:
    longest = {load: max(map(max, sensors.values())) for load, sensors in figures.items()}
    judged = verdicts(
        *(
            (f"Longest tick, {load}", f"{seconds:.1f} s", f"under {_TARGET_SECONDS} s", seconds < _TARGET_SECONDS)
            for load, seconds in longest.items()
        )
    )
    rows = [(load, f"`{name}`", listed(ticks)) for load, sensors in figures.items() for name, ticks in sensors.items()]
    return f"{judged}\n\n{table(['Load', 'Sensor', 'Each tick, s'], rows)}"
