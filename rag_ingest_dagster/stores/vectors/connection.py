"""A connection to Milvus that is made when needed, made again when lost, and fails in this product's terms."""

import logging
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

import grpc
from pymilvus import MilvusException
from pymilvus.client.utils import check_status
from pymilvus.decorators import retry_on_rpc_failure

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.stores.vectors.refusals import AWAY, status_of, translated

T = TypeVar("T")

CALL_SECONDS = 60
LOAD_SECONDS = 600
_CONNECT_SECONDS = 20
_REACH_SECONDS = 3

_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")


@dataclass
class Session:
    client: Any
    version: str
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
        """For the calls that carry rows, which are packed and unpacked by us."""
        context = self.client._generate_call_context()
        return _send(self.client._handler, method, request, context.to_grpc_metadata(), timeout=CALL_SECONDS)

    def spelled(self, condition: str) -> str:
        """A server reads only the low 16 bits of a Han character, which would make the team U+20061 the team "a"."""
        return condition if self.lite else _BEYOND_16_BITS.sub(lambda found: f"\\U{ord(found[0]):08x}", condition)


class Connection:
    def __init__(
        self, uri: Callable[[], str], token: str | None, database: str | None, client_factory: Callable[..., Any]
    ) -> None:
        self._uri, self._token, self._database, self._client_factory = uri, token, database, client_factory
        self._lock = threading.Lock()
        self._session: Session | None = None
        # pymilvus prints each failure with its message, which may quote a row or an address with its password.
        for name in ("pymilvus", "pymilvus.milvus_client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)

    def run(self, action: Callable[[Session], T]) -> T:
        """The action must be safe to repeat: if its connection turns out to be dead, it gets one new one."""
        try:
            try:
                return self._attempt(action)
            except ConnectionResetError:
                return self._attempt(action)
        except ConnectionResetError:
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
            if (
                status_of(error) in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
                or session is not self._session
            ):
                self._discard(session)
                raise ConnectionResetError from None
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
        _reach(uri)
        client = self._client_factory(
            uri=uri,
            token=self._token or "",
            db_name=self._database or "",
            timeout=_CONNECT_SECONDS,
            dedicated=True,
            # A shared pool would remember the last failure's back-off, and a proxy cannot reach our loopback.
            grpc_options={"grpc.use_local_subchannel_pool": 1, "grpc.enable_http_proxy": 0},
        )
        # pymilvus has no option to keep a deadline and yet not retry a dead address until it has passed.
        client._handler._on_rpc_error = _give_up
        try:
            return Session(client, client.get_server_version(timeout=_CONNECT_SECONDS))
        except BaseException:
            client.close()
            raise


# As around pymilvus's own calls, this waits out a rate limit.
@retry_on_rpc_failure()
def _send(handler: Any, method: str, request: Any, metadata: Any, *, timeout: float) -> Any:
    response = getattr(handler._stub, method)(request, timeout=timeout, metadata=metadata)
    check_status(response.status)
    return response


def _give_up(error: Exception) -> bool:
    if isinstance(error, grpc.RpcError):
        raise error
    return False


def _reach(uri: str) -> None:
    """Finds a dead address at once, while a server that is only busy still gets time to answer."""
    with suppress(ValueError):
        address = urlsplit(uri)
        if address.scheme in ("http", "https", "tcp") and address.hostname:
            port = address.port or (443 if address.scheme == "https" else 19530)
            try:
                return socket.create_connection((address.hostname, port), _REACH_SECONDS).close()
            except OSError:
                raise TransientError(AWAY) from None
    raise SetupError("RAG_MILVUS_URI must look like http://HOST:19530")
