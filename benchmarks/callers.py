"""Searches a second through the HTTP API, with one caller and with many. The real model embeds the queries."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice
from statistics import median
from urllib.parse import urlsplit

import numpy as np

from benchmarks.bench import Bench
from benchmarks.corpus import TEAM
from benchmarks.dev import Dev
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.searching.search import NOTHING_FITS

_MANY = 32
_TARGET = 2.5
_MOST_A_SECOND = 2000


def _call(dev: Dev, queries: list[str], deadline: float) -> list[float]:
    """Gives each search's seconds. This client shares the server's cores, and `http.client` takes least of them."""
    seconds, headers = [], dev.authorization | {"Content-Type": "application/json"}
    with closing(HTTPConnection(urlsplit(dev.api_url).netloc, timeout=120)) as connection:
        while (started := time.monotonic()) < deadline or not seconds:
            body = json.dumps({"team_id": TEAM, "query": queries.pop()}).encode()
            connection.request("POST", "/rag/search_docs", body, headers)
            response = connection.getresponse()
            answer = json.loads(response.read())
            # A warning would mean that the search was not the whole one.
            if response.status != 200 or not answer["matches"] or set(answer["warnings"]) - {NOTHING_FITS}:
                raise RuntimeError(f"a search gave {response.status}: {str(answer)[:300]}")
            seconds.append(time.monotonic() - started)
    return seconds


def _together(bench: Bench, callers: int, duration: float) -> Figures:
    # No query is asked twice, so no cache can answer.
    queries = [message["payload"]["text"] for message in islice(bench.messages, int(_MOST_A_SECOND * duration))]
    dev, started = bench.growing.dev, time.monotonic()
    with ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(_call, dev, queries, started + duration) for _ in range(callers)]
    seconds = [each for call in calls for each in call.result()]
    return {"rate": len(seconds) / (time.monotonic() - started), "p95_ms": 1000 * np.percentile(seconds, 95)}


def measure(bench: Bench) -> Figures:
    figures: Figures = {}
    for size in bench.sizes.messages:
        bench.growing.grow_to(size)
        # Loads the model, and the rows into Milvus's memory.
        for callers in (1, _MANY):
            _together(bench, callers, 1)
        rounds = figures[f"{size:,}"] = {"one": [], "many": []}
        for number in range(bench.sizes.rounds):
            for name, callers in [("one", 1), ("many", _MANY)][:: -1 if number % 2 else 1]:
                rounds[name].append(_together(bench, callers, bench.sizes.calling_seconds))
    return figures


def report(figures: Figures) -> str:
    judged, rows = [], []
    for size, rounds in figures.items():
        rate, p95 = ([median(run[key] for run in runs) for runs in rounds.values()] for key in ("rate", "p95_ms"))
        times = rate[1] / rate[0]
        judged.append(
            (f"{_MANY} callers against one, {size} messages", f"{times:.2f}×", f"{_TARGET}×", times >= _TARGET)
        )
        rows.append((size, *(f"{each:.1f}" for each in rate), *(f"{each:.0f}" for each in p95)))
    header = ["Messages", "Searches a second, one caller", f"{_MANY} callers", "p95 ms, one caller", f"{_MANY} callers"]
    return f"{verdicts(*judged)}\n\n{table(header, rows)}"
