"""`rag-ingest serve`: the socket, the process's record, and the server's life."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.processes import LOOPBACK, record_process
from rag_ingest_dagster.web.app import create_app
from rag_ingest_dagster.web.searcher import collect_seldom
from rag_ingest_dagster.web.searchers import Searchers

_USUAL_PORT = 8000
_GRACE_SECONDS = 2
_HEADER_BYTES = 128 * 1024
_SWITCH_SECONDS = 0.001


def run_server(services: Services, announce: Callable[[str], None]) -> None:
    settings = services.settings
    app = create_app(services)
    # No access log: a request's path and query hold users' ids and file names.
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        # The other parser keeps a header of any length, which needs no token.
        http="h11",
        h11_max_incomplete_event_size=_HEADER_BYTES,
    )
    # A thread that is back from a store waits this long behind a busy one, and a search comes back hundreds of times.
    sys.setswitchinterval(_SWITCH_SECONDS)
    collect_seldom()
    port = _USUAL_PORT if settings.api_port is None else settings.api_port
    with _listen(settings.api_host, port) as listener, closing(Searchers(services)) as services.searchers:
        url = _url(*listener.getsockname()[:2])
        record_process(settings, "api", os.getpid(), url)
        # Uvicorn raises a signal again once it has shut down, and being told to stop is no failure.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            announce(url)
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise SetupError(f"cannot listen on {host}:{port} ({cause}); change RAG_API_PORT or RAG_API_HOST") from None
    # Connections inherit this. Without it an answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
