"""What Matrix's events say: a room's state, who may read which stretch of it, and each message's words."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.connections import PART
from rag_ingest_dagster.sources.connections.protocol import Channel, UnreadableChannelError
from rag_ingest_dagster.sources.exports.records import Attachment, Message, object_in, text_in

Event = dict[str, Any]

MESSAGE, MEMBER, VISIBILITY = "m.room.message", "m.room.member", "m.room.history_visibility"

# By each visibility that hides the past, the memberships that see a message.
_SEEING = {"joined": ("join",), "invited": ("join", "invite")}
_QUOTE = re.compile(r"\A(?:>.*\n)+\n?")
_ENCRYPTED = "it is encrypted, and the connection holds no keys"


def content_of(event: Event) -> dict[str, Any]:
    """Empty for a redacted message."""
    return object_in(event.get("content"))


def _content_before(event: Event) -> dict[str, Any]:
    return object_in(object_in(event.get("unsigned")).get("prev_content"))


def time_of(event: Event) -> int:
    """Another server's clock may say anything."""
    stated = event.get("origin_server_ts")
    return 1000 * min(max(stated, 1), now()) if isinstance(stated, int) else 1000


def relation_of(event: Event, kind: str) -> str | None:
    relation = object_in(content_of(event).get("m.relates_to"))
    return text_in(relation.get("event_id")) or None if relation.get("rel_type") == kind else None


def is_edit_of(edit: Event, original: Event) -> bool:
    """One by anybody but the author is void."""
    is_same = all(edit.get(name) == original.get(name) for name in ("sender", "type"))
    return is_same and "state_key" not in edit and bool(object_in(content_of(edit).get("m.new_content")))


def _visibility(content: dict[str, Any]) -> str:
    return text_in(content.get("history_visibility"))


def is_restricting(event: Event) -> bool:
    """Whether it begins or ends a time whose messages a later member does not see."""
    contents = content_of(event), _content_before(event)
    return event.get("type") == VISIBILITY and any(_visibility(each) in _SEEING for each in contents)


class Room:
    """Where history is hidden from later members, each stretch with one audience is a private part of the room."""

    def __init__(self, room_id: str, account_id: str, state: Sequence[Event], read_at: float) -> None:
        self.id, self.read_at, self._account_id = room_id, read_at, account_id
        self.state = {(text_in(each.get("type")), text_in(each.get("state_key"))): each for each in state}
        members = {name: each for (kind, name), each in self.state.items() if kind == MEMBER}
        self.joined = {name for name, each in members.items() if content_of(each).get("membership") == "join"}
        visibility = self.state.get((VISIBILITY, ""), {})
        self.audience_state = visibility.get("event_id"), {each.get("event_id") for each in members.values()}
        self.name = self._said("name", "name") or self._said("canonical_alias", "alias") or None
        self.successor = self._said("tombstone", "replacement_room")
        self.is_space = self._said("create", "type") == "m.space"
        self.remember([])

    def _said(self, kind: str, field: str, key: str = "") -> str:
        return text_in(content_of(self.state.get((f"m.room.{kind}", key), {})).get(field))

    def name_of(self, user_id: str) -> str:
        return self._said("member", "displayname", user_id)

    def remember(self, past: Sequence[Event]) -> None:
        """`past` has the changes of members and visibility, oldest first. It is empty if none was ever hidden."""
        self.past, seen = past, {each.get("event_id") for each in past}
        # What happened before the account joined shows in the state alone.
        stated = (each for (kind, _), each in self.state.items() if past and kind in (MEMBER, VISIBILITY))
        events = sorted([*(each for each in stated if each.get("event_id") not in seen), *past], key=time_of)
        self._changes = [each for each in events if "state_key" in each and not _only_renames(each)]
        self._times = [_counts_after(each) for each in self._changes]
        self._places = {f"{self.id}/{each.get('event_id')}": place for place, each in enumerate(self._changes)}
        self._visibilities = [(place, e) for place, e in enumerate(self._changes) if e.get("type") == VISIBILITY]
        self._members: dict[str, list[tuple[int, str]]] = defaultdict(list)
        own = [each for each in self._changes if each["state_key"] == self._account_id]
        self.hidden_before = time_of(own[-1]) if own else 0
        away = any(content_of(each).get("membership") in ("leave", "ban") for each in own)
        for event in (each for each in events if each.get("type") == MEMBER):
            known = self._members[text_in(event.get("state_key"))]
            if (place := self._places.get(f"{self.id}/{event.get('event_id')}")) is not None:
                known.append((place, text_in(content_of(event).get("membership"))))
            elif not known:
                # A new name of one who joined unseen: before the account came, or while it was away.
                known.append((bisect_left(self._times, time_of(event)) if away else -1, "join"))

    def _seeing(self, place: int) -> tuple[str, ...]:
        """The memberships that see what follows that change. Empty where any member does, whenever they join."""
        before = [content_of(each) for at, each in self._visibilities if at <= place]
        before = before or [_content_before(each) for _, each in self._visibilities[:1]]
        return _SEEING.get(_visibility(before[-1]), ()) if before else ()

    def channel_at(self, time: int) -> str:
        place = bisect_left(self._times, time) - 1
        if not self._seeing(place):
            return self.id
        return f"{self.id}/{self._changes[place]['event_id']}" if place >= 0 else f"{self.id}{PART}"

    def channel(self) -> Channel:
        unreadable = _ENCRYPTED if ("m.room.encryption", "") in self.state else None
        name = self.name or (self.id if unreadable else None)
        private = self._said("join_rules", "join_rule") != "public"
        return Channel(id=self.id, name=name, private=private, unreadable=unreadable)

    def part(self, channel_id: str) -> Channel:
        return Channel(id=channel_id, name=self.name, unreadable=self.channel().unreadable, part_of=self.id)

    def readers(self, channel_id: str) -> set[str]:
        """Of a part, those of today's members who could see it then."""
        if channel_id == self.id:
            return self.joined
        if (place := -1 if channel_id.endswith(PART) else self._places.get(channel_id)) is None:
            raise UnreadableChannelError("who was in the room at that time can no longer be seen")
        seeing = self._seeing(place)
        then = {name: [said for at, said in self._members.get(name, ()) if at <= place] for name in self.joined}
        return {name for name, said in then.items() if said and said[-1] in seeing}


