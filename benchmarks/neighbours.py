"""What one team can do to another through `rag-ingest serve`: costly searches, unfinished bodies, a long history."""

import json
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from itertools import islice
from statistics import mean, median
from urllib.parse import urlsplit

import numpy as np
import psutil

from benchmarks import corpus, free
from benchmarks.bench import Bench
from benchmarks.dev import serving, wait
from benchmarks.homes import Home, fresh_home
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.searching.search import NOTHING_FITS
from rag_ingest_dagster.settings import MIB

_FLOODER = "flood"
_FLOODING_CALLERS = 60
_TIMES_QUIET = 5
_BODIES = 100
_BODY_BYTES = 16 * 10**6
_SENDING_TEAMS = (1, 10)
# Beside RAG_API_BODY_BYTES: the server's own buffers for connections that wait, and the allocator's slack.
_SLACK_MIB = 96
_TIMES_THE_EDITS = 10
_TIMES_LONGER = 12
# Somebody who reads a result before asking again.
_THINKING_SECONDS = 0.1


class _Api:
    def __init__(self, home: Home, process: psutil.Process) -> None:
        self.process, self.address = process, urlsplit(recorded(home.settings, "api").url)
        teams = [corpus.TEAM, _FLOODER, *(f"sender{number}" for number in range(max(_SENDING_TEAMS)))]
        with closing(Services(home.settings)) as services:
            self.tokens = {team: services.ledger.tokens.issue(team)[1] for team in teams}

    def call(self, team: str, path: str, body: object = None) -> tuple[float, int, bytes, float]:
        """Its seconds, status, answer and Retry-After. `http.client` takes least of the cores that it shares."""
        headers = {"Authorization": f"Bearer {self.tokens[team]}", "Content-Type": "application/json"}
        sent = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        with closing(HTTPConnection(self.address.netloc, timeout=120)) as connection:
            started = time.monotonic()
            connection.request("POST" if sent else "GET", path, sent, headers)
            response = connection.getresponse()
            answer = response.read()
        return time.monotonic() - started, response.status, answer, float(response.getheader("Retry-After", 0))


def _searches(api: _Api, bench: Bench, duration: float) -> list[float]:
    seconds, end = [], time.monotonic() + duration
    while time.monotonic() < end:
        asked = {"query": next(bench.messages)["payload"]["text"]}
        took, status, answer, _ = api.call(corpus.TEAM, "/rag/search_docs", asked)
        if status != 200 or not json.loads(answer)["matches"] or set(json.loads(answer)["warnings"]) - {NOTHING_FITS}:
            raise RuntimeError(f"a search gave {status}: {answer[:300]!r}")
        seconds.append(took)
        time.sleep(_THINKING_SECONDS)
    return seconds


def _beside_a_flood(api: _Api, bench: Bench) -> Figures:
    words = " ".join(each["payload"]["text"] for each in islice(bench.messages, 400))
    costliest = {"query": words.encode()[:8192].decode(errors="ignore"), "top_k": 200, "context": 20, "expand": True}
    ended, statuses, duration = threading.Event(), Counter[int](), bench.sizes.calling_seconds

    def flood() -> None:
        while not ended.is_set():
            _, status, _, retry_after = api.call(_FLOODER, "/rag/search_docs", costliest)
            statuses[status] += 1
            ended.wait(retry_after)

    _searches(api, bench, 1)
    alone = median(api.call(_FLOODER, "/rag/search_docs", costliest)[0] for _ in range(3))
    quiet = _searches(api, bench, duration / 2)
    with ThreadPoolExecutor(_FLOODING_CALLERS) as pool:
        callers = [pool.submit(flood) for _ in range(_FLOODING_CALLERS)]
        try:
            beside = _searches(api, bench, 2 * duration)
            health, status, *_ = api.call(corpus.TEAM, "/health")
        finally:
            ended.set()
    for caller in callers:
        caller.result()
    if status != 200 or not statuses[200] or set(statuses) - {200, 429}:
        raise RuntimeError(f"/health gave {status}, and the costly searches {dict(statuses)}")
    quiet += _searches(api, bench, duration / 2)
    return {"quiet": quiet, "beside": beside, "alone": alone, "health": health, "refused": statuses[429]}


