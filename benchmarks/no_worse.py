"""A first ingest, and then freshness under `dev` in that home, beside the last release. Both are used from outside."""

from contextlib import closing
from itertools import islice
from statistics import median
from types import SimpleNamespace
from typing import Any

import numpy as np
from pymilvus import MilvusClient

from benchmarks import release, traffic
from benchmarks.bench import Bench
from benchmarks.corpus import TEAM, Event, deletion
from benchmarks.dev import started_dev
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, listed, table, verdicts
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.settings import load_settings

_TODAY = "Today"
_MOST_SECONDS = 60
_WARM_SECONDS = 0.5


def _round(bench: Bench, variables: dict[str, str]) -> dict[str, float]:
    with fresh_home(variables) as home:
        figures = {"Ingest": home.run("ingest", bench.sample, "--team", TEAM)[0].seconds}
        with started_dev(home, {}) as endpoints, closing(MilvusClient(endpoints["milvus"])) as milvus:
            dimension = load_embedder(load_settings()).info.dimension
            dev: Any = SimpleNamespace(
                nats_url=endpoints["nats"], milvus=milvus, alias=home.settings.milvus_alias, dimension=dimension
            )

            def delays(events: list[Event]) -> list[float]:
                times = traffic.watch(dev, ((number / traffic.RATE, each) for number, each in enumerate(events)))
                return traffic.delays(times, events[0]["event_type"])

            # Until the live run has taken over from the sensors.
            for _ in range(20):
                if max(delays(list(islice(bench.messages, 20)))) < _WARM_SECONDS:
                    break
            messages = list(islice(bench.messages, min(bench.sizes.stream_seconds, _MOST_SECONDS) * traffic.RATE // 2))
            for name, events in zip(traffic.KINDS.values(), (messages, list(map(deletion, messages))), strict=True):
                figures[f"{name}, p95"] = float(np.percentile(delays(events), 95))
    return figures


def measure(bench: Bench) -> Figures:
    contenders = [(_TODAY, {}), (release.COMMIT, release.variables())]
    rounds: Figures = {name: [] for name, _ in contenders}
    for number in range(bench.sizes.rounds):
        for name, variables in contenders[:: -1 if number % 2 else 1]:
            rounds[name].append(_round(bench, variables))
    return rounds


def report(rounds: Figures) -> str:
    judged, rows = [], []
    for measure_name in rounds[_TODAY][0]:
        today, before = ([each[measure_name] for each in rounds[name]] for name in (_TODAY, release.COMMIT))
        share = median(today) / median(before)
        judged.append((f"{measure_name}, against {release.COMMIT}", f"{share:.2f}×", "1×", share <= 1))
        rows.append((f"{measure_name}, s", listed(today, digits=2), listed(before, digits=2)))
    return f"{verdicts(*judged)}\n\n{table(['', _TODAY, release.COMMIT], rows)}"
