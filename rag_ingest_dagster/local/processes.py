"""Records of a home's background processes, in `home/run`. A record counts only while that very process lives."""

import json
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from rag_ingest_dagster.local.privacy import write_private
from rag_ingest_dagster.settings import Settings

LOOPBACK = "127.0.0.1"
_KILL_WAIT_SECONDS = 10


@dataclass(frozen=True)
class ProcessRecord:
    pid: int
    started: str
    url: str = field(repr=False)
    """A server's has the home's secret in it."""
    home: str
    """A copy of a home must not adopt the original's servers."""
    ready: bool


def record_process(settings: Settings, name: str, pid: int, url: str, *, ready: bool = True) -> None:
    """Records nothing for a process that has already gone."""
    with suppress(psutil.NoSuchProcess):
        record = ProcessRecord(pid, _start_time(psutil.Process(pid)), url, str(settings.home), ready)
        write_private(_record_path(settings, name), json.dumps(asdict(record)))


def recorded(settings: Settings, name: str) -> ProcessRecord | None:
    record = _read(settings, name)
    return record if record and _is_alive(_process_of(record)) else None


def wait_for_release(settings: Settings, name: str) -> None:
    """Waits until a process that has just died has let go of its port and files."""
    record = _read(settings, name)
    if record and (process := _process_of(record)):
        _wait_for_end([process], _KILL_WAIT_SECONDS)


def last_url(settings: Settings, name: str) -> str | None:
    """Where the process listens, or listened before it ended."""
    record = _read(settings, name)
    return record.url if record else None


def stop_process(settings: Settings, name: str, grace_seconds: float = 15) -> bool:
    """Asks the process to end, then kills what is left of it and its descendants. Says whether it was running."""
    record = _read(settings, name)
    process = _process_of(record) if record else None
    if process is None or not _is_alive(process):
        return False
    family = [process]
    with suppress(psutil.NoSuchProcess):
        # Listed first, since nothing leads to the children once their parent has gone.
        family += process.children(recursive=True)
        process.terminate()
    _wait_for_end([process], grace_seconds)
    with suppress(psutil.NoSuchProcess):
        family += process.children(recursive=True)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    _wait_for_end(family, _KILL_WAIT_SECONDS)
    return True


def free_port(preferred: int | None = None) -> int:
    with socket.socket() as probe:
        # Servers set this too; without it a port looks taken for a minute after its last connection.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, preferred or 0))
        except OSError:
            probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def listens(pid: int, url: str) -> bool:
    """Asks the process, since a connection to the port could be answered by some other one."""
    with suppress(psutil.Error):
        sockets, port = psutil.Process(pid).net_connections("tcp"), urlsplit(url).port
        return any(each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port for each in sockets)
    return False


def _record_path(settings: Settings, name: str) -> Path:
    return settings.home / "run" / f"{name}.json"


def _read(settings: Settings, name: str) -> ProcessRecord | None:
    try:
        record = ProcessRecord(**json.loads(_record_path(settings, name).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return record if record.home == str(settings.home) else None


def _start_time(process: psutil.Process) -> str:
    if sys.platform != "linux":
        return f"{process.create_time():.2f}"
    # Linux counts from the boot, whose wall-clock time moves whenever the clock is set.
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}+{process.create_time() - psutil.boot_time():.2f}"


def _process_of(record: ProcessRecord) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(record.pid)
        if _start_time(process) == record.started:
            return process
    return None


def _is_alive(process: psutil.Process | None) -> bool:
    try:
        return process is not None and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _has_ended(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads keep its locks and ports until they too have gone.
        return not process.is_running() or (process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1)
    except psutil.NoSuchProcess:
        return True


def _wait_for_end(processes: Sequence[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not all(map(_has_ended, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