def _only_renames(event: Event) -> bool:
    memberships = {each.get("membership") == "join" for each in (content_of(event), _content_before(event))}
    return event.get("type") == MEMBER and memberships == {True}


def _counts_after(change: Event) -> int:
    """A message of the same millisecond goes with the narrower audience."""
    content = content_of(change)
    narrows = content.get("membership") in ("leave", "ban") or _visibility(content) in _SEEING
    return time_of(change) - narrows


def message_of(room: Room, event: Event, edit: Event | None, author_name: str) -> Message:
    event_id, sent_at, relation = event["event_id"], time_of(event), object_in(content_of(event).get("m.relates_to"))
    content = object_in(content_of(edit).get("m.new_content")) if edit else content_of(event)
    thread_id = relation_of(event, "m.thread")
    answered = text_in(object_in(relation.get("m.in_reply_to")).get("event_id"))
    text, files = text_in(content.get("body")), []
    if answered and not edit and text.startswith(("> <", "> * <")):
        # An older client repeats the message that it answers, whose words must go when that does.
        text = _QUOTE.sub("", text)
    if address := text_in(content.get("url")):
        info, name = object_in(content.get("info")), text_in(content.get("filename")) or text or "file"
        size = info.get("size") if isinstance(info.get("size"), int) and 0 <= info["size"] < 2**53 else None
        giving = edit if edit and address != content_of(event).get("url") else event
        files = [Attachment(f"{giving['event_id']}:file", name, address, text_in(info.get("mimetype"))[:255], size)]
    sender = text_in(event.get("sender"))
    place = "/".join(quote(each, safe="!$:") for each in (room.id, event_id))
    return Message(
        id=event_id,
        channel_id=room.channel_at(sent_at),
        sent_at=sent_at,
        edited_at=max(time_of(edit), sent_at + 1) if edit else None,
        text=text,
        author_id=sender,
        author_name=author_name,
        thread_id=thread_id,
        reply_to=answered if answered and not (thread_id and relation.get("is_falling_back")) else thread_id,
        url=f"https://matrix.to/#/{place}?via={quote(sender.partition(':')[2], safe='')}",
        files=files,
    )
