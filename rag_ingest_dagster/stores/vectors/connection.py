"""A connection to Milvus that is made when needed, made again when lost, and fails in this product's terms."""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

import grpc
from pymilvus import MilvusException

from rag_ingest_dagster.domain.errors import IngestError, SetupError, TransientError

T = TypeVar("T")

CALL_SECONDS = 60
LOAD_SECONDS = 600
_CONNECT_SECONDS = 20
_REACH_SECONDS = 3

_AWAY = "Milvus does not answer; check that it is running, and RAG_MILVUS_URI"
_DENIED = "Milvus refused the credentials; check RAG_MILVUS_TOKEN"
_DENIED_STATUSES = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
_NO_DATABASE = 800


@dataclass
class Session:
    client: Any
    lite: bool
    checked: set[str] = field(default_factory=set)
    """Collections that were found to be ours."""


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
            raise TransientError(_AWAY) from None
        except (MilvusException, grpc.RpcError) as error:
            raise _translated(error) from None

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
                _status(error) in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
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
            return Session(client, lite="lite" in client.get_server_version(timeout=_CONNECT_SECONDS))
        except BaseException:
            client.close()
            raise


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
                raise TransientError(_AWAY) from None
    raise SetupError("RAG_MILVUS_URI must look like http://HOST:19530")


def _status(error: BaseException | None) -> grpc.StatusCode | None:
    seen = set()
    # pymilvus makes an error its own cause.
    while error is not None and id(error) not in seen:
        if isinstance(error, grpc.RpcError):
            return error.code()
        seen.add(id(error))
        error = error.__cause__
    return None


def _translated(error: Exception) -> IngestError:
    """Milvus's own words are left out, since they may quote a row or a password."""
    status = _status(error)
    if status in _DENIED_STATUSES:
        return SetupError(_DENIED)
    if status or not isinstance(error, MilvusException):
        return TransientError(f"{_AWAY} ({status.name if status else 'no status'})")
    if error.code == _NO_DATABASE or (error.message.startswith("database") and "not exist" in error.message):
        return SetupError("Milvus has no database of the name in RAG_MILVUS_DATABASE")
    return TransientError(f"Milvus failed a request with code {int(error.code)}; its log has the cause")
