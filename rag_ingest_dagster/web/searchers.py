"""Spreads searches over the API's further processes, since one Python process uses one core.

Every request still passes the one gate, so its token, its turn and its metrics have one keeper. So do the models.
"""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

from rag_ingest_dagster.domain.deadlines import gave_up_on, waiting_for
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.hardware import usable_cores
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.searching.guarded import search
from rag_ingest_dagster.searching.matches import Matches
from rag_ingest_dagster.web.searcher import Embedding

# The first process reads and answers every request, and cannot keep more of them busy.
_MOST_BY_DEFAULT = 8
_RESTART_SECONDS = 5
# A searcher's own wait ends first, and names the store that it was for.
_PATIENCE = 1.25
_SEARCHER = "a search process"
# Not `-m`, under which what it sends would be of classes in `__main__`.
_SEARCHERS_MAIN = "from rag_ingest_dagster.web.searcher import main; main()"


@dataclass(eq=False)
class _Place:
    """A process in which searches run. The API's own has no socket."""

    socket: Path | None = None
    process: subprocess.Popen[bytes] | None = None
    started: float = -_RESTART_SECONDS
    teams: list[str] = field(default_factory=list)
    """One for each search under way."""

    @property
    def is_alive(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def is_ready(self) -> bool:
        return self.is_alive and self.socket is not None and self.socket.exists()


class Searchers:
    """Unless `RAG_API_WORKERS` asks for them, the processes start only once two searches have overlapped."""

    def __init__(self, services: Services) -> None:
        self._services, self._lock = services, threading.Lock()
        count = services.settings.api_workers or min(usable_cores(), _MOST_BY_DEFAULT)
        # Only its owner can enter it. It is not in the home, whose path may be longer than a socket's may be.
        self._folder = tempfile.TemporaryDirectory(prefix="rag-ingest-")
        # A user's own store is an object of this process.
        others = range(count - 1 if services.parts.store is None else 0)
        self._here, self._others = _Place(), [_Place(Path(self._folder.name, str(number))) for number in others]
        if services.settings.api_workers:
            self._start_missing()

    def __call__(self, query: str, where: SearchFilter, **options: Any) -> Matches:
        reranks = bool(options.get("rerank")) or options.get("min_relevance") is not None
        with self._place(where.team_id, only_here=reranks) as place:
            if place.socket:
                # If it has died, or has met an error that is not an outage, the search is made here.
                with suppress(EOFError, ConnectionError, FileNotFoundError):
                    return self._ask(place, query, where, options)
            return search(self._services, query, where, **options)

    @contextmanager
    def _place(self, team: str, *, only_here: bool) -> Iterator[_Place]:
        """The least busy. This process has other work, so when it is busy it takes only a team's first search."""
        with self._lock:
            place = self._here
            if place.teams and not only_here:
                self._start_missing()
                ready = [each for each in self._others if each.is_ready]
                is_first = not any(team in each.teams for each in (place, *ready))
                place = min([place] * is_first + ready, key=lambda each: len(each.teams), default=place)
            place.teams.append(team)
        try:
            yield place
        finally:
            with self._lock:
                place.teams.remove(team)

    def _ask(self, place: _Place, *request: object) -> Matches:
        seconds = self._services.settings.api_wait_seconds
        with Client(str(place.socket)) as connection:
            connection.send(request)
            while True:
                with waiting_for(_SEARCHER):
                    if not connection.poll(seconds * _PATIENCE):
                        _end(place)
                        raise gave_up_on(_SEARCHER)
                if isinstance(said := connection.recv(), TransientError):
                    raise said
                if not isinstance(said, Embedding):
                    return said
                connection.send(self._embedded(said))

    def _embedded(self, wanted: Embedding) -> object:
        try:
            with waiting_for("the embedder"):
                return self._services.embedder(wanted.model).embed_queries(wanted.texts)
        except IngestError as error:
            return error

    def _start_missing(self) -> None:
        for place in self._others:
            if place.is_alive or time.monotonic() - place.started < _RESTART_SECONDS:
                continue
            if place.process:
                log("process_restarted", logging.WARNING, process="searcher", exit_code=place.process.returncode)
                _end(place)
            assert place.socket
            place.socket.unlink(missing_ok=True)
            command = [sys.executable, "-P", "-c", _SEARCHERS_MAIN, str(place.socket)]
            place.started = time.monotonic()
            place.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, bufsize=0, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            )
            assert place.process.stdin
            # Without the plugin, which may load a model.
            place.process.stdin.write(pickle.dumps(self._services.settings.model_copy(update={"plugin": None})))

    def close(self) -> None:
        with self._lock:
            others, self._others = self._others, []
        for place in others:
            _end(place)
        self._folder.cleanup()


def _end(place: _Place) -> None:
    """It only reads, so it has nothing to finish."""
    if process := place.process:
        with process:
            process.kill()
