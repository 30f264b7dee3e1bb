"""A real Synapse, and people who use it. A connection reaches it through a relay, which fails as a network does."""

import json
import secrets
import socket
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import httpx
import pytest

from tests.support.servers import HOST, Server, fetched_program

_UNLIMITED = {"per_second": 10_000, "burst_count": 10_000}


class Synapse(Server):
    def __init__(self):
        python = fetched_program("synapse", "python")
        super().__init__()
        self.url = f"http://{HOST}:{self.port}"
        listener = {"port": self.port, "bind_addresses": [HOST], "type": "http", "resources": [{"names": ["client"]}]}
        limits = ("rc_message", "rc_registration", "rc_room_creation", "rc_joins_per_room", "rc_media_create")
        settings = {
            "server_name": "localhost",
            "report_stats": False,
            "listeners": [listener],
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "media_store_path": str(self.folder / "media"),
            "signing_key": f"ed25519 a_test {secrets.token_hex(22)[:43]}",
            "macaroon_secret_key": secrets.token_hex(16),
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "presence": {"enabled": False},
            "log_config": str(self.folder / "log.yaml"),
            **dict.fromkeys(limits, _UNLIMITED),
            "rc_joins": {"local": _UNLIMITED},
            "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _UNLIMITED),
        }
        (self.folder / "log.yaml").write_text(json.dumps({"version": 1, "root": {"level": "ERROR"}}))
        (self.folder / "homeserver.yaml").write_text(json.dumps(settings))
        self.command = [python, "-m", "synapse.app.homeserver", "--config-path", "homeserver.yaml"]

    def ready(self):
        return super().ready() and httpx.get(f"{self.url}/health", trust_env=False, timeout=60).is_success


class _Relay(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, behind):
        super().__init__((HOST, 0), _Relaying)
        self.behind = httpx.Client(base_url=behind, trust_env=False, timeout=120)
        self.is_cut, self.limited, self.requests, self.open = False, 0, [], set()
        self.before = lambda path: None
        """Is called with each request's path."""
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, request, client_address):
        """A client that has been killed is no news."""

    def drop_all(self):
        for connection in list(self.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Relaying(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        relay = self.server
        relay.requests.append(self.path)
        relay.before(self.path)
        if relay.is_cut:
            return
        if relay.limited > 0:
            relay.limited -= 1
            status, body = 429, b'{"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 20}'
        else:
            relay.open.add(self.connection)
            answer = relay.behind.get(self.path, headers={"Authorization": self.headers["Authorization"]})
            relay.open.discard(self.connection)
            status, body = answer.status_code, answer.content
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class MatrixWorld:
    """Has users and rooms of its own, so that tests share a server. Its `owner` makes the rooms, and stays in them."""

    kind = "matrix"

    def __init__(self, synapse):
        self._http = httpx.Client(base_url=f"{synapse.url}/_matrix/", trust_env=False, timeout=120)
        self._tokens, self._authors, self._suffix = {}, {}, uuid.uuid4().hex[:8]
        self.relay = _Relay(synapse.url)
        self.url = f"http://{HOST}:{self.relay.server_port}"
        self.account, self.owner = self.add_user("Index"), self.add_user("Owner")
        variable = f"RAG_MATRIX_{self._suffix.upper()}"
        self.environment = {variable: self._tokens[self.account]}
        self.connect_arguments = ["--url", self.url, "--token-env", variable]

    def close(self):
        self.relay.drop_all()
        self.relay.shutdown()
        self.relay.server_close()
        self._http.close()

    def call(self, user, method, *path, api="client/v3", **request):
        headers = {"Authorization": f"Bearer {self._tokens[user]}"} if user else {}
        address = "/".join([api, *(quote(each, safe="") for each in path)])
        answer = self._http.request(method, address, headers=headers, **request)
        assert answer.is_success, answer.text
        return answer.json()

    def add_user(self, name):
        asked = {"username": f"{name.lower()}-{self._suffix}", "password": "secret", "auth": {"type": "m.login.dummy"}}
        made = self.call(None, "POST", "register", json=asked)
        self._tokens[user := made["user_id"]] = made["access_token"]
        self.set_name(user, name)
        return user

    def set_name(self, user, name):
        self.call(user, "PUT", "profile", user, "displayname", json={"displayname": name})

    def add_channel(self, name, private, members, *, with_account=True):
        asked = {"name": name, "preset": "private_chat" if private else "public_chat"}
        room = self.call(self.owner, "POST", "createRoom", json=asked)["room_id"]
        for user in [*([self.account] if with_account else []), *members]:
            self.join(room, user)
        return room

    def invite(self, room, user):
        self.call(self.owner, "POST", "rooms", room, "invite", json={"user_id": user})

    def join(self, room, user):
        self.invite(room, user)
        self.call(user, "POST", "rooms", room, "join", json={})

    def leave(self, room, user):
        self.call(user, "POST", "rooms", room, "leave", json={})

    def set_state(self, room, kind, **content):
        self.call(self.owner, "PUT", "rooms", room, "state", f"m.room.{kind}", json=content)

    def rename(self, room, name):
        self.set_state(room, "name", name=name)

    def set_private(self, room, private):
        self.set_state(room, "join_rules", join_rule="invite" if private else "public")

    def send(self, room, user, content, kind="m.room.message"):
        event = self.call(user, "PUT", "rooms", room, "send", kind, uuid.uuid4().hex, json=content)["event_id"]
        self._authors[event] = user
        return event

    def post(self, room, user, text, thread=None, file=None):
        content = {"msgtype": "m.text", "body": text}
        if thread:
            falls_back = {"is_falling_back": True, "m.in_reply_to": {"event_id": thread}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread, **falls_back}
        if file:
            address = self.call(user, "POST", "upload", api="media/v3", content=file[1])["content_uri"]
            content |= {"msgtype": "m.file", "url": address, "filename": file[0], "info": {"size": len(file[1])}}
        return self.send(room, user, content)

    def edit(self, room, event, text, user=None):
        was = self.call(self.owner, "GET", "rooms", room, "event", event)["content"]
        new = {name: value for name, value in was.items() if name != "m.relates_to"} | {"body": text}
        replaces = {"m.new_content": new, "m.relates_to": {"rel_type": "m.replace", "event_id": event}}
        return self.send(room, user or self._authors[event], {"msgtype": "m.text", "body": f"* {text}", **replaces})

    def delete(self, room, event):
        self.call(self.owner, "PUT", "rooms", room, "redact", event, uuid.uuid4().hex, json={})

    def cut_off(self, is_cut):
        self.relay.is_cut = is_cut
        if is_cut:
            self.relay.drop_all()

    def rate_limit(self, requests):
        self.relay.limited = requests

    def revoke(self):
        self.call(self.account, "POST", "logout", json={})

    def new_token(self):
        asked = {"type": "m.login.password", "identifier": {"type": "m.id.user", "user": self.account}}
        token = self.call(None, "POST", "login", json=asked | {"password": "secret"})["access_token"]
        self._tokens[self.account] = token
        return token


@pytest.fixture(scope="session")
def synapse():
    with Synapse() as server:
        yield server
