"""From a change in a chat service to the API's answer, under `dev`: on a real Synapse, and on Slack's stand-in."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import httpx
import numpy as np

from benchmarks.bench import Bench
from benchmarks.corpus import TEAM
from benchmarks.dev import PATIENCE_SECONDS, running_dev, wait
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, table, verdicts

_TARGET_SECONDS = 1
_LOOK_SECONDS = 0.03
_CHANGES = {"post": "a message is searchable", "delete": "a deleted one is gone", "leave": "a leaver is shut out"}


@contextmanager
def _matrix() -> Iterator[Any]:
    from tests.support.matrix import MatrixWorld, Synapse

    with Synapse() as server, closing(MatrixWorld(server)) as world:
        yield world


def _slack() -> Any:
    from tests.support.slack import Slack

    return Slack()


_WORLDS = {"Synapse": _matrix, "Slack's stand-in": _slack}


def _seconds(act: Callable[[], object], shows: Callable[[], bool]) -> float:
    """From before the service is asked, so its own time counts too."""
    started = time.monotonic()
    act()
    while not shows():
        if time.monotonic() - started > PATIENCE_SECONDS:
            raise RuntimeError(f"a change had no effect in {PATIENCE_SECONDS} s")
        time.sleep(_LOOK_SECONDS)
    return round(time.monotonic() - started, 3)


def _measure(bench: Bench, world: Any) -> Figures:
    author, reader = world.add_user("Ada"), world.add_user("Bo")
    channel, chance = world.add_channel("board", True, [author, reader]), random.Random(0)
    world.post(channel, author, "The standing note")
    times: Figures = {name: [] for name in _CHANGES}
    with fresh_home(world.environment) as home:
        home.run("connect", world.kind, "--team", TEAM, *world.connect_arguments)
        home.run("pull")
        token = home.run("token", "--team", TEAM, "--user", reader)[1]["token"]
        with (
            running_dev(home, bench.messages, {}) as dev,
            httpx.Client(base_url=dev.api_url, headers={"Authorization": f"Bearer {token}"}, timeout=120) as api,
        ):

            def finds(word: str, expected: bool = True) -> bool:
                answer = api.post("/rag/search_docs", json={"query": f'"{word}"', "mode": "keyword", "top_k": 1})
                return bool(answer.raise_for_status().json()["matches"]) == expected

            def timed(change: str, act: Callable[[], object], shows: Callable[[], bool]) -> None:
                # Out of step with any clock, and after the work of the change before.
                time.sleep(chance.uniform(0.3, 0.6))
                times[change].append(_seconds(act, shows))

            wait("the stream", lambda: home.run("connections")[1][0]["state"] == "live")  # type: ignore[index]
            wait("the first search", partial(finds, "standing note"))
            posted: list[str] = []
            for number, event in enumerate(islice(bench.messages, bench.sizes.chat_changes)):
                text = f"{event['payload']['text']} {(word := f'ticket{number:05d}')}"
                timed("post", lambda: posted.append(world.post(channel, author, text)), partial(finds, word))  # noqa: B023
                timed("delete", partial(world.delete, channel, posted.pop()), partial(finds, word, False))
                timed("leave", partial(world.leave, channel, reader), partial(finds, "standing note", False))
                _seconds(partial(world.join, channel, reader), partial(finds, "standing note"))
    return times


def measure(bench: Bench) -> Figures:
    figures = {}
    for service, opened in _WORLDS.items():
        with opened() as world:
            figures[service] = _measure(bench, world)
    return figures


def report(figures: Figures) -> str:
    judged, rows = [], []
    for service, times in figures.items():
        for change, said in _CHANGES.items():
            median, high, most = np.percentile(times[change], [50, 95, 100])
            judged.append((f"{service}: {said}, p95", f"{high:.2f} s", f"{_TARGET_SECONDS} s", high <= _TARGET_SECONDS))
            rows.append((service, change, len(times[change]), f"{median:.2f}", f"{most:.2f}"))
    return f"{verdicts(*judged)}\n\n{table(['Service', 'Change', 'Times', 'Median, s', 'Slowest, s'], rows)}"
