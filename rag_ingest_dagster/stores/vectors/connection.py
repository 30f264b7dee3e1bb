"""A connection to Milvus that is made when needed, made again when lost, and fails in this product's terms.

The gRPC channel is ours. `MilvusClient` looks after collections on it, and rows go over it in Milvus's own messages.
"""

import base64
import logging
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import SplitResult, urlsplit

import grpc
from pymilvus import MilvusClient, MilvusException
from pymilvus.grpc_gen.milvus_pb2_grpc import MilvusServiceStub

from rag_ingest_dagster.domain.deadlines import allowed, waiting_for
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.stores.vectors.refusals import ANSWERS, AWAY, is_rate_limited, translated

T = TypeVar("T")

CALL_SECONDS = 60
LOAD_SECONDS = 600
_CONNECT_SECONDS = 20
_REACH_SECONDS = 3

_CHANNEL_OPTIONS = (
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.keepalive_permit_without_calls", 1),
    # A shared pool would remember the last failure's back-off, and a proxy cannot reach our loopback.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
)
_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")


class _LostError(MilvusException):
    pass


class _NoRetries(grpc.UnaryUnaryClientInterceptor):
    """pymilvus tries a dead address again until the deadline has passed, unless the error is of its own kind."""

    def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        call = continuation(details, request)
        if isinstance(error := call.exception(), grpc.RpcError) and error.code() not in ANSWERS:
            raise _LostError
        return call


@dataclass
class Session:
    client: MilvusClient
    version: str
    stub: MilvusServiceStub
    headers: list[tuple[str, str]]
    checked: dict[tuple[str, ...], list[Any]] = field(default_factory=dict)
    """The fields of each collection that was found to be what a store expects."""

    @property
    def lite(self) -> bool:
        return "lite" in self.version

    @property
    def needs_flush(self) -> bool:
        """Lite as it ships is slow on fresh rows. Ours is not, and a server also limits the rate of flushes."""
        return self.lite and not self.version.endswith("+columnar")

    def send(self, method: str, request: Any) -> Any:
        """For the calls that carry rows, which are packed and unpacked by us. It waits out a rate limit."""
        deadline, pause = time.monotonic() + allowed(CALL_SECONDS), 0.01
        while True:
            response = getattr(self.stub, method)(request, timeout=deadline - time.monotonic(), metadata=self.headers)
            if not ((status := response.status).code or status.error_code):
                return response
            error = MilvusException(status.code, status.reason, status.error_code)
            if not is_rate_limited(error) or time.monotonic() + (pause := min(3 * pause, 3)) >= deadline:
                raise error
            time.sleep(pause)

    def spelled(self, condition: str) -> str:
        """A server reads only the low 16 bits of a Han character, which would make the team U+20061 the team "a"."""
        return condition if self.lite else _BEYOND_16_BITS.sub(lambda found: f"\\U{ord(found[0]):08x}", condition)


class Connection:
    def __init__(self, uri: Callable[[], str], token: str | None, database: str | None) -> None:
        self._uri, self._token, self._database = uri, token, database
        self._lock = threading.Lock()
        self._session: Session | None = None
        # pymilvus prints each failure with its message, which may quote a row or an address with its password.
        for name in ("pymilvus", "pymilvus.milvus_client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)

    def run(self, action: Callable[[Session], T]) -> T:
        """The action must be safe to repeat: if its connection turns out to be dead, it gets one new one."""
        with waiting_for("Milvus"):
            try:
                try:
                    return self._attempt(action)
                except _LostError:
                    return self._attempt(action)
            except _LostError:
                raise TransientError(AWAY) from None
            except (MilvusException, grpc.RpcError) as error:
                raise translated(error) from None

    def close(self) -> None:
        if session := self._session:
            self._discard(session)

    def _attempt(self, action: Callable[[Session], T]) -> T:
        session = self._session or self._connect()
        try:
            return action(session)
        except (MilvusException, grpc.RpcError, ValueError) as error:
            # Once another thread has closed the channel, calls on it fail in ways of their own.
            if isinstance(error, _LostError) or session is not self._session:
                self._discard(session)
                raise _LostError from None
            raise

    def _discard(self, session: Session) -> None:
        with self._lock:
            if self._session is not session:
                return
            self._session = None
        session.client.close()

    def _connect(self) -> Session:
        # Outside the lock, so that while Milvus is away each caller waits for one attempt and not for a queue of them.
        session = self._open(self._uri())
        with self._lock:
            current = self._session = self._session or session
        if current is not session:
            session.client.close()
        return current

    def _open(self, uri: str) -> Session:
        url, address = _reach(uri)
        # As pymilvus reads a URL.
        token = self._token or ":".join(filter(None, (url.username, url.password)))
        database = self._database or url.path.strip("/").partition("/")[0]
        headers = [
            ("dbname", database),
            *([("authorization", base64.b64encode(token.encode()).decode())] if token else []),
        ]
        if url.scheme == "https":
            plain = grpc.secure_channel(address, grpc.ssl_channel_credentials(), _CHANNEL_OPTIONS)
        else:
            plain = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        channel = grpc.intercept_channel(plain, _NoRetries())
        with ExitStack() as on_failure:
            on_failure.enter_context(channel)
            client = MilvusClient(
                uri, token=token, db_name=database, timeout=_CONNECT_SECONDS, dedicated=True, channel=channel
            )
            on_failure.callback(client.close)
            version = str(client.get_server_version(timeout=_CONNECT_SECONDS))
            on_failure.pop_all()
        return Session(client, version, MilvusServiceStub(channel), headers)


def _reach(uri: str) -> tuple[SplitResult, str]:
    """Gives the URL and its HOST:PORT. It finds a dead address at once, while a busy server gets time to answer."""
    with suppress(ValueError):
        url = urlsplit(uri)
        if url.scheme in ("http", "https", "tcp") and (host := url.hostname):
            port = url.port or (443 if url.scheme == "https" else 19530)
            try:
                socket.create_connection((host, port), _REACH_SECONDS).close()
            except OSError:
                raise TransientError(AWAY) from None
            return url, f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    raise SetupError("RAG_MILVUS_URI must look like http://HOST:19530")
