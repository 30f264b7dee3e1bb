"""Slack's export: lists of users and conversations, and a folder for each conversation with a file for each day."""

import posixpath
import re
import unicodedata
from array import array
from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from rag_ingest_dagster.domain.clock import SECOND
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.exports.archive import Archive
from rag_ingest_dagster.sources.exports.json_stream import listed_in
from rag_ingest_dagster.sources.exports.records import (
    Attachment,
    Conversation,
    Deletion,
    Entry,
    FlawError,
    LeftOut,
    Message,
    Progress,
    Unreadable,
    User,
    edit_time,
    lines,
    newest,
    object_in,
    objects_in,
    text_in,
)
from rag_ingest_dagster.sources.exports.slack_text import SlackText

_OPEN_LIST = "channels.json"
_LISTS = (_OPEN_LIST, "groups.json", "dms.json", "mpims.json")
_USER_LISTS = ("org_users.json", "users.json")
_CHANGES = ("message_changed", "message_deleted")
_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json", re.IGNORECASE)
_TS = re.compile(r"([0-9]{1,11})(?:\.([0-9]{1,6}))?")
_NOTICE = re.compile(
    r"(channel|group|app_conversation|joiner_notification|sh_room|tabbed_canvas|reminder)(_.*)?"
    r"|bot_(add|remove|enable|disable)|(un)?pinned_item|huddle_thread|ekm_access_denied|message_replied"
)
# Slack's own export only links to files. Programs that fetch them add `__uploads/ID/NAME` or `attachments/ID-NAME`.
_FETCHED = re.compile(r"(?:^|/)(?:__uploads/(\w+)/|attachments/(\w+)-)[^/]+$")
_UPLOADED = re.compile(r"(?:^|/)__uploads/\w+$")
_COMMENTS_ON_A_FILE = re.compile(r"FC[:_]F")


@dataclass
class _Workspace:
    """A folder with lists. An organisation's export has several."""

    folders: dict[str, list[Conversation]] = field(default_factory=lambda: defaultdict(list))
    conversations: list[Conversation] = field(default_factory=list)
    users: dict[str, dict[str, str | bool]] = field(default_factory=dict)
    as_of: int = 0
    made_by: int = 0

    def made(self, given: int | None) -> tuple[int, int | None]:
        """The earliest and, if known, the latest that it can have been exported."""
        as_of = max(self.as_of, given or 0)
        latest = as_of if given else self.made_by
        return as_of, latest if latest >= as_of else None


@dataclass
class _Shown:
    """Which messages of one channel the export has, in 8 bytes each."""

    times: "array[int]" = field(default_factory=lambda: array("q"))
    span: tuple[int, int] | None = None
    is_readable: bool = True

    def add(self, record: dict[str, Any]) -> None:
        if (time := _micros(record.get("ts"))) is None:
            self.is_readable = False
            return
        insort(self.times, time)
        if record.get("subtype") in _CHANGES:
            with suppress(FlawError):
                insort(self.times, _changed_message(record)[0])
        if newest(time):
            first, last = self.span or (time, time)
            self.span = min(first, time), max(last, time)


def _micros(ts: object) -> int | None:
    found = _TS.fullmatch(str(ts))
    return found and int(found[1]) * SECOND + int((found[2] or "").ljust(6, "0"))


def message_id(channel_id: str, sent_at: int) -> str:
    return f"{channel_id}:{sent_at // SECOND}.{sent_at % SECOND:06d}"


def sent_time(channel_id: str, source_id: str) -> int | None:
    """None unless that is the id of one of the channel's messages."""
    time = _micros(source_id.removeprefix(f"{channel_id}:"))
    return time if time is not None and message_id(channel_id, time) == source_id else None


def _name_of(user: dict[str, Any]) -> str:
    profile = object_in(user.get("profile")) or user
    names = (profile.get("display_name"), profile.get("real_name"), user.get("real_name"), user.get("name"))
    return next((name for name in map(text_in, names) if name.strip()), "")


