"""A stand-in for a Slack workspace: the reading methods of its Web API, its files, and Socket Mode, all on loopback.

It is written from Slack's documented payloads, and sends only the events that the shipped manifest subscribes to.
"""

import base64
import copy
import json
import queue
import re
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

import yaml
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.slack_workspace import APP_USER, TEAM, Workspace, atomic, place_of

MANIFEST = yaml.safe_load((Path(__file__).parents[2] / "deploy/slack-app.yaml").read_text())
_NEEDS = {
    "bots.info": "users:read",
    "users.list": "users:read",
    "users.info": "users:read",
    "files.info": "files:read",
    "conversations.list": "channels:read",
    "conversations.info": "channels:read",
    "conversations.members": "channels:read",
    "conversations.history": "channels:history",
    "conversations.replies": "channels:history",
}


class _RefusedError(Exception):
    pass


class Slack(Workspace):
    """The workspace as its app reaches it. Use it in a `with`."""

    kind = "slack"

    def __init__(self, page_size=1000, streams=True):
        self._sockets, self._tickets, self.unacknowledged = [], set(), {}
        super().__init__()
        self.page_size, self.scopes = page_size, set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.token, self.app_token = "xoxb-of-the-stand-in", "xapp-1-A01-of-the-stand-in"
        self.calls, self.hidden_before, self.overrides = Counter(), "0", {}
        """`overrides` has, for a path, the status, headers and body that answer in place of its own."""
        self._is_cut_off, self._limited, self._retry_after = False, 0, 0
        self._web = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._web.slack, self._stream = self, serve(self._serve_socket, "127.0.0.1", 0, close_timeout=0.2)
        self.origin = f"http://127.0.0.1:{self._web.server_port}"
        self.url = f"{self.origin}/api/"
        self.environment = {"SLACK_BOT_TOKEN": self.token, "SLACK_APP_TOKEN": self.app_token}
        self.connect_arguments = ["--url", self.url, "--token-env", "SLACK_BOT_TOKEN"]
        self.connect_arguments += ["--app-token-env", "SLACK_APP_TOKEN"] if streams else []

    def __enter__(self):
        threading.Thread(target=self._web.serve_forever, args=[0.02], daemon=True).start()
        threading.Thread(target=self._stream.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut_off(True)
        self._stream.shutdown()
        self._web.shutdown()
        self._web.server_close()

    def wait_until(self, condition):
        with self.changed:
            assert self.changed.wait_for(condition, 60)

    @atomic
    def cut_off(self, is_cut_off):
        """What happens meanwhile is never sent, as after an outage of more than a few minutes."""
        self._is_cut_off = is_cut_off
        while is_cut_off and self._sockets:
            self._sockets.pop().put(None)

    @atomic
    def rate_limit(self, requests, seconds=0):
        self._limited, self._retry_after = requests, seconds

    @atomic
    def revoke(self):
        self.token = None
        self.emit({"type": "tokens_revoked", "tokens": {"bot": [APP_USER]}})

    @atomic
    def disconnect(self, reason="refresh_requested"):
        """Announces the end of each socket, which still gets the events until the next is open."""
        for outbox in self._sockets:
            outbox.put(json.dumps({"type": "disconnect", "reason": reason, "debug_info": {"host": "stand-in"}}))

    @atomic
    def emit(self, event, team=TEAM):
        name = {"channel": "message.channels", "group": "message.groups"}.get(event.get("channel_type"), event["type"])
        if self._sockets and name in MANIFEST["settings"]["event_subscriptions"]["bot_events"]:
            number = next(self._numbers)
            payload = {"type": "event_callback", "team_id": team, "event": event, "event_id": f"Ev{number}"}
            payload["authorizations"] = [{"team_id": team, "user_id": APP_USER, "is_bot": True}]
            envelope = {"type": "events_api", "envelope_id": f"e-{number}", "payload": payload, "retry_attempt": 0}
            self.unacknowledged[envelope["envelope_id"]] = copy.deepcopy(envelope)
            self._sockets[-1].put(json.dumps(envelope))

    def _serve_socket(self, socket):
        outbox = queue.SimpleQueue()
        with self.changed:
            if self._is_cut_off or socket.request.path not in self._tickets:
                return
            self._tickets.remove(socket.request.path)
            self._sockets.append(outbox)
            outbox.put(json.dumps({"type": "hello", "num_connections": len(self._sockets)}))
            # So these come late, or twice.
            for envelope in self.unacknowledged.values():
                outbox.put(json.dumps(envelope | {"retry_attempt": 1, "retry_reason": "timeout"}))
        threading.Thread(target=_send_all, args=[socket, outbox], daemon=True).start()
        with suppress(ConnectionClosed):
            for frame in socket:
                with self.changed:
                    self.unacknowledged.pop(json.loads(frame)["envelope_id"], None)
                    self.changed.notify_all()
        with self.changed:
            self._sockets = [each for each in self._sockets if each is not outbox]
        outbox.put(None)

    @atomic
    def answer(self, path, token, given):
        """The status, headers and body; None for no answer at all."""
        method = path.removeprefix("/api/")
        self.calls[method] += 1
        if self._is_cut_off:
            return None
        if self._limited:
            self._limited -= 1
            return 429, {"Retry-After": str(self._retry_after)}, b'{"ok": false, "error": "ratelimited"}'
        if path in self.overrides:
            return self.overrides[path]
        if found := re.match(rf"/files-pri/{TEAM}-(\w+)/", path):
            if token != self.token or "files:read" not in self.scopes:
                return 302, {"Location": f"{self.origin}/?redir={quote(path)}"}, b""
            return (200, {}, self.files[found[1]][1]) if found[1] in self.files else (404, {}, b"")
        if method == path:
            return 200, {"Content-Type": "text/html"}, b"<html>Sign in</html>"
        try:
            said = {"ok": True, **self._call(method, token, given)}
        except _RefusedError as refusal:
            said = {"ok": False, **dict(zip(("error", "needed"), refusal.args, strict=False))}
        headers = {"Content-Type": "application/json; charset=utf-8", "x-oauth-scopes": ",".join(sorted(self.scopes))}
        return 200, headers, json.dumps(said).encode()

    def _call(self, method, token, given):
        if token not in (self.token, self.app_token):
            raise _RefusedError("invalid_auth" if self.token else "token_revoked")
        if (token == self.app_token) != (method == "apps.connections.open"):
            raise _RefusedError("not_allowed_token_type")
        if method in _NEEDS and _NEEDS[method] not in self.scopes:
            raise _RefusedError("missing_scope", _NEEDS[method])
        match method:
            case "auth.test":
                ids = {"team_id": TEAM, "user_id": APP_USER, "bot_id": "B01"}
                return {"url": "https://orchard.example/", "team": "Orchard", **ids}
            case "bots.info":
                return {"bot": {"id": given["bot"], "app_id": "A01", "user_id": APP_USER}}
            case "apps.connections.open":
                self._tickets.add(path := f"/link/?ticket={next(self._numbers)}")
                return {"url": f"ws://127.0.0.1:{self._stream.socket.getsockname()[1]}{path}"}
            case "users.list":
                return self._page("members", [u for u in self.users.values() if u["team_id"] == TEAM], given)
            case "users.info":
                return {"user": _found(self.users, given["user"], "user")}
            case "files.info":
                return {"file": _found(self.files, given["file"], "file")[0]}
            case "conversations.list":
                seen = self._seen().values()
                return self._page(
                    "channels", [c for c in seen if not c["is_private"] or "private" in given["types"]], given
                )
        if not method.startswith("conversations."):
            raise _RefusedError("unknown_method")
        return self._of_conversation(method, _found(self._seen(), given["channel"], "channel"), given)

    def _seen(self):
        def flags(members):
            is_shared = any(self.users[each]["team_id"] != TEAM for each in members)
            return {"is_member": APP_USER in members, "is_shared": is_shared, "is_ext_shared": is_shared}

        listed = {name: each | flags(self.members[name]) for name, each in self.channels.items()}
        return {name: each for name, each in listed.items() if each["is_member"] or not each["is_private"]}

    def _of_conversation(self, method, channel, given):
        messages = self.messages[channel["id"]]
        if method == "conversations.info":
            return {"channel": channel}
        if method == "conversations.members":
            return self._page("members", sorted(self.members[channel["id"]]), given)
        if not channel["is_member"]:
            raise _RefusedError("not_in_channel")
        if method == "conversations.replies":
            opener = _found(messages, given["ts"], "thread")
            page = self._page("messages", self.thread(channel["id"], given["ts"]), given)
            return page | {"messages": [opener, *page["messages"]]}
        latest, hidden = given.get("latest", "9" * 20).zfill(20), self.hidden_before.zfill(20)
        shown = [
            m
            for m in messages.values()
            if m.get("thread_ts", m["ts"]) == m["ts"] or m.get("subtype") == "thread_broadcast"
        ]
        within = sorted((m for m in shown if hidden <= place_of(m) < latest), key=place_of, reverse=True)
        is_limited = any(place_of(m) < hidden for m in shown)
        return self._page("messages", within, given, falls=True) | {"is_limited": is_limited}

    def _page(self, key, everything, given, falls=False):
        """A cursor names the next item, so that a change meanwhile skips nothing."""

        def place(item):
            return item if isinstance(item, str) else item.get("id") or place_of(item)

        if cursor := base64.b64decode(given.get("cursor", "")).decode():
            everything = [each for each in everything if (place(each) <= cursor if falls else place(each) >= cursor)]
        if key != "messages":
            everything = sorted(everything, key=place)
        size = min(int(given.get("limit", 100)), self.page_size)
        following = base64.b64encode(place(everything[size]).encode()).decode() if len(everything) > size else ""
        more = {"has_more": bool(following)} if key == "messages" else {}
        return {key: everything[:size], "response_metadata": {"next_cursor": following}, **more}


def _found(among, name, kind):
    if name not in among:
        raise _RefusedError(f"{kind}_not_found")
    return among[name]


def _send_all(socket, outbox):
    with suppress(ConnectionClosed):
        for frame in iter(outbox.get, None):
            socket.send(frame)
    socket.close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        address, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        given = dict(parse_qsl(address.query) + parse_qsl(body))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if answer := self.server.slack.answer(address.path, token, given):
            status, headers, content = answer
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in ({"Content-Length": len(content)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass
