"""The peak memory of `rag-ingest pull`, for a history and for one ten times as long."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice, product
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from benchmarks import corpus, free
from benchmarks.bench import Bench
from benchmarks.homes import fresh_home
from benchmarks.import_ import growth_report
from benchmarks.tables import Figures

_START_MILLISECONDS = 1_700_000_000_000
_ROOMS = [f"!room{number}" for number in range(4)]
_USERS = [f"@user{number}:example.org" for number in range(199)]
_MEMBERS = [{"type": "m.room.member", "state_key": each, "content": {"membership": "join"}} for each in _USERS]
_MESSAGES_PER_THREAD, _REPLIES = 200, 4

_Service = tuple[dict[str, str], list[str]]
"""The variables and the options with which to connect."""


def _answer(texts: Sequence[str], path: str, given: dict[str, str]) -> Any:
    """Those routes of a homeserver that a pull asks. Synapse would take hours to be told so many messages."""
    *_, room, route = map(unquote, path.split("/"))
    if route != "messages":
        whoami, rooms = {"user_id": _USERS[0]}, {"joined_rooms": _ROOMS}
        return {"whoami": whoami, "sync": {"next_batch": "0"}, "joined_rooms": rooms, "state": _MEMBERS}[route]
    numbers = range(_ROOMS.index(room), len(texts) * ("m.room.message" in given["filter"]), len(_ROOMS))
    start, floor = int(given.get("from", len(numbers))), int(given.get("to", 0))
    end = max(floor, start - int(given["limit"]))
    events = [
        {"type": "m.room.message", "event_id": f"${n}", "sender": _USERS[n % len(_USERS)]}
        | {"origin_server_ts": _START_MILLISECONDS + 1000 * n, "content": {"body": texts[n]}}
        for n in reversed(numbers[end:start])
    ]
    return {"chunk": events, "start": str(start)} | ({"end": str(end)} if end > floor else {})


@contextmanager
def _homeserver(texts: Sequence[str]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            address = urlsplit(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(_answer(texts, address.path, dict(parse_qsl(address.query)))).encode())

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def _matrix(texts: Sequence[str]) -> Iterator[_Service]:
    with _homeserver(texts) as url:
        yield {"RAG_MATRIX_TOKEN": "any"}, ["--url", url, "--token-env", "RAG_MATRIX_TOKEN"]


@contextmanager
def _slack(texts: Sequence[str]) -> Iterator[_Service]:
    from tests.support.slack import Slack

    with Slack(streams=False) as slack:
        users, opener = [slack.add_user(f"user{number}") for number in range(len(_USERS))], None
        channels = [slack.add_channel(room[1:], True, users) for room in _ROOMS]
        for number, text in enumerate(texts):
            row, place = divmod(number, _MESSAGES_PER_THREAD)
            thread = opener if 0 < place <= _REPLIES else None
            posted = slack.post(channels[row % len(channels)], users[number % len(users)], text, thread=thread)
            opener = opener if place else posted
        yield slack.environment, slack.connect_arguments


def measure(bench: Bench) -> Figures:
    figures: Figures = {}
    for (kind, service), count in product({"matrix": _matrix, "slack": _slack}.items(), bench.sizes.history):
        texts = [event["payload"]["text"] for event in islice(corpus.messages(bench.pages), count)]
        with service(texts) as (variables, options), fresh_home(free.VARIABLES | variables) as home:
            home.run("connect", kind, "--team", corpus.TEAM, *options)
            for command, written in (("pull", count), ("pull --all", 0)):
                process, result = home.run(*command.split())
                if (result["messages"], result["chunks_written"]) != (count, written):
                    raise RuntimeError(f"`{command}` read {result['messages']} and wrote {result['chunks_written']}")
                run = {"messages": count, "peak_mib": process.peak_mib, "seconds": process.seconds}
                figures.setdefault(f"{kind.title()}: `{command}`", []).append(run)
    return figures


def report(figures: Figures) -> str:
    return growth_report(figures)