def _facts_of(user: dict[str, Any]) -> dict[str, str | bool]:
    """An export that is made without e-mail addresses, or without the flags, leaves those as they are."""
    profile = object_in(user.get("profile"))
    full_name = text_in(profile.get("real_name")) or text_in(user.get("real_name"))
    names = {"name": _name_of(user), "full_name": full_name, "email": text_in(profile.get("email"))}
    facts: dict[str, str | bool] = {fact: value for fact, value in names.items() if value.strip()}
    if flags := [user[flag] for flag in ("is_restricted", "is_ultra_restricted") if flag in user]:
        facts["guest"] = any(flags)
    return facts | ({"active": not user["deleted"]} if "deleted" in user else {})


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class SlackExport:
    def __init__(self, archive: Archive, progress: Progress, made_at: int | None = None) -> None:
        self.archive, self.size = archive, 0
        self.notes: list[str] = []
        self._users: dict[str, str] = {}
        self._bots: dict[str, bool] = {}
        self._workspaces: dict[str, _Workspace] = defaultdict(_Workspace)
        self._days: list[tuple[str, str, _Workspace]] = []
        self._shown: dict[str, _Shown] = defaultdict(_Shown)
        self._strays: list[Unreadable] = []
        self._fetched = {
            found[1] or found[2]: name for name in sorted(archive.sizes) if (found := _FETCHED.search(name))
        }
        self._read_lists()
        self._find_days()
        self._survey(progress)
        dated = [self._dated(each, w, made_at) for w in self._workspaces.values() for each in w.conversations]
        latest = {each.id: each for each in sorted(dated, key=lambda each: (each.private, each.as_of))}
        self.conversations = list(latest.values())
        self.users = [
            User(user_id, facts, *workspace.made(made_at))
            for workspace in self._workspaces.values()
            for user_id, facts in workspace.users.items()
            if user_id.strip()
        ]
        self._text = SlackText(self._users, {key: each.name or "" for key, each in latest.items() if not each.private})

    def _dated(self, conversation: Conversation, workspace: _Workspace, made_at: int | None) -> Conversation:
        (as_of, made_by), shown = workspace.made(made_at), self._shown[conversation.id]
        return replace(
            conversation,
            as_of=as_of,
            joined=dict.fromkeys(conversation.joined, as_of),
            made_by=made_by,
            shown=shown.times,
            # A message that cannot be read may be any of those that seem to be missing.
            span=shown.span if shown.is_readable else None,
        )

    def _named(self, *names: str) -> list[tuple[str, str, str]]:
        """The files of those names, each with its folder and its own name in lower case."""
        parts = ((path, *posixpath.split(path)) for path in sorted(self.archive.sizes))
        return [(path, folder, name.lower()) for path, folder, name in parts if name.lower() in names]

    def _read_lists(self) -> None:
        if not (lists := self._named(*_LISTS)):
            if self._named("result.json", "messages.html", "export_results.html"):
                raise SetupError(f"{self.archive.path} looks like a Telegram export; use `rag-ingest import telegram`")
            advice = "give the whole of Slack's export, made as JSON and not as TXT"
            raise self.archive.refusal(f"has no {_OPEN_LIST}", advice)
        roots = {folder for _, folder, _ in (*lists, *self._named(_USER_LISTS[0]))}
        for path, folder, name in sorted(lists, key=lambda each: each[0].count("/")):
            if not self._is_sent(folder, roots):
                self._read_conversations(path, self._workspaces[folder], private=name != _OPEN_LIST)
        for path, folder, _ in self._named(*_USER_LISTS):
            for user in () if self._is_sent(folder, roots) else map(object_in, listed_in(self.archive, path)):
                user_id, workspace = text_in(user.get("id")), self._workspaces[folder]
                self._users[user_id], self._bots[user_id] = _name_of(user), bool(user.get("is_bot"))
                workspace.users[user_id] = _facts_of(user)
                workspace.as_of = newest(workspace.as_of, _micros(user.get("updated")))
        if not self._users:
            self.notes.append("The export lists no users, so some authors and mentions have an id and no name.")

    def _is_sent(self, folder: str, roots: set[str]) -> bool:
        """Whether the folder's files may be anybody's. Within an export, only `teams/NAME` has lists of its own."""
        parts = folder.split("/") if folder else []
        for depth in range(len(parts)):
            if (above := "/".join(parts[:depth])) in roots:
                is_channel = _folded(parts[depth]) in self._workspaces.get(above, _Workspace()).folders
                if is_channel or [_folded(each) for each in parts[depth:-1]] != ["teams"]:
                    return True
        return False

    def _read_conversations(self, path: str, workspace: _Workspace, *, private: bool) -> None:
        workspace.made_by = max(workspace.made_by, self.archive.written_by[path])
        for number, listed in enumerate(map(object_in, listed_in(self.archive, path)), start=1):
            if not text_in(listed.get("id")).strip():
                raise SetupError(f"conversation {number} of {path} has no id; import the export unchanged")
            conversation = self._conversation(listed, private=private)
            workspace.conversations.append(conversation)
            workspace.as_of = newest(workspace.as_of, _micros(listed.get("created")))
            for called in {conversation.id, text_in(listed.get("name"))}:
                workspace.folders[_folded(called)].append(conversation)

    def _conversation(self, listed: dict[str, Any], *, private: bool) -> Conversation:
        private = private or any(listed.get(flag) for flag in ("is_private", "is_group", "is_im", "is_mpim"))
        complete = isinstance(listed.get("members"), list)
        members = dict.fromkeys(filter(None, map(text_in, listed["members"] if complete else ())), 0)
        name = text_in(listed.get("name")) or None
        return Conversation(text_in(listed["id"]), name, private, 0, members, lists_everyone=complete)

    def _find_days(self) -> None:
        days = defaultdict(list)
        for path in sorted(self.archive.sizes):
            if _DAY.fullmatch(posixpath.basename(path)):
                days[posixpath.dirname(path)].append(path)
        for folder, paths in days.items():
            above, name = posixpath.split(folder)
            workspace = self._workspaces.get(above, _Workspace())
            matches = {each.id for each in workspace.folders.get(_folded(name), ())}
            if len(matches) == 1:
                self._days += [(path, min(matches), workspace) for path in paths]
            elif _COMMENTS_ON_A_FILE.match(name):
                self.notes.append(f"{folder} holds comments on a canvas or file, which are left out.")
            elif not _UPLOADED.search(folder):
                count = "more than one" if matches else "no"
                reason = f"{count} conversation of the export's lists has this name, so its readers are not known"
                self._strays.append(Unreadable(folder or paths[0], reason))

    def _survey(self, progress: Progress) -> None:
        for done, (path, channel_id, workspace) in enumerate(self._days):
            progress(done, len(self._days))
            for record in map(object_in, listed_in(self.archive, path)):
                edited = object_in(record.get("edited")).get("ts")
                workspace.as_of = newest(workspace.as_of, _micros(record.get("ts")), _micros(edited))
                self._shown[channel_id].add(record)
                self.size += 1

    def entries(self) -> Iterator[Entry]:
        yield from self._strays
        for path, channel_id, workspace in self._days:
            for number, record in enumerate(listed_in(self.archive, path), start=1):
                try:
                    yield self._entry(object_in(record), channel_id, workspace.as_of)
                except FlawError as flaw:
                    yield Unreadable(f"{path}, message {number}", str(flaw))

    def _entry(self, record: dict[str, Any], channel_id: str, as_of: int) -> Entry:
        subtype, time = text_in(record.get("subtype")), _micros(record.get("ts"))
        if _NOTICE.fullmatch(subtype):
            return LeftOut("notices")
        if time is None:
            raise FlawError("its ts is missing, or is no time")
        if subtype == "tombstone":
            return Deletion(message_id(channel_id, time), channel_id, max(time, as_of), exact=False)
        if subtype not in _CHANGES:
            return self._message(record, channel_id, time, _micros(object_in(record.get("edited")).get("ts")))
        sent_at, said = _changed_message(record)
        if subtype == "message_deleted" or said.get("subtype") == "tombstone":
            return Deletion(message_id(channel_id, sent_at), channel_id, max(time, sent_at + 1))
        return self._message(said, channel_id, sent_at, time)

    def _message(self, record: dict[str, Any], channel_id: str, sent_at: int, edited_at: int | None) -> Entry:
        files = objects_in(record.get("files"))
        if record.get("subtype") == "file_comment" and (comment := object_in(record.get("comment"))):
            record = record | {"user": comment.get("user"), "text": comment.get("comment")}
        elif record.get("subtype") != "file_mention":
            files = files or objects_in([record.get("file")])
        kept = [each for each in files if each.get("mode") != "tombstone"]
        held = list(filter(None, map(self._attachment, kept)))
        names = (text_in(each.get("title")) or text_in(each.get("name")) for each in kept)
        text = self._text.of_message(record) or lines(*names)
        opener = _micros(record.get("thread_ts"))
        thread_id = None if opener is None else message_id(channel_id, opener)
        return Message(
            id=message_id(channel_id, sent_at),
            channel_id=channel_id,
            sent_at=sent_at,
            edited_at=edit_time(sent_at, edited_at),
            text=text,
            thread_id=thread_id,
            reply_to=None if opener == sent_at else thread_id,
            files=held,
            absent_files=len(kept) - len(held),
            lost_a_file=len(kept) < len(files),
            **self._author(record),
        )

    def _author(self, record: dict[str, Any]) -> dict[str, Any]:
        """An app that posts for a person leaves a `bot_id` too, and the person is still the author."""
        user_id, bot_id = text_in(record.get("user")), text_in(record.get("bot_id"))
        by_bot = self._bots.get(user_id, bool(bot_id)) if user_id else bool(bot_id)
        by_bot = by_bot or record.get("subtype") == "bot_message" or user_id == "USLACKBOT"
        names = (
            text_in(record.get("username")) if by_bot else "",
            self._users.get(user_id),
            _name_of(object_in(record.get("user_profile"))),
            text_in(object_in(record.get("bot_profile")).get("name")) if by_bot else "",
        )
        return {"author_id": user_id or bot_id, "author_name": next(filter(None, names), None), "by_bot": by_bot}

    def _attachment(self, file: dict[str, Any]) -> Attachment | None:
        file_id = text_in(file.get("id"))
        with suppress(KeyError):
            path = self._fetched[file_id]
            name = text_in(file.get("name")) or posixpath.basename(path)
            return Attachment(file_id, name, path, text_in(file.get("mimetype")) or None)
        return None


def _changed_message(record: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """When the message that a record of an edit or a delete is about was sent, and what it now says."""
    now = object_in(record.get("message"))
    before = object_in(record.get("original") or record.get("previous_message") or record.get("previous"))
    named = (record.get("original_ts"), now.get("ts"), before.get("ts"), record.get("deleted_ts"))
    if (sent_at := next((time for time in map(_micros, named) if time is not None), None)) is None:
        raise FlawError("it does not say which message was changed or deleted")
    # The record's own user may be whoever made the change.
    return sent_at, now or record | {name: before[name] for name in ("user", "bot_id", "thread_ts") if name in before}
