"""What people do in the stand-in for Slack, and the events that Slack would send for it."""

import copy
import itertools
import mimetypes
import threading
import time
from urllib.parse import quote

TEAM, APP_USER = "T0ORCHARD", "U0APP"


def atomic(method):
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

    @atomic
    def add_user(self, name, **more):
        profile = {"display_name": name, "real_name": name.title(), "email": f"{name.lower()}@example.org"}
        flags = dict.fromkeys(("deleted", "is_bot", "is_restricted", "is_ultra_restricted"), False)
        user = {"id": f"U{next(self._numbers):08d}", "team_id": TEAM, "name": name, "profile": profile, **flags, **more}
        self.users[user["id"]] = user
        if user["team_id"] == TEAM:
            self.emit({"type": "team_join", "user": user})
        return user["id"]

    @atomic
    def change_user(self, user, **fields):
        self.users[user] |= fields
        self.emit({"type": "user_change", "user": self.users[user]})

    @atomic
    def add_channel(self, name, private=False, members=(), invited=True):
        channel = f"C{next(self._numbers):08d}"
        self.channels[channel] = {"id": channel, "name": name, "is_channel": True, "is_private": private}
        self.members[channel], self.messages[channel] = set(members), {}
        self._of_channel(channel, "created", channel={"id": channel, "name": name})
        if invited:
            self.join(channel, APP_USER)
        return channel

    @atomic
    def join(self, channel, user):
        self.members[channel].add(user)
        self._in_channel(channel, "member_joined_channel", user=user, team=self.users[user]["team_id"])
        self._notice(channel, "channel_join", user)

    @atomic
    def leave(self, channel, user):
        self.members[channel].discard(user)
        self._in_channel(channel, "member_left_channel", user=user)
        if user == APP_USER:
            self._of_channel(channel, "left")

    @atomic
    def rename(self, channel, name):
        self.channels[channel]["name"] = name
        self._of_channel(channel, "rename", channel={"id": channel, "name": name})

    @atomic
    def set_private(self, channel, private):
        self.channels[channel]["is_private"] = private
        self._notice(channel, f"channel_convert_to_{'private' if private else 'public'}")

    @atomic
    def delete_channel(self, channel):
        self._of_channel(channel, "deleted")
        del self.channels[channel], self.messages[channel]

    @atomic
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
        return sorted((m for m in self.messages[channel].values() if m.get("thread_ts") == ts != m["ts"]), key=place_of)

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

    @atomic
    def edit(self, channel, source_id, text):
        message = self.messages[channel][source_id.partition(":")[2]]
        edited = {"user": message["user"], "ts": f"{self._ts().partition('.')[0]}.000000"}
        self._replace(channel, message | {"text": text, "edited": edited})

    @atomic
    def delete_files(self, channel, source_id, tells_message=True):
        """Slack documents only `file_deleted` for this, so a test can leave the message's own event out."""
        message = self.messages[channel][source_id.partition(":")[2]]
        for file in message["files"]:
            del self.files[file["id"]]
            self.emit({"type": "file_deleted", "file_id": file["id"], "event_ts": self._ts()})
        message["files"] = [{"id": file["id"], "mode": "tombstone"} for file in message["files"]]
        if tells_message:
            self._replace(channel, message)

    @atomic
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

    @atomic
    def export(self):
        """The files of its export, which has every channel and none of the bytes that people have shared."""
        files = {"users.json": [each for each in self.users.values() if each["team_id"] == TEAM]}
        for name, channel in self.channels.items():
            listed = {"id": name, "name": channel["name"], "members": sorted(self.members[name])}
            files.setdefault("groups.json" if channel["is_private"] else "channels.json", []).append(listed)
            files[f"{channel['name']}/2026-01-01.json"] = sorted(self.messages[name].values(), key=place_of)
        return copy.deepcopy(files)


def _untyped(message):
    return {name: value for name, value in message.items() if name != "type"}


def place_of(message):
    return message["ts"].zfill(20)
