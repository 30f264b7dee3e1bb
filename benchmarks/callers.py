"""Searches a second through `rag-ingest serve`, beside the last release. The real model embeds the queries."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import islice
from statistics import median
from urllib.parse import urlsplit

import numpy as np

from benchmarks import corpus, free, release
from benchmarks.bench import Bench
from benchmarks.dev import serving, wait
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.local.processes import recorded

_MANY = 32
_TARGET = 2.5
_MOST_A_SECOND = 1000
# Long enough to start the further processes, and to load the model and the rows.
_WARMING_SECONDS = 8


@dataclass(frozen=True)
class _Api:
    address: str
    token: str

    def call(self, queries: list[str], deadline: float) -> list[float]:
        """Gives each search's seconds. This client shares the server's cores, and `http.client` takes least of them."""
        seconds, headers = [], {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with closing(HTTPConnection(self.address, timeout=120)) as connection:
            while (started := time.monotonic()) < deadline or not seconds:
                body = json.dumps({"team_id": corpus.TEAM, "query": queries.pop()}).encode()
                connection.request("POST", "/rag/search_docs", body, headers)
                response = connection.getresponse()
                answer = json.loads(response.read())
                # Without its embedder a search goes by keywords alone, which is quicker, and warns of it.
                if response.status != 200 or not answer["matches"] or "embedder" in str(answer["warnings"]):
                    raise RuntimeError(
                        f"a search gave {response.status}: {str(answer.get('warnings') or answer)[:300]}"
                    )
                seconds.append(time.monotonic() - started)
        return seconds

    def answers(self) -> bool:
        with suppress(ConnectionError, RuntimeError):
            return bool(self.call(["warm"], 0))
        return False


def _together(bench: Bench, api: _Api, callers: int, duration: float) -> Figures:
    # No query is asked twice, so no cache can answer.
    queries = [message["payload"]["text"] for message in islice(bench.messages, int(_MOST_A_SECOND * duration))]
    started = time.monotonic()
    with ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(api.call, queries, started + duration) for _ in range(callers)]
    seconds = [each for call in calls for each in call.result()]
    return {"rate": len(seconds) / (time.monotonic() - started), "p95_ms": 1000 * np.percentile(seconds, 95)}


def measure(bench: Bench) -> Figures:
    events = corpus.write_events(bench.scratch / "callers.jsonl", islice(bench.messages, bench.sizes.messages[0]))
    with ExitStack() as running:
        apis = {}
        for name, variables in [(release.TODAY, {}), (release.COMMIT, release.variables())]:
            home = running.enter_context(fresh_home(variables | free.VARIABLES))
            home.run("ingest", "--events", events)
            token = home.run("token", "--team", corpus.TEAM)[1]["token"]
            running.enter_context(serving(home))
            api = apis[name] = _Api(urlsplit(recorded(home.settings, "api").url).netloc, token)
            wait("the first search", api.answers)
            _together(bench, api, _MANY, min(_WARMING_SECONDS, bench.sizes.calling_seconds))
        figures: Figures = {name: {"one": [], "many": []} for name in apis}
        for number in range(bench.sizes.rounds):
            for name, api in list(apis.items())[:: -1 if number % 2 else 1]:
                for kind, callers in [("one", 1), ("many", _MANY)]:
                    figures[name][kind].append(_together(bench, api, callers, bench.sizes.calling_seconds))
    return figures


def report(figures: Figures) -> str:
    rows, rates = [], {}
    for name, rounds in figures.items():
        rate, p95 = ([median(run[key] for run in runs) for runs in rounds.values()] for key in ("rate", "p95_ms"))
        rates[name] = rate[1]
        rows.append((name, *(f"{each:.1f}" for each in rate), *(f"{each:.0f}" for each in p95)))
    times = rates[release.TODAY] / rates[release.COMMIT]
    judged = (f"{_MANY} callers, against {release.COMMIT}", f"{times:.2f}×", f"{_TARGET}×", times >= _TARGET)
    header = ["", "Searches a second, one caller", f"{_MANY} callers", "p95 ms, one caller", f"{_MANY} callers"]
    return f"{verdicts(judged)}\n\n{table(header, rows)}"
