"""Telegram Desktop's JSON export, of one chat or of a whole account: `result.json`, with folders of files beside it."""

import posixpath
import re
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from typing import Any

from rag_ingest_dagster.domain.clock import parse_time, to_micros
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.exports.archive import Archive
from rag_ingest_dagster.sources.exports.json_stream import JsonStream, streamed
from rag_ingest_dagster.sources.exports.records import (
    Attachment,
    Conversation,
    Entry,
    FlawError,
    LeftOut,
    Message,
    Progress,
    Unreadable,
    User,
    edit_time,
    newest,
    object_in,
    text_in,
)
from rag_ingest_dagster.sources.exports.telegram_chats import Chat
from rag_ingest_dagster.sources.exports.telegram_text import words_of

AS_JSON = 'in Telegram Desktop, export it again with the format "Machine-readable JSON"'

_RESULT = "result.json"
_NUMBER = re.compile(r"-?[0-9]{1,18}")
_USER = re.compile(r"(?:user)?[0-9]{1,18}")
_MEDIA = re.compile(r"(?:chats/[^/]+/(?:topic_[0-9]+/)?)?(?:files|photos)/[^/]+")


class _Topics:
    """The forum topic of each message, in 16 bytes. An export only says which message each one answers."""

    def __init__(self) -> None:
        self.titles: dict[int, str] = {}
        self._messages, self._topics = array("q"), array("q")

    def add(self, message: int, topic: int) -> None:
        place = bisect_left(self._messages, message)
        self._messages.insert(place, message)
        self._topics.insert(place, topic)

    def of(self, message: int) -> int | None:
        if message in self.titles:
            return message
        place = bisect_left(self._messages, message)
        return self._topics[place] if place < len(self._messages) and self._messages[place] == message else None


@dataclass
class _Result:
    """One `result.json`."""

    name: str
    chats: dict[int, Chat] = field(default_factory=lambda: defaultdict(Chat))
    """By their places in the file, since a chat's id may stand after its messages."""
    owner: str | None = None
    owner_names: dict[str, str] = field(default_factory=dict)
    count: int = 0

    def records(self, stream: JsonStream) -> Iterator[tuple[Chat, Any]]:
        self.count = 0
        for key in stream.keys() if stream.is_at(dict) else ():
            if key == "personal_information":
                said = {name: text_in(value) for name, value in object_in(stream.value()).items()}
                self.owner = f"user{said['user_id']}" if said.get("user_id") else None
                self.owner_names = {"name": said["username"].removeprefix("@")} if said.get("username") else {}
            elif key in ("chats", "left_chats") and stream.is_at(dict):
                for inner in stream.keys():  # noqa: SIM118
                    yield from self._list(stream, was_left=key == "left_chats") if inner == "list" else _skipped(stream)
            else:
                yield from _part_of_chat(stream, key, self.chats[0])

    def _list(self, stream: JsonStream, *, was_left: bool) -> Iterator[tuple[Chat, Any]]:
        for _ in stream.items() if stream.is_at(list) else _skipped(stream):
            self.count += 1
            chat = self.chats[self.count]
            chat.was_left = was_left
            for key in stream.keys() if stream.is_at(dict) else _skipped(stream):
                yield from _part_of_chat(stream, key, chat)


def _skipped(stream: JsonStream) -> tuple[()]:
    stream.skip()
    return ()


def _part_of_chat(stream: JsonStream, key: str, chat: Chat) -> Iterator[tuple[Chat, Any]]:
    if key == "messages" and stream.is_at(list):
        chat.has_messages = True
        for _ in stream.items():
            yield chat, object_in(stream.value())
    elif key in ("id", "name", "type"):
        chat.header[key] = stream.value()
    else:
        stream.skip()


def _number(value: object) -> int | None:
    return int(text) if _NUMBER.fullmatch(text := text_in(value)) else None


def results_in(archive: Archive) -> list[str]:
    """A file that someone sent may have the same name."""
    own = {path: posixpath.basename(path).lower() for path in sorted(archive.sizes)}
    found = [path for path, name in own.items() if name == _RESULT]
    if results := [path for path in found if not any(_is_attached(path, other) for other in found)]:
        return results
    if "channels.json" in own.values():
        raise SetupError(f"{archive.path} looks like a Slack export; use `rag-ingest import slack`")
    is_html = any(name.endswith(".html") for name in own.values())
    raise archive.refusal("is an HTML export" if is_html else f"has no {_RESULT}", AS_JSON)


def _is_attached(path: str, result: str) -> bool:
    folder = posixpath.join(posixpath.dirname(result), "")
    return path.startswith(folder) and bool(_MEDIA.fullmatch(path.removeprefix(folder)))


