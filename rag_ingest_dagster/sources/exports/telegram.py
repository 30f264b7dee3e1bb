"""Telegram Desktop's JSON export, of one chat or of a whole account: `result.json`, with folders of files beside it."""

import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any

from rag_ingest_dagster.domain.clock import parse_time, to_micros
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.exports.archive import Archive, beside, is_zip, open_archive
from rag_ingest_dagster.sources.exports.json_stream import JsonStream, streamed
from rag_ingest_dagster.sources.exports.records import (
    NUMBER,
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
    number_in,
    object_in,
    text_in,
)
from rag_ingest_dagster.sources.exports.telegram_chats import Chat
from rag_ingest_dagster.sources.exports.telegram_notices import Placed, Threads
from rag_ingest_dagster.sources.exports.telegram_text import blocks_in, unread_in, words_of
from rag_ingest_dagster.sources.exports.wording import lines

_AS_JSON = 'in Telegram Desktop, export it again with the format "Machine-readable JSON"'
_RESULT = "result.json"
_USER = re.compile(r"(?:user)?[0-9]{1,18}")
_MEDIA = re.compile(
    r"(?:chats/[^/]+/(?:topic_[0-9]+/)?)?(?:files|photos|voice_messages|round_video_messages|video_files)/[^/]+"
)
_WORDLESS = ("sticker", "animation")
# Each export numbers these anew.
_NAMELESS = {"photo": "photo", "voice_message": "voice", "video_message": "video"}


@dataclass
class _Result:
    """One `result.json`."""

    name: str
    chats: dict[int, Chat] = field(default_factory=lambda: defaultdict(Chat))
    """By their places in the file, since a chat's id may stand after its messages."""
    owner: str | None = None
    owner_names: dict[str, str] = field(default_factory=dict)

    def records(self, stream: JsonStream) -> Iterator[tuple[Chat, Any]]:
        places = itertools.count(1)
        for key in stream.names():
            if key == "personal_information":
                said = {name: text_in(value) for name, value in object_in(stream.value()).items()}
                self.owner = f"user{said['user_id']}" if said.get("user_id") else None
                self.owner_names = {"name": said["username"].removeprefix("@")} if said.get("username") else {}
            elif key in ("chats", "left_chats"):
                for _ in (each for name in stream.names() if name == "list" for each in stream.items()):
                    chat = self.chats[next(places)]
                    chat.was_left = key == "left_chats"
                    for inner in stream.names():
                        yield from _part_of_chat(stream, inner, chat)
            else:
                yield from _part_of_chat(stream, key, self.chats[0])


def _part_of_chat(stream: JsonStream, key: str, chat: Chat) -> Iterator[tuple[Chat, Any]]:
    if key == "messages" and stream.is_at(list):
        chat.has_messages = True
        for _ in stream.items():
            yield chat, object_in(stream.value())
    elif key in ("id", "name", "type"):
        setattr(chat, key, text_in(stream.value()))


def _results_in(archive: Archive) -> list[str]:
    """A file that someone sent may have the same name."""
    own = {path: posixpath.basename(path).lower() for path in sorted(archive.sizes)}
    found = [path for path, name in own.items() if name == _RESULT]
    if results := [path for path in found if not any(_is_attached(path, other) for other in found)]:
        return results
    if "channels.json" in own.values():
        raise SetupError(f"{archive.path} looks like a Slack export; use `rag-ingest import slack`")
    is_html = any(name.endswith(".html") for name in own.values())
    raise archive.refusal("is an HTML export" if is_html else f"has no {_RESULT}", _AS_JSON)


def _is_attached(path: str, result: str) -> bool:
    folder = posixpath.join(posixpath.dirname(result), "")
    return path.startswith(folder) and bool(_MEDIA.fullmatch(path.removeprefix(folder)))


