"""A Matrix account, through the client-server API. It only reads: it joins no room, and sends no receipt."""

import json
import re
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import quote

import httpx

from rag_ingest_dagster.domain.connections import PART
from rag_ingest_dagster.domain.errors import SetupError, TerminalError, TransientError
from rag_ingest_dagster.sources.connections.matrix_rooms import (
    MEMBER,
    MESSAGE,
    VISIBILITY,
    Event,
    Room,
    content_of,
    is_edit_of,
    is_restricting,
    message_of,
    relation_of,
    time_of,
)
from rag_ingest_dagster.sources.connections.protocol import (
    Account,
    Channel,
    ChannelChanged,
    Chat,
    Left,
    Link,
    Missed,
    News,
    Page,
    RevokedError,
    UnreadableChannelError,
    UserFacts,
)
from rag_ingest_dagster.sources.exports.records import Attachment, Deletion, Message, object_in, objects_in, text_in

PAGE_EVENTS = 500
_SYNC_EVENTS, _SYNC_SECONDS = 100, 10
_REDACTION = "m.room.redaction"
_STANDINGS = ("join", "invite", "leave")
_OF_THE_ROOM = [MEMBER, VISIBILITY, *(f"m.room.{each}" for each in ("join_rules", "name", "encryption", "tombstone"))]
_MEDIA = re.compile(r"mxc://([\w.:\[\]-]+)/([\w-]+)", re.ASCII)
_NOT_JOINED = "the account is not in this room; join it as that account"


class _RefusedError(TransientError):
    """An answer of 4xx, which some callers know the meaning of."""

    def __init__(self, status: int, code: str) -> None:
        super().__init__(f"the homeserver answered {status} {code}".strip())
        self.status = status


def open_chat(link: Link) -> Chat:
    if not link.url:
        raise SetupError("give the homeserver's address with --url, such as https://matrix.example.org")
    if link.app_token:
        raise SetupError("Matrix needs one token only; leave out --app-token-env")
    return Matrix(link)


def _sync_filter(timeline: dict[str, Any], state: list[str]) -> str:
    nothing = {"not_types": ["*"]}
    room = {"timeline": timeline, "state": {"types": state}, "ephemeral": nothing, "account_data": nothing}
    # Synapse repeats its answer to the same request for minutes, so no two filters are the same.
    return json.dumps({"room": room, "account_data": nothing, "presence": {"types": [uuid.uuid4().hex]}})