def _growth_with_unfinished_bodies(api: _Api, teams: int, duration: float) -> Figures:
    """Each lacks its last byte. The connections send whatever the API takes."""
    before = peak = api.process.memory_info().rss
    filler, left = memoryview(b" " * MIB), {}
    with ExitStack() as opened:
        for number in range(_BODIES):
            connection = opened.enter_context(socket.create_connection((api.address.hostname, api.address.port)))
            token = api.tokens[f"sender{number % teams}"]
            head = f"Host: api\r\nAuthorization: Bearer {token}\r\nContent-Length: {_BODY_BYTES}"
            connection.sendall(f"POST /ingest/batch HTTP/1.1\r\n{head}\r\n\r\n".encode())
            connection.setblocking(False)
            left[connection] = _BODY_BYTES - 1
        end = time.monotonic() + duration
        while time.monotonic() < end:
            for connection, size in left.items():
                with suppress(BlockingIOError, ConnectionError):
                    left[connection] -= connection.send(filler[:size])
            peak = max(peak, api.process.memory_info().rss)
            time.sleep(0.01)
    return {"teams": teams, "before": before / MIB, "peak": peak / MIB}


def _edits(name: str, count: int) -> Iterator[corpus.Event]:
    for number in range(count):
        payload = {"doc_id": name, "text": f"Edit {number}."}
        yield {"event_type": "doc.upsert", "occurred_at": 1.7e9 + number, "team_id": corpus.TEAM, "payload": payload}


def _document_seconds(api: _Api, name: str, edits: int) -> float:
    calls = [api.call(corpus.TEAM, f"/documents/{name}") for _ in range(5)]
    if json.loads(calls[0][2]).get("events_total") != edits:
        raise RuntimeError(f"the document's page gave {calls[0][2][:300]!r}")
    return min(seconds for seconds, *_ in calls)


def measure(bench: Bench) -> Figures:
    sizes = bench.sizes
    edits = {"few": sizes.document_edits, "many": _TIMES_THE_EDITS * sizes.document_edits}
    events = list(islice(bench.messages, sizes.team_messages))
    # Long messages and pages, so that each neighbour costs what one can.
    for message in islice(corpus.messages(bench.pages), sizes.team_messages):
        text = " ".join(each["payload"]["text"] for each in islice(bench.messages, 12))
        events.append(message | {"team_id": _FLOODER, "payload": message["payload"] | {"text": text}})
    events += [each | {"team_id": _FLOODER} for each in corpus.documents(bench.pages[:20])]
    events += [event for name, count in edits.items() for event in _edits(name, count)]
    with fresh_home(free.VARIABLES) as home:
        home.run("ingest", "--events", corpus.write_events(bench.scratch / "neighbours.jsonl", events))
        with serving(home) as process:
            api = _Api(home, process)
            wait("the model", lambda: api.call(corpus.TEAM, "/rag/search_docs", {"query": "warm"})[1] == 200)
            return {
                # First, or they would fit into memory that the searches had left behind.
                "bodies": [_growth_with_unfinished_bodies(api, n, sizes.calling_seconds) for n in _SENDING_TEAMS],
                "searches": _beside_a_flood(api, bench),
                "documents": {count: _document_seconds(api, name, count) for name, count in edits.items()},
                "budget": home.settings.api_body_bytes / MIB,
            }


def report(figures: Figures) -> str:
    searches, bodies, most = figures["searches"], figures["bodies"], figures["budget"] + _SLACK_MIB
    quiet, beside = searches["quiet"], searches["beside"]
    (few, short), (many, long) = figures["documents"].items()
    times, growth = mean(beside) / mean(quiet), max(each["peak"] for each in bodies) - bodies[0]["before"]
    judged = verdicts(
        (
            f"A search beside another team's {_FLOODING_CALLERS} costliest, against its quiet time, mean",
            f"{times:.1f}×",
            f"{_TIMES_QUIET}×",
            times <= _TIMES_QUIET,
        ),
        (
            f"The API's growth with {_BODIES} unfinished bodies of 16 MB",
            f"{growth:.0f} MiB",
            f"{most:.0f} MiB",
            growth <= most,
        ),
        (
            f"A document's page with {many} edits, against {few}",
            f"{long / short:.1f}×",
            f"{_TIMES_LONGER}×",
            long / short <= _TIMES_LONGER,
        ),
    )

    def spread(seconds: list[float]) -> str:
        return ", ".join(f"{1000 * each:.0f}" for each in np.percentile(seconds, [50, 95, 100]))

    rows = [
        (f"{len(quiet)} quiet searches: median, p95, slowest, ms", spread(quiet)),
        (f"{len(beside)} beside the flood", spread(beside)),
        ("`/health` beside the flood, ms", f"{1000 * searches['health']:.0f}"),
        ("One costliest search alone, ms", f"{1000 * searches['alone']:.0f}"),
        ("Answers of 429 to the flood", searches["refused"]),
        ("The API's memory before the bodies, MiB", f"{bodies[0]['before']:.0f}"),
        *((f"Its peak with bodies of {each['teams']} team(s), MiB", f"{each['peak']:.0f}") for each in bodies),
        (f"A document's page with {few} and {many} edits, ms", f"{1000 * short:.0f}, {1000 * long:.0f}"),
    ]
    return f"{judged}\n\n{table(['', 'Figure'], rows)}"