class TelegramExport:
    def __init__(
        self, archive: Archive, names: list[str], zone: tzinfo | None, progress: Progress, placed: Placed
    ) -> None:
        self.archive, self.size = archive, 0
        self.notes: list[str] = []
        self.unread = Counter[str]()
        self.conversations: list[Conversation] = []
        self._writers: dict[str, User] = {}
        self._zone, self._has_local_times = zone, False
        self._results = [_Result(name) for name in names]
        for result in self._results:
            self._survey(result, progress, placed)
        for result in (each for each in self._results if each.owner in self._writers):
            owner = self._writers[str(result.owner)]
            self._writers[owner.id] = replace(owner, facts={**owner.facts, **result.owner_names})
        self.users = list(self._writers.values())
        if self._has_local_times and not zone:
            self.notes.append(
                "This older export has only local times, which were taken as UTC. To say otherwise, give --timezone."
            )

    def _survey(self, result: _Result, progress: Progress, placed: Placed) -> None:
        with streamed(self.archive, result.name) as stream:
            if not stream.is_at(dict):
                raise SetupError(f"{self.archive.place_of(result.name)} is no Telegram export; {_AS_JSON}")
            for chat, record in result.records(stream):
                if self.size % 1000 == 0:
                    progress(stream.file.tell(), self.archive.sizes[result.name])
                self.size += 1
                with suppress(FlawError):
                    if time := newest(self._time(record, "date")):
                        chat.note(record, time)
                        self._note_writer(record, time)
                        chat.as_of = newest(chat.as_of, time, self._time(record, "edited"))
        chats = [chat for chat in result.chats.values() if chat.has_messages]
        if not chats:
            raise SetupError(f"{self.archive.place_of(result.name)} has no chats; {_AS_JSON}, and with chats ticked")
        if not all(NUMBER.fullmatch(chat.id) for chat in chats):
            raise SetupError(f"a chat of {self.archive.place_of(result.name)} has no id; {_AS_JSON}")
        for chat in (each for each in chats if not each.sends_codes):
            chat.notices.conclude(chat.id, placed, may_be_forum=chat.type.endswith("supergroup"))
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
            current, threads, number = None, Threads({}), 0
            with streamed(self.archive, result.name) as stream:
                for chat, record in result.records(stream):
                    if chat is not current:
                        current, threads, number = chat, Threads(chat.notices.roots), 0
                    number += 1
                    try:
                        yield self._entry(record, chat, threads, posixpath.dirname(result.name))
                    except FlawError as flaw:
                        yield Unreadable(f"{result.name}, chat {chat.id}, message {number}", str(flaw))

    def _entry(self, record: dict[str, Any], chat: Chat, threads: Threads, folder: str) -> Entry:
        if chat.sends_codes:
            return LeftOut("login_codes")
        if (number := number_in(record.get("id"))) is None:
            raise FlawError("its id is missing, or is no number")
        if record.get("type") == "service":
            return LeftOut("notices", [f"notice {record['action']}"] if number in chat.notices.unplaced else [])
        if record.get("type") == "unsupported":
            return LeftOut("empty", ["message unsupported"])
        if (sent_at := self._time(record, "date")) is None:
            raise FlawError("its date is missing")
        answered = number_in(record.get("reply_to_message_id"))
        elsewhere = NUMBER.search(text_in(record.get("reply_to_peer_id")))
        where = elsewhere[0] if elsewhere else chat.id
        thread = threads.of(answered) if answered is not None and where == chat.id else None
        if thread is not None:
            threads.add(number, thread)
        answers_topic = thread is not None and answered in chat.notices.titles
        message_id, edited_at = f"{chat.id}:{number}", edit_time(sent_at, self._time(record, "edited"))
        # A first reaction sets that time too.
        shown_at = sent_at if record.get("reactions") else None
        checklist = chat.notices.checklists.get(number)
        done = checklist.done if checklist and checklist.ticked_at else None
        if checklist and checklist.ticked_at and checklist.ticked_at > (edited_at or 0):
            shown_at, edited_at = shown_at or edited_at or sent_at, edit_time(sent_at, checklist.ticked_at)
        holders = [each for each in (record, *blocks_in(record.get("rich_message"))) if _has_file(each)]
        ids = (f"{message_id}:file{place if place > 1 else ''}" for place in range(1, len(holders) + 1))
        files = [file for each, name in zip(holders, ids, strict=True) if (file := self._file(each, name, folder))]
        names = [each.name for each in files] or [text_in(each.get("file_name")) for each in holders]
        said = {
            "topic": "" if thread is None else chat.notices.titles.get(thread),
            "forwarded_from": text_in(record.get("forwarded_from")),
        }
        author_id = text_in(record.get("from_id"))
        return Message(
            id=message_id,
            channel_id=chat.channel_of(number),
            sent_at=sent_at,
            edited_at=edited_at,
            shown_at=shown_at,
            text=words_of(record, done) or ("" if _kind_of(record) in _NAMELESS else lines(*names)),
            author_id=author_id,
            author_name=text_in(record.get("author")) or text_in(record.get("from")),
            by_bot=chat.type == "bot_chat" and author_id in (f"user{chat.id}", chat.id),
            thread_id=None if thread is None else f"{chat.id}:{thread}",
            reply_to=None if answered is None or answers_topic else f"{where}:{answered}",
            metadata={key: value for key, value in said.items() if value},
            files=files,
            absent_files=len(holders) - len(files),
            unread=unread_in(record),
        )

    def _file(self, holder: dict[str, Any], file_id: str, folder: str) -> Attachment | None:
        written = text_in(holder.get("file") or holder.get("photo"))
        if not _MEDIA.fullmatch(written) or not (path := self.archive.find(folder, written)):
            return None
        name = text_in(holder.get("file_name")) or posixpath.basename(path)
        if stem := _NAMELESS.get(_kind_of(holder)):
            name = stem + posixpath.splitext(path)[1]
        return Attachment(file_id, name, path, text_in(holder.get("mime_type")))


def _kind_of(holder: dict[str, Any]) -> str:
    return "photo" if "photo" in holder else text_in(holder.get("media_type"))


def _has_file(holder: dict[str, Any]) -> bool:
    return any(map(holder.get, ("file", "photo", "file_skip_reason"))) and _kind_of(holder) not in _WORDLESS


@contextmanager
def open_telegram(
    path: Path, max_unpacked_bytes: int, progress: Progress, zone: tzinfo | None = None, placed: Placed = lambda _: None
) -> Iterator[TelegramExport]:
    if path.is_dir() or is_zip(path):
        with open_archive(path, max_unpacked_bytes) as archive:
            yield TelegramExport(archive, _results_in(archive), zone, progress, placed)
        return
    archive = beside(path)
    with suppress(OSError), path.open("rb") as file:
        if file.read(64).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
            raise SetupError(f"{path} is an HTML export; {_AS_JSON}")
    yield TelegramExport(archive, [path.name], zone, progress, placed)
