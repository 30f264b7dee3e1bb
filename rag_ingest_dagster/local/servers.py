"""The embedded Milvus and NATS servers. Each starts on first use and outlives the process that started it."""

import json
import logging
import os
import shutil
import subprocess
import sys
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.local.privacy import USER, secret_file, write_private
from rag_ingest_dagster.local.processes import (
    LOOPBACK,
    ProcessRecord,
    free_port,
    last_url,
    listens,
    record_process,
    recorded,
    stop_process,
    wait_for_release,
)
from rag_ingest_dagster.locks import file_lock
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import MIB, Settings

ServerName = Literal["milvus", "nats"]

_SCHEMES: dict[ServerName, str] = {"milvus": "http", "nats": "nats"}
_START_SECONDS = 120
# Another process can take the port between our look at it and the server's start.
_START_ATTEMPTS = 3
# Debian installs nats-server here, outside an ordinary user's PATH.
_SYSTEM_PROGRAMS = "/usr/sbin"


def ensure_milvus(settings: Settings) -> str:
    return running_url(settings, "milvus") or _start(settings, "milvus")


def ensure_nats(settings: Settings) -> str:
    return running_url(settings, "nats") or _start(settings, "nats")


def replace_open_servers(settings: Settings) -> None:
    """Starts again, with the home's secret, any server that an earlier release left running without one."""
    for name in _SCHEMES:
        if _is_open(recorded(settings, name)):
            _start(settings, name)


def _is_open(record: ProcessRecord | None) -> bool:
    return record is not None and not urlsplit(record.url).password


def restart_nats(settings: Settings, hung: ProcessRecord) -> None:
    """Unless another process has done so meanwhile."""
    with _lock(settings, "nats"):
        if recorded(settings, "nats") != hung:
            return
        # One that hangs does not end when it is asked to.
        stop_process(settings, "nats", grace_seconds=2)
    log("server_restarted", logging.WARNING, server="nats")
    ensure_nats(settings)


def running_url(settings: Settings, name: ServerName) -> str | None:
    """The server's address, with the secret in it."""
    record = recorded(settings, name)
    return record.url if record and record.ready and not _is_open(record) else None


def stop_servers(settings: Settings) -> list[str]:
    """Returns the names of those that were running."""
    stopped: list[str] = []
    for name in _SCHEMES:
        if recorded(settings, name):
            with _lock(settings, name):
                if stop_process(settings, name):
                    log("server_stopped", server=name)
                    stopped.append(name)
    return stopped


def _milvus_command(settings: Settings, port: int) -> list[str]:
    server = "rag_ingest_dagster.local.lite.server"
    arguments = [str(settings.home / "milvus"), f"{LOOPBACK}:{port}", str(secret_file(settings.home))]
    return [sys.executable, "-P", "-m", server, *arguments]


def _nats_command(settings: Settings, port: int) -> list[str]:
    program = shutil.which("nats-server") or shutil.which("nats-server", path=_SYSTEM_PROGRAMS)
    if program is None:
        raise SetupError(
            "nats-server is not installed: run `sudo apt install nats-server` or `brew install nats-server`, "
            "or set RAG_NATS_URL to a NATS of your own"
        )
    # An event over the limit has to arrive before it can become a dead letter.
    payload = 2 * settings.max_event_bytes + MIB
    config = settings.home / "run" / "nats.conf"
    login = json.dumps({"user": USER, "password": _secret(settings)})
    limits = f"max_payload: {payload}\nmax_pending: {max(4 * payload, 256 * MIB)}"
    write_private(config, f"{limits}\nauthorization: {login}\n")
    files = ["--config", str(config), "--jetstream", "--store_dir", str(settings.home / "nats")]
    return [str(Path(program).absolute()), *files, "--addr", LOOPBACK, "--port", str(port)]


def _secret(settings: Settings) -> str:
    return secret_file(settings.home).read_text().strip()


def _lock(settings: Settings, name: ServerName) -> AbstractContextManager[object]:
    return file_lock(settings.home / "run" / f"{name}.lock")


def _start(settings: Settings, name: ServerName) -> str:
    command = _milvus_command if name == "milvus" else _nats_command
    log_file = settings.home / "logs" / f"{name}.log"
    with _lock(settings, name):
        if _is_open(recorded(settings, name)):
            stop_process(settings, name)
        for _ in range(_START_ATTEMPTS):
            if not recorded(settings, name):
                wait_for_release(settings, name)
                port = free_port(urlsplit(last_url(settings, name) or "").port)
                pid = _spawn(command(settings, port), log_file)
                address = f"{_SCHEMES[name]}://{USER}:{_secret(settings)}@{LOOPBACK}:{port}"
                # Recorded before it is ready, so that it is found again if this process dies while it waits.
                record_process(settings, name, pid, address, ready=False)
                log("server_started", server=name, pid=pid, port=port)
            if url := _wait_until_listening(settings, name):
                return url
    raise TransientError(f"the embedded {name} server did not start; see {log_file}")


def _spawn(command: list[str], log_file: Path) -> int:
    """Goes through a shell that ends at once, so that the server is no descendant of a run that may be killed."""
    log_file.parent.mkdir(parents=True, exist_ok=True)
    with log_file.open("ab") as output:
        shell = subprocess.run(
            ["/bin/sh", "-c", '"$@" >&2 & echo $!', "sh", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            cwd=log_file.parent,
            # Idle BLAS threads spin, and would take cores from the embedder.
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
            check=True,
        )
    return int(shell.stdout)


def _wait_until_listening(settings: Settings, name: ServerName) -> str | None:
    deadline = time.monotonic() + _START_SECONDS
    while record := recorded(settings, name):
        if record.ready:
            return record.url
        if listens(record.pid, record.url):
            record_process(settings, name, record.pid, record.url)
            return record.url
        if time.monotonic() > deadline:
            raise TransientError(f"the embedded {name} server is still starting after {_START_SECONDS} s")
        time.sleep(0.03)
    return None
