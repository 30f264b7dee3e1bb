"""Many requests at once to an API on a real port, and servers that stop answering."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import httpx
import pytest

from rag_ingest_dagster.web.gate import Gate
from tests.support.serving import served
from tests.web.client import Api


class Crowd(Api):
    def __init__(self, home, closing_later):
        super().__init__(home)
        self._later, self.released = closing_later, threading.Event()
        self.url = closing_later.enter_context(served(self.app))
        self.nobody = self._connected({})
        self._pool = ThreadPoolExecutor(128)
        closing_later.callback(self._pool.shutdown, wait=False)
        closing_later.callback(self.released.set)
        assert self.nobody.get("/docs").status_code == 200
        self.gate = self.app.middleware_stack
        while not isinstance(self.gate, Gate):
            self.gate = self.gate.app

    def _connected(self, headers):
        limits = httpx.Limits(max_connections=None)
        client = httpx.Client(base_url=self.url, headers=headers, limits=limits, timeout=120, verify=False)
        return self._later.enter_context(client)

    def team(self, name):
        return self._connected({"Authorization": self.client(name).headers["Authorization"]})

    def at_once(self, count, send):
        return [self._pool.submit(send) for _ in range(count)]

    def unfinished(self, client, path, declared, sent=b"", content_type="application/json"):
        """A connection on which a body has begun. Without a `declared` length it is chunked."""
        connection = self._later.enter_context(socket.create_connection(("127.0.0.1", urlsplit(self.url).port), 60))
        length = f"Content-Length: {declared}" if declared else "Transfer-Encoding: chunked"
        token = client.headers.get("Authorization", "none")
        head = (
            f"POST {path} HTTP/1.1\r\nHost: api\r\nAuthorization: {token}\r\nContent-Type: {content_type}\r\n{length}"
        )
        connection.sendall(f"{head}\r\n\r\n".encode() + (sent if declared else b"%x\r\n%b\r\n" % (len(sent), sent)))
        return connection


def status_on(connection):
    return int(connection.recv(12, socket.MSG_WAITALL).split()[1])


class Relay:
    """Stands before a server of the tests. Frozen, it takes connections and passes nothing on, as a stopped process."""

    def __init__(self, url):
        self._port, self._running = urlsplit(url).port, threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._port}", f":{self._listener.getsockname()[1]}")
        self.freeze, self.thaw = self._running.clear, self._running.set
        self.thaw()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self._port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError), source:
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._running.wait()
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.thaw()
        with suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def make_crowd(make_home):
    """A setting that is given as a `Relay` goes through it."""
    with ExitStack() as later:

        def make(**settings):
            relays = {name: each for name, each in settings.items() if isinstance(each, Relay)}
            settings |= {name: each.url for name, each in relays.items()}
            milvus = {name: settings.pop(name) for name in ["milvus_uri"] if name in settings}
            home = make_home(**settings)
            crowd = Crowd(later.enter_context(closing(home.reopened(**milvus))) if milvus else home, later)
            for each in relays.values():
                later.callback(each.close)
            return crowd

        yield make
