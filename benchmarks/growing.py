"""One home that grows large under `dev`, through NATS and with a free embedder. Several sections share it."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice

from benchmarks import free
from benchmarks.corpus import Event
from benchmarks.dev import Dev, running_dev
from benchmarks.homes import Home
from benchmarks.tables import Figures
from rag_ingest_dagster.settings import MIB


class GrowingHome:
    def __init__(self, home: Home, messages: Iterator[Event], wave: int) -> None:
        self._home, self._messages, self._wave = home, messages, wave
        self._running = ExitStack()
        self.dev = self._running.enter_context(running_dev(home, messages, free.VARIABLES))
        self.waves: list[Figures] = []

    def grow_to(self, size: int) -> None:
        """In equal waves, so that a later one asks no more of a process than the first did."""
        while len(self.waves) * self._wave < size:
            messages = list(islice(self._messages, self._wave))
            started = time.monotonic()
            self.dev.store(messages)
            seconds = time.monotonic() - started
            self.dev.wait_until_idle()
            processes = {"The live run": self.dev.live_run(), "The code server": self.dev.code_server()}
            held = {
                name: each and {"pid": each.pid, "mib": each.memory_info().rss / MIB}
                for name, each in processes.items()
            }
            self.waves.append({"messages": (len(self.waves) + 1) * self._wave, "seconds": seconds, "processes": held})

    def with_real_model(self) -> Dev:
        self._running.close()
        self.dev = self._running.enter_context(running_dev(self._home, self._messages, {}))
        return self.dev

    def close(self) -> None:
        self._running.close()
