"""The processes of `dev`: starts them, starts again any that dies, and stops them."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.local.processes import LOOPBACK, free_port, listens, record_process, recorded, stop_process
from rag_ingest_dagster.local.servers import stop_servers
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings

_DEFINITIONS_MODULE = "rag_ingest_dagster.definitions"
LOCATION_NAME = "rag_ingest"
_CHILDREN = ("daemon", "dagster", "api", "code")
_GRACE_SECONDS = 3
# A process that ends by itself this often in a row, each time soon after its start, will not start.
_QUICK_FAILURES = 3
_QUICK_SECONDS = 30


@dataclass
class _Child:
    command: list[str]
    url: str
    process: subprocess.Popen[bytes] | None = None
    started: float = 0
    failures: int = 0


def _port(wanted: int | None, usual: int, setting: str) -> int:
    port = free_port(usual if wanted is None else wanted)
    if wanted and port != wanted:
        raise SetupError(f"port {wanted} is in use; change {setting}")
    return port


class Supervisor:
    """Dagster's three processes are started one by one, since `dagster dev` ends them all when one dies."""

    def __init__(self, settings: Settings, dagster_home: Path) -> None:
        self._settings = settings
        # Not in the home, whose path may be longer than a socket's is allowed to be.
        self._scratch = tempfile.TemporaryDirectory(prefix="rag-ingest-")
        socket, workspace = f"{self._scratch.name}/code", Path(self._scratch.name, "workspace.yaml")
        workspace.write_text(
            json.dumps({"load_from": [{"grpc_server": {"socket": socket, "location_name": LOCATION_NAME}}]})
        )
        ui_port = _port(settings.dagster_port, 3000, "RAG_DAGSTER_PORT")
        api_port = _port(settings.api_port, 8000, "RAG_API_PORT")
        self.dagster_url, self.api_url = f"http://{LOOPBACK}:{ui_port}", f"http://{LOOPBACK}:{api_port}"
        self._environment = os.environ | {
            "DAGSTER_HOME": str(dagster_home),
            "RAG_HOME": str(settings.home),
            "RAG_API_PORT": str(api_port),
            "OPENBLAS_NUM_THREADS": "1",
        }
        python, shared = [sys.executable, "-P", "-m"], ["--workspace", str(workspace), "--log-level", "warning"]
        code = [
            "rag_ingest_dagster.orchestration.code_server",
            "--socket",
            socket,
            "--module-name",
            _DEFINITIONS_MODULE,
        ]
        self._children = {
            "code": _Child([*python, *code, "--location-name", LOCATION_NAME], socket),
            "daemon": _Child([*python, "rag_ingest_dagster.orchestration.daemon", "run", *shared], ""),
            "dagster": _Child(
                [*python, "dagster_webserver", "--host", LOOPBACK, "--port", str(ui_port), *shared], self.dagster_url
            ),
            "api": _Child([*python, "rag_ingest_dagster", "serve"], self.api_url),
        }

    def start(self, *names: str) -> None:
        for name in names:
            child, log_file = self._children[name], self._log_file(name)
            log_file.parent.mkdir(parents=True, exist_ok=True)
            with log_file.open("ab") as output:
                # In a session of its own, so that Ctrl-C reaches only us, and we stop them in order.
                child.process = subprocess.Popen(
                    child.command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=self._environment,
                    start_new_session=True,
                )
            child.started = time.monotonic()
            record_process(self._settings, name, child.process.pid, child.url)

    def listens(self, name: str) -> bool:
        child = self._children[name]
        if name == "code":
            return Path(child.url).exists()
        return bool(child.process and listens(child.process.pid, child.url))

    def revive(self) -> None:
        for name, child in self._children.items():
            if child.process and (code := child.process.poll()) is not None:
                _kill_session(child.process.pid)
                quick = code >= 0 and time.monotonic() - child.started < _QUICK_SECONDS
                child.failures = child.failures + 1 if quick else 0
                if child.failures >= _QUICK_FAILURES:
                    raise IngestError(f"the {name} process keeps failing; see {self._log_file(name)}")
                log("process_restarted", logging.WARNING, process=name, exit_code=code)
                self.start(name)

    def close(self) -> None:
        stop_children(self._settings)
        for child in self._children.values():
            if child.process:
                _kill_session(child.process.pid)
                child.process.wait()
        self._scratch.cleanup()

    def _log_file(self, name: str) -> Path:
        return self._settings.home / "logs" / f"{name}.log"


def _kill_session(leader: int) -> None:
    """The runs of a code server that has died are nobody's children any more, but they are still in its group."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, 9)


def stop_children(settings: Settings) -> list[str]:
    with ThreadPoolExecutor(len(_CHILDREN)) as pool:
        stopped = pool.map(lambda name: stop_process(settings, name, _GRACE_SECONDS), _CHILDREN)
    return [name for name, was_running in zip(_CHILDREN, stopped, strict=True) if was_running]


def stop_everything(settings: Settings) -> list[str]:
    running = [name for name in ("dev", *_CHILDREN, "milvus", "nats") if recorded(settings, name)]
    stop_process(settings, "dev", grace_seconds=60)
    stop_children(settings)
    stop_servers(settings)
    return running
