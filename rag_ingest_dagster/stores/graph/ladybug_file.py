"""Keeps Ladybug's file open while it is in use, and gives it up as soon as another process asks.

Ladybug admits one process at a time, readers included, and opening the file costs ten times as much as a small write.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import ladybug

from rag_ingest_dagster.domain.deadlines import allowed
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.locks import file_lock

# Ladybug's defaults are most of the machine's memory, every core, and 8 TiB of address space.
LIMITS: dict[str, Any] = {"buffer_pool_size": 512 << 20, "max_num_threads": 1, "max_db_size": 1 << 38}
LOCK_SECONDS = 120
IDLE_SECONDS = 2
# Only closing frees the pages that were read, so even a busy process closes the file this often.
OPEN_SECONDS = 60
# Where closing would cost a checkpoint, which holds up every write, both take this many times as long.
_BEFORE_A_CHECKPOINT = 5
# A checkpoint costs as much as a thousand new documents, so writes stay in the log until it has this size.
LOG_BYTES = 4 << 20
# Each opening replays the log, so no more than this is left for the next process.
LEFT_LOG_BYTES = 512 << 10
_WATCH_SECONDS = 0.02
_TRY_SECONDS = 0.1


class _OpenFile:
    def __init__(self, path: Path, installation_id: str) -> None:
        self.path, self.installation_id = path, installation_id
        with ExitStack() as held:
            held.push(_wait_for_turn(path))
            database = held.enter_context(closing(open_database(path)))
            self.connection = held.enter_context(closing(ladybug.Connection(database)))
            self.connection.execute("CALL force_checkpoint_on_close=false")
            self._inode = path.stat().st_ino
            self._held = held.pop_all()
        self._opened_at = self.used_at = time.monotonic()

    def should_close(self) -> bool:
        now, log_bytes = time.monotonic(), self._log_bytes()
        times = _BEFORE_A_CHECKPOINT if log_bytes > LEFT_LOG_BYTES else 1
        is_due = now - self.used_at > times * IDLE_SECONDS or now - self._opened_at > times * OPEN_SECONDS
        if is_due or not self._is_in_place():
            return True
        with file_lock(Path(f"{self.path}.next"), 0) as nobody_waits:
            return not nobody_waits or log_bytes > LOG_BYTES

    def close(self, *, tidy: bool) -> None:
        # If the checkpoint fails, the log still holds every write.
        with self._held, suppress(RuntimeError):
            if tidy and self._is_in_place() and self._log_bytes() > LEFT_LOG_BYTES:
                self.connection.execute("CHECKPOINT")

    def _is_in_place(self) -> bool:
        """A user may delete the file, to have it rebuilt."""
        with suppress(FileNotFoundError):
            return self.path.stat().st_ino == self._inode
        return False

    def _log_bytes(self) -> int:
        with suppress(FileNotFoundError):
            return Path(f"{self.path}.wal").stat().st_size
        return 0


def _wait_for_turn(path: Path) -> ExitStack:
    """Whoever holds `.next` tells the holder of `.lock` to let go, and keeps it from coming straight back.

    Nobody waits long for `.next`, since its holder may be frozen.
    """
    deadline = time.monotonic() + allowed(LOCK_SECONDS)
    while time.monotonic() < deadline:
        with file_lock(Path(f"{path}.next"), _TRY_SECONDS), ExitStack() as turn:
            if turn.enter_context(file_lock(Path(f"{path}.lock"), _TRY_SECONDS)):
                return turn.pop_all()
    raise _kept_too_long(path)


def _kept_too_long(path: Path) -> TransientError:
    return TransientError(f"Another process has kept the graph at {path} for {allowed(LOCK_SECONDS):g} s.")


def open_database(path: Path) -> ladybug.Database:
    if not path.exists():
        # Ladybug refuses to start a new file beside the logs of one that was lost.
        for suffix in ("wal", "wal.checkpoint", "shadow"):
            Path(f"{path}.{suffix}").unlink(missing_ok=True)
    # A writer that is killed leaves half a record at the end of the log, which was never committed.
    return ladybug.Database(path, throw_on_wal_replay_failure=False, auto_checkpoint=False, **LIMITS)


class _Keeper:
    """Holds the one file that this process has open, for all of its threads and stores."""

    def __init__(self) -> None:
        self._in_use = threading.Lock()
        self._file: _OpenFile | None = None

    @contextmanager
    def connection(
        self, path: Path, installation_id: str, on_opening: Callable[[ladybug.Connection], None]
    ) -> Iterator[ladybug.Connection]:
        """An error closes the file, which rolls back whatever was not committed."""
        if not self._in_use.acquire(timeout=allowed(LOCK_SECONDS)):
            raise _kept_too_long(path)
        try:
            file = self._file
            if not file or (file.path, file.installation_id) != (path, installation_id) or file.should_close():
                self._close()
                file = self._file = _OpenFile(path, installation_id)
                on_opening(file.connection)
                threading.Thread(target=self._watch, args=[file], name="graph-file", daemon=True).start()
            yield file.connection
            file.used_at = time.monotonic()
        except BaseException:
            self._close(tidy=False)
            raise
        finally:
            self._in_use.release()

    def let_go(self) -> None:
        with self._in_use:
            self._close()

    def before_fork(self) -> None:
        """A child would inherit the lock, and keep it after this process was killed."""
        self._in_use.acquire()
        self._close()

    def after_fork(self) -> None:
        self._in_use.release()

    def _watch(self, file: _OpenFile) -> None:
        while self._file is file:
            time.sleep(_WATCH_SECONDS)
            with self._in_use:
                due = True
                with suppress(OSError):
                    due = file.should_close()
                if due and self._file is file:
                    self._close()

    def _close(self, *, tidy: bool = True) -> None:
        file, self._file = self._file, None
        if file:
            file.close(tidy=tidy)


KEEPER = _Keeper()
atexit.register(KEEPER.let_go)
os.register_at_fork(before=KEEPER.before_fork, after_in_parent=KEEPER.after_fork, after_in_child=KEEPER.after_fork)
