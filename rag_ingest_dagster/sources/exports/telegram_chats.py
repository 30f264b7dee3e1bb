"""Who may read a Telegram chat. An export lists no members, and its word for a public group is not to be trusted."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from rag_ingest_dagster.sources.exports.records import Conversation, text_in
from rag_ingest_dagster.sources.exports.telegram_notices import Notices

# Also given to one topic of any forum, and to a channel's direct messages.
_CALLED_OPEN = "public_supergroup"
_OPEN_TYPES = (_CALLED_OPEN, "public_channel")
_GROUPS = (_CALLED_OPEN, "private_supergroup", "private_group")
_WITH_ONE_PERSON = ("personal_chat", "bot_chat")
# Telegram's own account, which sends login codes.
_SERVICE_CHAT = "777000"
# A channel's direct messages have none of these.
_OF_GROUPS = {"topic_created", "invite_members", "join_group_by_link", "join_group_by_request", "migrate_from_group"}


@dataclass
class _People:
    """Members, as worked out from who wrote, joined and left."""

    seen: dict[str, int] = field(default_factory=dict)
    ids_by_name: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    left: dict[str, int] = field(default_factory=dict)

    def note(self, record: dict[str, Any], time: int) -> None:
        role = "actor" if record.get("type") == "service" else "from"
        person, name = text_in(record.get(f"{role}_id")), text_in(record.get(role))
        if person and not person.startswith(("channel", "chat")):
            self.seen[person] = max(time, self.seen.get(person, time))
            self.ids_by_name[name].add(person)
        if record.get("action") == "remove_members" and isinstance(record.get("members"), list):
            # Only a name is given. Of two who share it, both are out until they write again.
            for removed in map(text_in, record["members"]):
                self.left |= dict.fromkeys(self.ids_by_name[removed], time)

    @property
    def joined(self) -> dict[str, int]:
        return {person: time for person, time in self.seen.items() if time > self.left.get(person, -1)}


@dataclass
class Chat:
    id: str = ""
    name: str = ""
    type: str = ""
    has_messages: bool = False
    was_left: bool = False
    as_of: int = 0
    notices: Notices = field(default_factory=Notices)
    _people: _People = field(default_factory=_People)
    _earlier: _People | None = None
    """Of the private group that a supergroup grew from, whose messages have negative ids."""
    _writers: set[str] = field(default_factory=set)
    _records: int = 0
    _opens_with_topic: bool = False
    _has_later_topic: bool = False
    _is_group: bool = False

    @property
    def sends_codes(self) -> bool:
        return self.type == "verification_codes" or (self.id == _SERVICE_CHAT and self.type in _WITH_ONE_PERSON)

    def channel_of(self, message: int) -> str:
        return f"{self.id}:earlier" if message < 0 and self.type in _OPEN_TYPES else self.id

    def has_only_messages_of(self, person: str) -> bool:
        return self.type in _GROUPS and self._writers == {person}

    def note(self, record: dict[str, Any], time: int) -> None:
        self._people.note(record, time)
        self.notices.note(record, time)
        if text_in(record.get("id")).startswith("-"):
            self._earlier = self._earlier or _People()
            self._earlier.note(record, time)
        if record.get("type") == "message":
            self._writers.add(text_in(record.get("from_id")))
        action = text_in(record.get("action"))
        if action == "topic_created":
            self._opens_with_topic |= not self._records
            self._has_later_topic |= bool(self._records)
        self._is_group |= action in _OF_GROUPS
        self._records += 1

    def conversations(self, owner: str | None, *, in_account: bool) -> list[Conversation]:
        # A topic's export holds no other topic's opening, and an account's export holds whole chats.
        doubtful = self.type == _CALLED_OPEN and not (self._has_later_topic or (in_account and self._is_group))
        joined = self._people.joined
        if self.type in ("saved_messages", "replies") or (doubtful and not self._is_group):
            # These gather what others wrote elsewhere, or what each wrote to a channel alone.
            joined = {person: time for person, time in joined.items() if person == self.id}
        if self.type in (*_WITH_ONE_PERSON, "saved_messages"):
            joined[f"user{self.id}"] = self.as_of
        name = None if doubtful and self._opens_with_topic else self.name or None
        other = (f"user{self.id}", self.id) if self.type in (*_WITH_ONE_PERSON, "replies") else ()
        whole = Conversation(self.id, name, self.type not in _OPEN_TYPES, self.as_of, other_person=other)
        found = [self._with_members(replace(whole, doubtful=doubtful), joined, owner)]
        if self._earlier and self.type in _OPEN_TYPES:
            earlier = replace(whole, id=self.channel_of(-1), private=True)
            present = self._people.joined
            stayed = {person: time for person, time in self._earlier.joined.items() if person in present}
            found.append(self._with_members(earlier, stayed, owner))
        return found

    def _with_members(self, conversation: Conversation, joined: dict[str, int], owner: str | None) -> Conversation:
        if owner and not self.was_left and (owner in joined or owner not in self._people.left):
            joined[owner] = self.as_of
        left = {person: time for person, time in self._people.left.items() if person not in joined}
        if owner and self.was_left:
            left[owner] = self.as_of
            joined.pop(owner, None)
        return replace(conversation, joined=joined, left=left)
