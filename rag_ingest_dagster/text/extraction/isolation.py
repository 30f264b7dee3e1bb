"""Runs readers in child processes, so that a crash, a hang or a huge allocation costs one file and nothing else."""

import contextlib
import logging
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from rag_ingest_dagster.domain.errors import SkipError, TerminalError, TransientError
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.text import Extraction, Progress
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import TELEMETRY_OFF, Settings
from rag_ingest_dagster.text.extraction import child
from rag_ingest_dagster.text.extraction.job import Job, Member, out_of_memory
from rag_ingest_dagster.text.extraction.registry import Extractor, StockReader

Listeners = dict[str, Callable[[Any], None]]
"""What is told each kind of message from a child."""

_DEATHS = 3
_FATAL_MEMBERS = 5
"""Each costs another reading of all that comes before it, so with more of them the whole file fails."""
_POLL_SECONDS = 0.1
_START_SECONDS = 120
_INLINE_BYTES = 256 * 1024
"""Plain text this small is read in the caller's process, in less time than a child takes to start."""


class _FatalError(Exception):
    """The child crashed, stalled or outgrew its memory while it read that member."""

    def __init__(self, member: Member, reason: str) -> None:
        self.member, self.reason = member, reason


class _Child:
    """A process group: a supervisor, its worker, and the programs that the worker starts."""

    def __init__(self, inherited: child.Read | None = None) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        self._scratch = tempfile.mkdtemp(prefix="rag-extract-")
        with theirs:
            self._process = self._fork(theirs, inherited) if inherited else self._spawn(theirs)
        # A forked supervisor and its worker each show the pages that they share with this process.
        self._shared = 2 * psutil.Process().memory_info().rss if inherited else 0
        self.stop = weakref.finalize(self, _stop, self._process, self.connection, self._scratch, os.getpid())

    def _spawn(self, theirs: Connection) -> psutil.Process:
        environment = {
            **os.environ,
            **TELEMETRY_OFF,
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "OPENBLAS_NUM_THREADS": "1",
        }
        return psutil.Popen(
            [sys.executable, "-P", "-m", child.__name__, str(theirs.fileno()), str(os.getpid()), self._scratch],
            pass_fds=[theirs.fileno()],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )

    def _fork(self, theirs: Connection, reader: child.Read) -> psutil.Process:
        parent = os.getpid()
        pid = os.fork()
        if pid == 0:
            try:
                self.connection.close()
                # An event loop's handlers and wake-up socket belong to the parent.
                signal.set_wakeup_fd(-1)
                child.supervise(theirs, parent, self._scratch, reader)
            finally:
                os._exit(1)
        return psutil.Process(pid)

    def memory(self) -> int:
        total = 0
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (self._process, *self._process.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    total += process.memory_info().rss
        return total - self._shared


def _stop(process: psutil.Process, connection: Connection, scratch: str, owner: int) -> None:
    if os.getpid() != owner:
        return
    if process.is_running():
        # The supervisor goes first: until it has a group of its own it has started nothing.
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(process.pid, signal.SIGKILL)
    process.wait()
    connection.close()
    shutil.rmtree(scratch, ignore_errors=True)


def _result(outcome: str, value: Any) -> Any:
    if outcome == "refused":
        raise value
    if outcome == "failed":
        log("extraction.failed", logging.WARNING, traceback=value[1])
        raise TerminalError(value[0])
    return value


class ExtractionPool(contextlib.AbstractContextManager["ExtractionPool"]):
    """May be shared by threads: each call in progress has a child to itself."""

    def __init__(self, extractor: Extractor, settings: Settings) -> None:
        self._extractor = extractor
        self._stall_seconds = settings.max_extract_stall_seconds
        self._max_memory = settings.max_extract_memory_bytes
        self._limits: dict[str, Any] = {
            "max_pages": settings.max_pages,
            "max_unpacked_bytes": settings.max_unpacked_bytes,
            "max_archive_files": settings.max_archive_files,
            "max_memory_bytes": settings.max_extract_memory_bytes,
            "ocr_languages": tuple(settings.ocr_languages),
            "ocr_pictures": settings.ocr_pictures,
        }
        # Kinds of reader never share a child: the stock ones adjust the libraries that they load.
        self._idle: dict[type, list[_Child]] = defaultdict(list)
        self._lock = threading.Lock()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def extract(self, path: Path, content_type: str, progress: Progress) -> Extraction:
        """Raises SkipError or TerminalError for a file that gives no text. An error in `progress` stops the work."""
        reader = self._extractor.reader(content_type)
        size = path.stat().st_size
        if size == 0:
            raise SkipError(SkipReason.EMPTY_TEXT)
        if reader in (StockReader("plain"), StockReader("commonmark")) and size <= _INLINE_BYTES:
            return _result(*child.attempt(reader, path, Job(**self._limits, progress=progress)))
        return self.run(reader, path, progress)

    def run(
        self,
        reader: child.Read,
        path: Path,
        progress: Progress,
        keep: Callable[[Any], None] = lambda done: None,
        spare_memory: int = 0,
    ) -> Any:
        """In a child. A member of an archive or mail that costs the child its life is left out of the next attempt."""
        given_up: dict[Member, str] = {}
        limits = self._limits | {"given_up": given_up, "max_memory_bytes": self._max_memory + spare_memory}
        while True:
            try:
                return _result(*self._attempts(reader, path.absolute(), limits, {"progress": progress, "keep": keep}))
            except _FatalError as fatal:
                if not fatal.member or len(given_up) == _FATAL_MEMBERS:
                    raise TerminalError(fatal.reason) from None
                given_up[fatal.member] = fatal.reason

    def close(self) -> None:
        """Ends the idle children. A later `extract` starts a new one."""
        with self._lock:
            for idle in self._idle.values():
                while idle:
                    idle.pop().stop()

    def _attempts(self, reader: child.Read, path: Path, limits: dict[str, Any], told: Listeners) -> tuple[str, Any]:
        try:
            pickled = cloudpickle.dumps(reader)
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError, AttributeError):
            pickled = None
        deaths: list[Member | None] = []
        while len(deaths) < _DEATHS:
            worker = self._take(self._idle[type(reader)]) if pickled else _Child(reader)
            try:
                outcome, value = self._converse(worker, (sys.path, pickled, path, limits), told)
            except BaseException:
                worker.stop()
                raise
            # Memory that one file left behind must not count against the next.
            if pickled and outcome != "died" and worker.memory() < limits["max_memory_bytes"] - self._max_memory / 2:
                with self._lock:
                    self._idle[type(reader)].append(worker)
            else:
                worker.stop()
            if outcome == "unsendable":
                pickled = None
            elif outcome == "died":
                deaths.append(value)
                log("extraction.child_died", logging.WARNING, attempt=len(deaths))
            else:
                return outcome, value
        if not (members := [member for member in deaths if member is not None]):
            raise TransientError("the extraction process does not start; its error is on standard error")
        raise _FatalError(
            members[-1], f"the reader crashed {_DEATHS} times on this file; save it again or in another format"
        )

    def _take(self, idle: list[_Child]) -> _Child:
        with self._lock:
            while idle:
                worker = idle.pop()
                # An idle child says nothing, so this is the end of one that was killed meanwhile.
                if not worker.connection.poll():
                    return worker
                worker.stop()
            return _Child()

    def _converse(self, worker: _Child, request: tuple[Any, ...], told: Listeners) -> tuple[str, Any]:
        """With the outcome "died" comes the member that was being read, or None if the child never started."""
        # If the child is gone, the reading below finds out.
        with contextlib.suppress(ConnectionError):
            worker.connection.send(request)
        member: Member | None = None
        measured = time.monotonic()
        deadline = measured + _START_SECONDS
        while True:
            if worker.connection.poll(_POLL_SECONDS):
                try:
                    kind, value = worker.connection.recv()
                except (EOFError, OSError):
                    return "died", member
                if kind in told:
                    told[kind](value)
                elif kind in ("started", "member"):
                    member = value or ()
                else:
                    return kind, value
                deadline = time.monotonic() + self._stall_seconds
            elif time.monotonic() > deadline:
                if member is None:
                    return "died", None
                raise _FatalError(
                    member,
                    f"reading it made no progress for {self._stall_seconds:g} seconds; "
                    "split it or raise RAG_MAX_EXTRACT_STALL_SECONDS",
                )
            if time.monotonic() - measured >= _POLL_SECONDS:
                measured = time.monotonic()
                if worker.memory() > request[-1]["max_memory_bytes"]:
                    raise _FatalError(member or (), str(out_of_memory(self._max_memory)))
