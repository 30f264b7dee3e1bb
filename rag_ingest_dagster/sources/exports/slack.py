"""Slack's export: lists of users and conversations, and a folder for each conversation with a file for each day."""

import posixpath
import re
import unicodedata
from array import array
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.exports.archive import Archive, open_archive
from rag_ingest_dagster.sources.exports.json_stream import listed_in
from rag_ingest_dagster.sources.exports.records import (
    Attachment,
    Conversation,
    Entry,
    FlawError,
    Progress,
    Unreadable,
    User,
    newest,
    object_in,
    text_in,
)
from rag_ingest_dagster.sources.exports.slack_records import (
    CHANGES,
    SlackReader,
    changed_message,
    facts_of,
    is_private,
    micros,
    name_of,
)

_OPEN_LIST = "channels.json"
_LISTS = (_OPEN_LIST, "groups.json", "dms.json", "mpims.json")
_USER_LISTS = ("org_users.json", "users.json")
_UNREAD_LISTS = ("canvases.json", "lists.json", "huddle_transcripts.json")
_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json", re.IGNORECASE)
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
        if (time := micros(record.get("ts"))) is None:
            self.is_readable = False
            return
        insort(self.times, time)
        if record.get("subtype") in CHANGES:
            with suppress(FlawError):
                insort(self.times, changed_message(record)[0])
        if newest(time):
            first, last = self.span or (time, time)
            self.span = min(first, time), max(last, time)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class SlackExport:
    def __init__(
        self,
        archive: Archive,
        progress: Progress,
        made_at: int | None,
        address: str | None,
        connected: Mapping[str, str],
    ) -> None:
        self.archive, self.size = archive, 0
        self.notes: list[str] = []
        self.unread = Counter[str]()
        self._reader = SlackReader(self._attachment)
        self._teams: set[str] = set()
        self._workspaces: dict[str, _Workspace] = defaultdict(_Workspace)
        self._days: list[tuple[str, str, _Workspace]] = []
        self._shown: dict[str, _Shown] = defaultdict(_Shown)
        self._strays: list[Unreadable] = []
        self._fetched = {
            found[1] or found[2]: name for name in sorted(archive.sizes) if (found := _FETCHED.search(name))
        }
        self._read_lists()
        self._reader.address = address or next((connected[each] for each in sorted(self._teams & {*connected})), None)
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
        self._reader.open_channels = {key: each.name or "" for key, each in latest.items() if not each.private}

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
                self._reader.note_user(user)
                self._teams.add(text_in(user.get("team_id")))
                workspace.users[user_id] = facts_of(user)
                workspace.as_of = newest(workspace.as_of, micros(user.get("updated")))
        for path, folder, name in self._named(*_UNREAD_LISTS):
            # Nothing depends on them, so a flaw in one refuses no export.
            with suppress(SetupError):
                self.unread.update(f"record {name}" for _ in (listed_in(self.archive, path) if folder in roots else ()))
        if not self._reader.names:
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
            workspace.as_of = newest(workspace.as_of, micros(listed.get("created")))
            for called in {conversation.id, text_in(listed.get("name"))}:
                workspace.folders[_folded(called)].append(conversation)

    def _conversation(self, listed: dict[str, Any], *, private: bool) -> Conversation:
        private = private or is_private(listed)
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
                workspace.as_of = newest(workspace.as_of, micros(record.get("ts")), micros(edited))
                self._shown[channel_id].add(record)
                self._note_outsider(record, workspace)
                self.size += 1

    def _note_outsider(self, record: dict[str, Any], workspace: _Workspace) -> None:
        """Somebody of another workspace is in no list, and only their own messages give their name."""
        user_id, profile = text_in(record.get("user")), object_in(record.get("user_profile"))
        if user_id and user_id not in self._reader.names and (name := name_of(profile)):
            self._reader.names[user_id], team = name, text_in(record.get("user_team"))
            is_foreign = team and any(self._teams) and team not in self._teams
            workspace.users[user_id] = facts_of(profile | ({"is_restricted": True} if is_foreign else {}))

    def entries(self) -> Iterator[Entry]:
        yield from self._strays
        for path, channel_id, workspace in self._days:
            for number, record in enumerate(listed_in(self.archive, path), start=1):
                try:
                    yield self._reader.entry(object_in(record), channel_id, workspace.as_of)
                except FlawError as flaw:
                    yield Unreadable(f"{path}, message {number}", str(flaw))

    def _attachment(self, file: dict[str, Any]) -> Attachment | None:
        file_id = text_in(file.get("id"))
        if not (path := self._fetched.get(file_id)):
            return None
        name = text_in(file.get("name")) or posixpath.basename(path)
        return Attachment(file_id, name, path, text_in(file.get("mimetype")) or None)


@contextmanager
def open_slack(
    path: Path,
    max_unpacked_bytes: int,
    progress: Progress,
    made_at: int | None = None,
    address: str | None = None,
    connected: Mapping[str, str] | None = None,
) -> Iterator[SlackExport]:
    """`connected` has the addresses of workspaces by their ids, for an export that is given none."""
    with open_archive(path, max_unpacked_bytes) as archive:
        yield SlackExport(archive, progress, made_at, address, connected or {})
