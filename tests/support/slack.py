"""A stand-in for a Slack workspace: the reading methods of its Web API, its files, and Socket Mode, all on loopback.

It is written from Slack's documented payloads, and sends only the events that the shipped manifest subscribes to.
"""

import base64
import copy
import itertools
import json
import mimetypes
import queue
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

import yaml
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

MANIFEST = yaml.safe_load((Path(__file__).parents[2] / "deploy/slack-app.yaml").read_text())
TEAM, APP_USER = "T0ORCHARD", "U0APP"
_NEEDS = {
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


def _atomic(method):
    def locked(self, *arguments, **named):
        with self.changed:
            result = method(self, *arguments, **named)
            self.changed.notify_all()
            return result

    return locked


class Workspace:
    """What people do in it. Each change gives the events that Slack would send."""

    def __init__(self):
        self.changed = threading.Condition()
        self.users, self.channels, self.members, self.messages, self.files = {}, {}, {}, {}, {}
        self.origin, self._numbers, self._clock = "", itertools.count(1), 0
        self.add_user("search", id=APP_USER, is_bot=True)

    def emit(self, event):
        pass

    def _ts(self, at=None):
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        micros = self._clock if at is None else int(at) * 10**6 + next(self._numbers) % 10**6
        return f"{micros // 10**6}.{micros % 10**6:06d}"

    def _in_channel(self, channel, kind, **event):
        if APP_USER in self.members[channel]:
            group = self.channels[channel]["is_private"]
            named = ("group" if group else "channel") if kind == "message" else "G" if group else "C"
            self.emit({"type": kind, "channel": channel, "channel_type": named, "event_ts": self._ts(), **event})

    def _of_channel(self, channel_id, what, **event):
        private = self.channels[channel_id]["is_private"]
        if not private or APP_USER in self.members[channel_id] or what == "left":
            self.emit({"type": f"{'group' if private else 'channel'}_{what}", "channel": channel_id} | event)

    def _notice(self, channel, subtype, user=APP_USER):
        self.post(channel, user, "A notice", subtype=subtype)

    @_atomic
    def add_user(self, name, **more):
        profile = {"display_name": name, "real_name": name.title(), "email": f"{name.lower()}@example.org"}
        flags = dict.fromkeys(("deleted", "is_bot", "is_restricted", "is_ultra_restricted"), False)
        user = {"id": f"U{next(self._numbers):08d}", "team_id": TEAM, "name": name, "profile": profile, **flags, **more}
        self.users[user["id"]] = user
        if user["team_id"] == TEAM:
            self.emit({"type": "team_join", "user": user})
        return user["id"]

    @_atomic
    def change_user(self, user, **fields):
        self.users[user] |= fields
        self.emit({"type": "user_change", "user": self.users[user]})

    @_atomic
    def add_channel(self, name, private=False, members=(), invited=True):
        channel = f"C{next(self._numbers):08d}"
        self.channels[channel] = {"id": channel, "name": name, "is_channel": True, "is_private": private}
        self.members[channel], self.messages[channel] = set(members), {}
        self._of_channel(channel, "created", channel={"id": channel, "name": name})
        if invited:
            self.join(channel, APP_USER)
        return channel

    @_atomic
    def join(self, channel, user):
        self.members[channel].add(user)
        self._in_channel(channel, "member_joined_channel", user=user)
        self._notice(channel, "channel_join", user)

    @_atomic
    def leave(self, channel, user):
        self.members[channel].discard(user)
        self._in_channel(channel, "member_left_channel", user=user)
        if user == APP_USER:
            self._of_channel(channel, "left")

    @_atomic
    def rename(self, channel, name):
        self.channels[channel]["name"] = name
        self._of_channel(channel, "rename", channel={"id": channel, "name": name})

    @_atomic
    def set_private(self, channel, private):
        self.channels[channel]["is_private"] = private
        self._notice(channel, f"channel_convert_to_{'private' if private else 'public'}")

    @_atomic
    def delete_channel(self, channel):
        self._of_channel(channel, "deleted")
        del self.channels[channel], self.messages[channel]

    @_atomic
    def post(self, channel, user, text, thread=None, file=None, at=None, **more):
        """`file` is a name and bytes. `at` dates it in the past, in seconds."""
        message = {"type": "message", "user": user, "text": text, "ts": self._ts(at), "team": TEAM}
        if opener := self.messages[channel].get(thread and thread.partition(":")[2]):
            opener = self.messages[channel][opener.get("thread_ts", opener["ts"])]
            opener["thread_ts"] = message["thread_ts"] = opener["ts"]
        if file:
            message |= {"files": [self._upload(*file)], "upload": True}
        self.messages[channel][message["ts"]] = message = message | more
        self._count_replies(channel, message)
        self._in_channel(channel, "message", **({"subtype": "file_share"} if file else {}) | _untyped(message))
        return f"{channel}:{message['ts']}"

    def _upload(self, name, content):
        file = {
            "id": f"F{next(self._numbers):08d}",
            "name": name,
            "title": name,
            "mode": "hosted",
            "size": len(content),
        }
        address = f"{self.origin}/files-pri/{TEAM}-{file['id']}/download/{quote(name)}"
        file |= {"mimetype": mimetypes.guess_type(name)[0], "url_private_download": address, "is_external": False}
        self.files[file["id"]] = file, content
        return file

    def thread(self, channel, ts):
        return sorted((m for m in self.messages[channel].values() if m.get("thread_ts") == ts != m["ts"]), key=_time)

    def _count_replies(self, channel, message):
        if (ts := message.get("thread_ts")) and (opener := self.messages[channel].get(ts)):
            replies = self.thread(channel, ts)
            opener |= {
                "reply_count": len(replies),
                "latest_reply": replies[-1]["ts"] if replies else "0000000000.000000",
            }

    def _replace(self, channel, message):
        before, self.messages[channel][message["ts"]] = self.messages[channel][message["ts"]], message
        said = {"hidden": True, "message": message, "previous_message": before, "ts": self._ts()}
        self._in_channel(channel, "message", subtype="message_changed", **said)

    @_atomic
    def edit(self, channel, source_id, text):
        message = self.messages[channel][source_id.partition(":")[2]]
        edited = {"user": message["user"], "ts": f"{self._ts().partition('.')[0]}.000000"}
        self._replace(channel, message | {"text": text, "edited": edited})

    @_atomic
    def delete_files(self, channel, source_id):
        message = self.messages[channel][source_id.partition(":")[2]]
        for file in message["files"]:
            del self.files[file["id"]]
        self._replace(channel, message | {"files": [{"id": f["id"], "mode": "tombstone"} for f in message["files"]]})

    @_atomic
    def delete(self, channel, source_id):
        """A thread's first message leaves a tombstone, and any other no trace."""
        message = self.messages[channel][ts := source_id.partition(":")[2]]
        if message.get("reply_count"):
            kept = {name: message[name] for name in ("type", "ts", "thread_ts", "reply_count", "latest_reply")}
            said = {"subtype": "tombstone", "text": "This message was deleted.", "user": "USLACKBOT", "hidden": True}
            return self._replace(channel, kept | said)
        del self.messages[channel][ts]
        self._count_replies(channel, message)
        said = {"hidden": True, "deleted_ts": ts, "previous_message": message, "ts": self._ts()}
        return self._in_channel(channel, "message", subtype="message_deleted", **said)


def _untyped(message):
    return {name: value for name, value in message.items() if name != "type"}


def _time(message):
    return message["ts"].zfill(20)


class Slack(Workspace):
    """The workspace as its app reaches it. Use it in a `with`."""

    kind = "slack"

    def __init__(self, page_size=1000, streams=True):
        self._sockets, self._tickets, self.unacknowledged = [], set(), {}
        super().__init__()
        self.page_size, self.scopes = page_size, set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.token, self.app_token = "xoxb-of-the-stand-in", "xapp-of-the-stand-in"
        self.calls, self.hidden_before, self.overrides = Counter(), "0", {}
        """`overrides` has, for a path, the status, headers and body that answer in place of its own."""
        self._is_cut_off, self._limited = False, 0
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

    @_atomic
    def cut_off(self, is_cut_off):
        """What happens meanwhile is never sent, as after an outage of more than a few minutes."""
        self._is_cut_off = is_cut_off
        while is_cut_off and self._sockets:
            self._sockets.pop().put(None)

    @_atomic
    def rate_limit(self, requests):
        self._limited = requests

    @_atomic
    def revoke(self):
        self.token = None
        self.emit({"type": "tokens_revoked", "tokens": {"bot": [APP_USER]}})

    @_atomic
    def disconnect(self, reason="refresh_requested"):
        """Announces the end of each socket, which still gets the events until the next is open."""
        for outbox in self._sockets:
            outbox.put(json.dumps({"type": "disconnect", "reason": reason, "debug_info": {"host": "stand-in"}}))

    @_atomic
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

    @_atomic
    def answer(self, path, token, given):
        """The status, headers and body; None for no answer at all."""
        method = path.removeprefix("/api/")
        self.calls[method] += 1
        if self._is_cut_off:
            return None
        if self._limited:
            self._limited -= 1
            return 429, {"Retry-After": "0"}, b'{"ok": false, "error": "ratelimited"}'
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
                return {"url": "https://orchard.example/", "team": "Orchard", "team_id": TEAM, "user_id": APP_USER}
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
        listed = {name: each | {"is_member": APP_USER in self.members[name]} for name, each in self.channels.items()}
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
        within = sorted((m for m in shown if hidden <= _time(m) < latest), key=_time, reverse=True)
        return self._page("messages", within, given, falls=True) | {"is_limited": any(_time(m) < hidden for m in shown)}

    def _page(self, key, everything, given, falls=False):
        """A cursor names the next item, so that a change meanwhile skips nothing."""

        def place(item):
            return item if isinstance(item, str) else item.get("id") or _time(item)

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