class Matrix:
    streams = True

    def __init__(self, link: Link) -> None:
        self._wait, self._user_id = link.wait, ""
        self._http = httpx.Client(
            base_url=f"{link.url}/_matrix/client/",
            headers={"Authorization": f"Bearer {link.token}"},
            timeout=httpx.Timeout(60, connect=10),
        )
        self._rooms: dict[str, Room] = {}
        self._profiles: dict[str, str] = {}

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _answer(self, path: Sequence[str], given: dict[str, Any], *, redirects: bool = False) -> Iterator[Any]:
        """The client keeps the token from any other host that it is redirected to."""
        address = "/".join(quote(each, safe="") for each in path)
        request = self._http.build_request("GET", address, params={k: v for k, v in given.items() if v is not None})
        try:
            while True:
                with closing(self._http.send(request, stream=True, follow_redirects=redirects)) as response:
                    if response.is_success:
                        yield response
                        return
                    pause = self._pause_for(response)
                self._wait(pause)
        except httpx.HTTPError as error:
            raise TransientError(f"the homeserver cannot be reached: {type(error).__name__}") from None

    def _pause_for(self, response: httpx.Response) -> float:
        """Raises unless it is a rate limit."""
        said, status = dict[str, Any](), response.status_code
        with suppress(ValueError):
            said = object_in(json.loads(response.read()))
        code = re.sub(r"\W", "", text_in(said.get("errcode")))[:40]
        if status == httpx.codes.TOO_MANY_REQUESTS:
            with suppress(ValueError, KeyError):
                return float(text_in(said["retry_after_ms"])) / 1000
            with suppress(ValueError, KeyError):
                return float(response.headers["Retry-After"])
            return 5
        # A proxy's own 401 has no such code, and says nothing of the token.
        if code in ("M_UNKNOWN_TOKEN", "M_MISSING_TOKEN", "M_USER_DEACTIVATED", "M_USER_LOCKED"):
            raise RevokedError(f"the homeserver refuses the token ({code}); put a new one in its variable")
        raise _RefusedError(status, code) if code else TransientError(f"the homeserver answered {status}")

    def _get(self, *path: str, **given: Any) -> Any:
        with self._answer(path, given) as response:
            try:
                return json.loads(response.read())
            except ValueError:
                raise TransientError("the homeserver's answer is no JSON") from None

    def _field(self, answer: Any, name: str, kind: type) -> Any:
        if not isinstance(value := object_in(answer).get(name), kind):
            raise TransientError(f"the homeserver's answer lacks {name}")
        return value

    def _of_room(self, room_id: str, *path: str, version: str = "v3", **given: Any) -> Any:
        try:
            return self._get(version, "rooms", room_id, *path, **given)
        except _RefusedError as error:
            if error.status in (httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND):
                raise UnreadableChannelError(_NOT_JOINED) from None
            raise

    def check(self) -> Account:
        try:
            self._user_id = self._field(self._get("v3", "account", "whoami"), "user_id", str)
        except TransientError as error:
            raise TransientError(f"{error}; see that it runs, and that --url is its client API") from None
        return Account(self._user_id, self._user_id)

    def _sync(self, **given: Any) -> tuple[dict[str, dict[str, Any]], str]:
        answer = self._get("v3", "sync", set_presence="offline", **given)
        rooms = {name: object_in(object_in(object_in(answer).get("rooms")).get(name)) for name in _STANDINGS}
        return rooms, self._field(answer, "next_batch", str)

    def _first_sync(self) -> tuple[dict[str, dict[str, Any]], str]:
        return self._sync(filter=_sync_filter({"limit": 0}, ["m.room.create"]))

    def _timeline(self, room_id: str, types: list[str], start: str | None, to: str | None) -> tuple[list[Event], Any]:
        """A page, newest first, with its answer. A short or empty one is not the last while it has an `end`."""
        events, first = list[Event](), None
        while True:
            span: dict[str, Any] = {"dir": "b", "from": start, "to": to}
            answer = self._of_room(room_id, "messages", limit=PAGE_EVENTS, filter=json.dumps({"types": types}), **span)
            events += objects_in(self._field(answer, "chunk", list))
            first, end = first or self._field(answer, "start", str), text_in(answer.get("end"))
            start = end if end and end != start else None
            if start is None or len(events) >= PAGE_EVENTS:
                return events, (first, start)

    def _past(self, room_id: str, types: list[str], known: Sequence[Event]) -> list[Event]:
        """All such events, oldest first. Only those that are not yet known are read."""
        found, start, last = list[Event](), None, known[-1].get("event_id") if known else None
        while True:
            events, (_, start) = self._timeline(room_id, types, start, None)
            for event in events:
                if event.get("event_id") == last:
                    return [*known, *reversed(found)]
                found.append(event)
            if start is None:
                return found[::-1]

    def _read_room(self, room_id: str) -> Room:
        asked_at, was = time.monotonic(), self._rooms.get(room_id)
        state: Any = []
        with suppress(UnreadableChannelError):
            state = self._of_room(room_id, "state")
        if not isinstance(state, list):
            raise TransientError("the homeserver's answer is no room's state")
        room = Room(room_id, self._user_id, objects_in(state), asked_at)
        # A room that the account has left still answers, as it was then.
        if self._user_id not in room.joined:
            self._rooms.pop(room_id, None)
            raise UnreadableChannelError(_NOT_JOINED)
        if was and was.audience_state == room.audience_state:
            room.remember(was.past)
        elif (was and was.past) or any(map(is_restricting, [*room.state.values(), *self._visibilities(room, was)])):
            room.remember(self._past(room_id, [MEMBER, VISIBILITY], was.past if was else []))
        if (newest := self._rooms.setdefault(room_id, room)).read_at < asked_at:
            newest = self._rooms[room_id] = room
        return newest

    def _visibilities(self, room: Room, was: Room | None) -> list[Event]:
        is_same = was and was.audience_state[0] == room.audience_state[0]
        return [] if is_same else self._past(room.id, [VISIBILITY], [])

    def _room(self, room_id: str) -> Room:
        return self._rooms.get(room_id) or self._read_room(room_id)

    def channels(self) -> Iterable[Channel]:
        listed: dict[str, Channel] = {}
        for room_id, invited in self._first_sync()[0]["invite"].items():
            shown = Room(room_id, "", objects_in(object_in(object_in(invited).get("invite_state")).get("events")), 0)
            reason = "the account is invited, and joins no room by itself; accept as that account"
            listed[room_id] = Channel(id=room_id, name=shown.name or room_id, unreadable=reason)
        for room_id in map(text_in, self._field(self._get("v3", "joined_rooms"), "joined_rooms", list)):
            with suppress(UnreadableChannelError):
                room = self._read_room(room_id)
                listed |= {} if room.is_space else {room_id: room.channel()}
                if room.successor:
                    reason = f"it replaces {room_id}, and the account joins no room by itself; join it as that account"
                    successor = Channel(id=room.successor, name=room.name or room.successor, unreadable=reason)
                    listed.setdefault(room.successor, successor)
        return listed.values()

    def channel(self, channel_id: str) -> Channel:
        room_id, is_part, _ = channel_id.partition(PART)
        return self._room(room_id).part(channel_id) if is_part else self._read_room(room_id).channel()

    def members(self, channel_id: str) -> Collection[str]:
        """By the state that `channels` or `channel` has just read."""
        return self._room(channel_id.partition(PART)[0]).readers(channel_id)

    def users(self) -> Iterable[tuple[str, UserFacts]]:
        """The members of the rooms that have been listed. Matrix tells no e-mail address."""
        self._profiles = {}
        rooms = [room for _, room in sorted(self._rooms.copy().items(), reverse=True)]
        names = {user_id: room.name_of(user_id) for room in rooms for user_id in room.joined}
        return [(user_id, {"name": name or _local_part(user_id)}) for user_id, name in names.items()]

    def user(self, user_id: str) -> UserFacts:
        return dict(self.users()).get(user_id, {})

    def _author(self, room: Room, user_id: str) -> str:
        """A room forgets the name of one who has left."""
        if user_id in room.joined:
            return room.name_of(user_id) or _local_part(user_id)
        if (name := self._profiles.get(user_id)) is None:
            name = ""
            with suppress(_RefusedError):
                name = text_in(object_in(self._get("v3", "profile", user_id, "displayname")).get("displayname"))
            self._profiles[user_id] = name
        return name or _local_part(user_id)

    def _event(self, room_id: str, event_id: str) -> Event:
        """Empty if the account cannot see it."""
        with suppress(UnreadableChannelError):
            return object_in(self._of_room(room_id, "event", event_id)) if event_id.startswith("$") else {}
        return {}

    def _latest_edit(self, room_id: str, original: Event) -> Event | None:
        bundled = object_in(object_in(object_in(original.get("unsigned")).get("m.relations")).get("m.replace"))
        if not bundled or is_edit_of(bundled, original):
            return bundled or None
        # The newest is void, or an older server has given only its id.
        path = "relations", original["event_id"], "m.replace"
        edits = self._field(self._of_room(room_id, *path, version="v1", limit=100), "chunk", list)
        return max((each for each in objects_in(edits) if is_edit_of(each, original)), key=time_of, default=None)

    def _entries(self, room: Room, events: Sequence[Event], *, whole: bool) -> Iterator[Message | Deletion]:
        """Short of the whole history, an edit or a redaction leads to the older message that it is about."""
        shown = {each.get("event_id") for each in events if each.get("type") == MESSAGE and content_of(each)}
        for event in (each for each in events if text_in(each.get("event_id"))):
            if event.get("type") == _REDACTION and not whole:
                target = text_in(event.get("redacts") or content_of(event).get("redacts"))
                # Only the server knows whether its sender was allowed to.
                if (found := self._event(room.id, target)).get("type") == MESSAGE and not content_of(found):
                    yield Deletion(target, room.channel_at(time_of(found)), time_of(event))
                continue
            if (edited := relation_of(event, "m.replace")) and not whole and edited not in shown:
                shown.add(edited)
                event = self._event(room.id, edited)
            if event.get("type") != MESSAGE or relation_of(event, "m.replace") or "state_key" in event:
                continue
            if content_of(event):
                author = self._author(room, text_in(event.get("sender")))
                yield message_of(room, event, self._latest_edit(room.id, event), author)
            else:
                yield Deletion(event["event_id"], room.channel_at(time_of(event)), time_of(event), exact=False)

    def history(self, channel_id: str, since: str | None, page: str | None) -> Page:
        events, (mark, older) = self._timeline(channel_id, [MESSAGE, _REDACTION], page, since)
        # After the newest events, so that it has every change of their audience.
        room = self._read_room(channel_id) if page is None and (events or not since) else self._room(channel_id)
        return Page(list(self._entries(room, events, whole=since is None)), older, mark, room.hidden_before)

    def download(self, file: Attachment) -> Iterator[bytes]:
        """Always from the homeserver, which fetches another server's file itself."""
        if not (found := _MEDIA.fullmatch(file.path)) or not found[1].strip("."):
            raise TerminalError("its address is not one of Matrix's")
        try:
            with self._answer(("v1", "media", "download", *found.groups()), {}, redirects=True) as response:
                yield from response.iter_bytes()
        except _RefusedError as error:
            raise TerminalError(f"it cannot be downloaded: {error}") from None

    def listen(self, deliver: Callable[[Sequence[News]], None], stop: threading.Event) -> None:
        since = self._first_sync()[1]
        self._rooms.clear()
        deliver([Missed()])
        wanted = _sync_filter({"limit": _SYNC_EVENTS, "types": [MESSAGE, _REDACTION, *_OF_THE_ROOM]}, _OF_THE_ROOM)
        while not stop.is_set():
            rooms, since = self._sync(filter=wanted, since=since, timeout=1000 * _SYNC_SECONDS)
            deliver([ChannelChanged(room_id) for room_id in rooms["leave"]])
            for room_id, news in rooms["join"].items():
                try:
                    self._deliver_room(room_id, object_in(news), deliver)
                except UnreadableChannelError:
                    deliver([ChannelChanged(room_id)])

    def _deliver_room(self, room_id: str, news: dict[str, Any], deliver: Callable[[Sequence[News]], None]) -> None:
        timeline = object_in(news.get("timeline"))
        events = objects_in(timeline.get("events"))
        changes = [*objects_in(object_in(news.get("state")).get("events")), *(e for e in events if "state_key" in e)]
        members = {text_in(each["state_key"]): content_of(each) for each in changes if each.get("type") == MEMBER}
        if changes or timeline.get("limited"):
            gone = [name for name, content in members.items() if content.get("membership") in ("leave", "ban")]
            deliver([*(Left(room_id, name) for name in gone), ChannelChanged(room_id)])
            self._read_room(room_id)
        deliver(list(self._entries(self._room(room_id), events, whole=False)))
        if timeline.get("limited"):
            deliver([Missed(room_id)])


def _local_part(user_id: str) -> str:
    return user_id.partition(":")[0].removeprefix("@")