class TelegramExport:
    def __init__(self, archive: Archive, names: list[str], zone: tzinfo | None, progress: Progress) -> None:
        self.archive, self.size = archive, 0
        self.notes: list[str] = []
        self.conversations: list[Conversation] = []
        self._writers: dict[str, User] = {}
        self._zone, self._has_local_times = zone, False
        self._results = [_Result(name) for name in names]
        for result in self._results:
            self._survey(result, progress)
        for result in (each for each in self._results if each.owner in self._writers):
            owner = self._writers[str(result.owner)]
            self._writers[owner.id] = replace(owner, facts={**owner.facts, **result.owner_names})
        self.users = list(self._writers.values())
        if self._has_local_times and not zone:
            self.notes.append(
                "This older export has only local times, which were taken as UTC. To say otherwise, give --timezone."
            )

    def _survey(self, result: _Result, progress: Progress) -> None:
        with streamed(self.archive, result.name) as stream:
            if not stream.is_at(dict):
                raise SetupError(f"{self.archive.place_of(result.name)} is no Telegram export; {AS_JSON}")
            for chat, record in result.records(stream):
                if self.size % 1000 == 0:
                    progress(stream.position, self.archive.sizes[result.name])
                self.size += 1
                with suppress(FlawError):
                    if time := newest(self._time(record, "date")):
                        chat.note(record, time)
                        self._note_writer(record, time)
                        chat.as_of = newest(chat.as_of, time, self._time(record, "edited"))
        chats = [chat for chat in result.chats.values() if chat.has_messages]
        if not chats:
            raise SetupError(f"{self.archive.place_of(result.name)} has no chats; {AS_JSON}, and with chats ticked")
        if not all(_NUMBER.fullmatch(chat.id) for chat in chats):
            raise SetupError(f"a chat of {self.archive.place_of(result.name)} has no id; {AS_JSON}")
        for chat in (each for each in chats if not each.sends_codes):
            self.conversations += chat.conversations(result.owner, in_account=chat is not result.chats.get(0))
        if result.owner and (count := sum(chat.has_only_messages_of(result.owner) for chat in chats)):
            self.notes.append(
                f"In {count:,} of its groups the export holds only its owner's messages. For everybody's, untick "
                "\"Only my messages\" in the export's settings, or export each group's own history."
            )

    def _note_writer(self, record: dict[str, Any], time: int) -> None:
        """An export has only each writer's full name, and the owner's user name."""
        user_id, name = text_in(record.get("from_id")), text_in(record.get("from"))
        if name.strip() and _USER.fullmatch(user_id):
            known = self._writers.get(user_id)
            if not known or known.as_of < time:
                self._writers[user_id] = User(user_id, {"full_name": name}, time)

    def _time(self, record: dict[str, Any], name: str) -> int | None:
        exact, local = record.get(f"{name}_unixtime"), record.get(name)
        try:
            if exact not in (None, ""):
                return parse_time(float(exact))
            if local in (None, ""):
                return None
            moment = datetime.fromisoformat(local)
            self._has_local_times |= moment.tzinfo is None
            return to_micros(moment.replace(tzinfo=moment.tzinfo or self._zone or UTC))
        except (ValueError, TypeError, OverflowError):
            raise FlawError(f"its {name} is no time") from None

    def entries(self) -> Iterator[Entry]:
        for result in self._results:
            current, topics, number = None, _Topics(), 0
            with streamed(self.archive, result.name) as stream:
                for chat, record in result.records(stream):
                    if chat is not current:
                        current, topics, number = chat, _Topics(), 0
                    number += 1
                    try:
                        yield self._entry(record, chat, topics, posixpath.dirname(result.name))
                    except FlawError as flaw:
                        yield Unreadable(f"{result.name}, chat {chat.id}, message {number}", str(flaw))

    def _entry(self, record: dict[str, Any], chat: Chat, topics: _Topics, folder: str) -> Entry:
        if chat.sends_codes:
            return LeftOut("login_codes")
        if (number := _number(record.get("id"))) is None:
            raise FlawError("its id is missing, or is no number")
        if record.get("action") == "topic_created":
            topics.titles[number] = text_in(record.get("title"))
        if record.get("type") in ("service", "unsupported"):
            return LeftOut("notices" if record["type"] == "service" else "empty")
        if (sent_at := self._time(record, "date")) is None:
            raise FlawError("its date is missing")
        answered = _number(record.get("reply_to_message_id"))
        elsewhere = _NUMBER.search(text_in(record.get("reply_to_peer_id")))
        where = elsewhere[0] if elsewhere else chat.id
        topic = topics.of(answered) if answered is not None and where == chat.id else None
        if topic is not None:
            topics.add(number, topic)
        message_id, edited_at = f"{chat.id}:{number}", edit_time(sent_at, self._time(record, "edited"))
        # Stickers, voice and video hold no text that could be read.
        written = "" if record.get("media_type") else text_in(record.get("file") or record.get("photo"))
        path = self.archive.find(folder, written) if _MEDIA.fullmatch(written) else None
        name = text_in(record.get("file_name")) or (posixpath.basename(path) if path else "")
        text = words_of(record) or (name if written and "file" in record else "")
        # Each export numbers its photos anew.
        name = name if "file" in record else f"photo{posixpath.splitext(name)[1]}"
        said = {
            "topic": topics.titles[topic] if topic is not None else "",
            "forwarded_from": text_in(record.get("forwarded_from")),
        }
        author_id = text_in(record.get("from_id"))
        return Message(
            id=message_id,
            channel_id=chat.channel_of(number),
            sent_at=sent_at,
            edited_at=edited_at,
            # A first reaction sets that time too.
            shown_at=sent_at if record.get("reactions") else None,
            text=text,
            author_id=author_id,
            author_name=text_in(record.get("author")) or text_in(record.get("from")),
            by_bot=chat.type == "bot_chat" and author_id in (f"user{chat.id}", chat.id),
            thread_id=None if topic is None else f"{chat.id}:{topic}",
            reply_to=None if answered in (None, topic) else f"{where}:{answered}",
            metadata={key: value for key, value in said.items() if value},
            files=[Attachment(f"{message_id}:file", name, path, text_in(record.get("mime_type")))] if path else [],
            absent_files=int(bool(written) and not path),
        )
