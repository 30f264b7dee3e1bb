"""A Slack workspace, read through an app of its own. Its messages are read as an export's are."""

import json
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

from slack_sdk.web import SlackResponse

from rag_ingest_dagster.domain.clock import DAY, SECOND, now, to_micros
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.connections.protocol import (
    Account,
    Channel,
    ChannelChanged,
    ChannelDeleted,
    Left,
    Link,
    Missed,
    News,
    Page,
    RevokedError,
    UnreadableChannelError,
    UserChanged,
    UserFacts,
)
from rag_ingest_dagster.sources.connections.slack_api import NOT_INVITED, GoneError, SlackApi, header
from rag_ingest_dagster.sources.connections.slack_stream import stream
from rag_ingest_dagster.sources.exports.records import (
    Attachment,
    Deletion,
    Entry,
    FlawError,
    Message,
    Unreadable,
    number_in,
    object_in,
    objects_in,
    text_in,
)
from rag_ingest_dagster.sources.exports.slack_records import Record, SlackReader, facts_of, is_private, micros, ts_of

SCOPES = ("channels:history", "channels:read", "files:read", "groups:history", "groups:read", "users:read")
PAGE = 500
LOOK_BACK = 30 * DAY
"""A reply shows only in its thread's first message, so a catch-up also looks at the messages of this long before."""

# Longer than a request may take, so that all which an answer lacks was sent after its mark.
_OVERLAP = 60 * SECOND
_PEOPLE = re.compile(r'(?:<@|"user(?:_id)?": ")([UW][A-Z0-9]+)')
_OF_A_CHANNEL = ("channel_", "group_", "member_")


class SlackChat:
    def __init__(self, link: Link) -> None:
        self._api, self._reader, self._workspace = SlackApi(link), SlackReader(self._attachment), ""
        self.streams = bool(link.app_token)

    def check(self) -> Account:
        faults, who = [], None
        try:
            who = self._api.call("auth.test")
            granted = header(who.headers, "x-oauth-scopes")
            if granted is not None and (lacking := [each for each in SCOPES if each not in re.split(", ?", granted)]):
                faults.append(f"the bot token lacks the scopes {', '.join(lacking)}; add them, and reinstall the app")
        except RevokedError as error:
            faults.append(f"{error}; give the app's Bot User OAuth Token, which starts with xoxb-")
        try:
            if self.streams:
                self._api.socket_address()
        except RevokedError as error:
            faults.append(f"{error}; give an app-level token with connections:write, which starts with xapp-")
        if faults or who is None:
            raise RevokedError(". Also, ".join(faults))
        if who.get("is_enterprise_install"):
            raise SetupError("the app is installed for a whole organisation; install it in one workspace")
        self._workspace, self._reader.address = text_in(who.get("team_id")), text_in(who.get("url"))
        return Account(self._workspace, text_in(who.get("team")))

    def users(self) -> Iterable[tuple[str, UserFacts]]:
        for user in map(object_in, self._api.listed("users.list", "members", limit=PAGE)):
            self._reader.note_user(user)
            yield text_in(user.get("id")), facts_of(user)

    def user(self, user_id: str) -> UserFacts:
        try:
            user = self._api.one("users.info", "user", user=user_id)
        except GoneError:
            self._reader.names.setdefault(user_id, "")
            return {}
        self._reader.note_user(user)
        teams = [user.get("team_id", self._workspace), *(object_in(user.get("enterprise_user")).get("teams") or ())]
        # Somebody of another organisation reads only the channels that are shared with them.
        return facts_of(user) | ({} if self._workspace in teams else {"guest": True})

    def channels(self) -> Iterable[Channel]:
        listed = self._api.listed("conversations.list", "channels", types="public_channel,private_channel", limit=PAGE)
        found = [self._channel(object_in(each)) for each in listed]
        self._reader.open_channels = {each.id: each.name or "" for each in found if not each.private}
        return found

    def channel(self, channel_id: str) -> Channel:
        try:
            found = self._channel(self._api.one("conversations.info", "channel", channel=channel_id))
        except UnreadableChannelError as error:
            found = Channel(id=channel_id, unreadable=str(error))
        if found.private:
            self._reader.open_channels.pop(channel_id, None)
        else:
            self._reader.open_channels[channel_id] = found.name or ""
        return found

    def _channel(self, listed: Record) -> Channel:
        reason = (
            f"it is archived, and {NOT_INVITED} once it is unarchived" if listed.get("is_archived") else NOT_INVITED
        )
        return Channel(
            id=text_in(listed.get("id")),
            name=text_in(listed.get("name")) or None,
            private=is_private(listed),
            unreadable=reason if listed.get("is_member") is False else None,
        )

    def members(self, channel_id: str) -> Collection[str]:
        return set(map(text_in, self._api.listed("conversations.members", "members", channel=channel_id, limit=PAGE)))

    def history(self, channel_id: str, since: str | None, page: str | None) -> Page:
        """Pages go by time, since Slack's own cursors expire."""
        pages = self._api.pages("conversations.history", "messages", channel=channel_id, latest=page, limit=PAGE)
        found, answer = next(each for each in pages if each[0] or not each[1].get("has_more"))
        records, after, mark = objects_in(found), micros(since) or 0, _answered_at(answer) - _OVERLAP
        oldest = min(filter(None, (micros(each.get("ts")) for each in records)), default=micros(page) or mark)
        by_ts = {}
        for record in records:
            by_ts[text_in(record.get("ts"))] = record
            if record.get("reply_count") and (micros(record.get("latest_reply")) or mark + _OVERLAP) > after:
                by_ts |= {text_in(each.get("ts")): each for each in self._thread(channel_id, text_in(record.get("ts")))}
        has_more = bool(answer.get("has_more"))
        return Page(
            entries=[self._entry(record, channel_id) for record in by_ts.values()],
            older=ts_of(oldest) if has_more and oldest > after - LOOK_BACK else None,
            mark=ts_of(mark),
            hidden_before=oldest if answer.get("is_limited") and not has_more else 0,
        )

    def _thread(self, channel_id: str, ts: str) -> list[Record]:
        """One that is deleted while it is read has no replies."""
        with suppress(GoneError):
            return objects_in(
                [*self._api.listed("conversations.replies", "messages", channel=channel_id, ts=ts, limit=PAGE)]
            )
        return []

    def _entry(self, record: Record, channel_id: str) -> Entry:
        # People of other organisations are in no list.
        for user_id in set(_PEOPLE.findall(json.dumps(record))):
            if user_id not in self._reader.names:
                self.user(user_id)
        try:
            return self._reader.entry(record, channel_id)
        except FlawError as flaw:
            return Unreadable(f"a message of {channel_id}", str(flaw))

    def _attachment(self, file: Record) -> Attachment | None:
        file_id = text_in(file.get("id"))
        # So Slack lists a file of a channel that is shared with another organisation.
        if file.get("file_access") == "check_file_info":
            with suppress(GoneError):
                file |= self._api.one("files.info", "file", file=file_id)
        address = text_in(file.get("url_private_download") or file.get("url_private"))
        if not (file_id and address) or file.get("is_external") or file.get("mode") == "external":
            return None
        name, mime = text_in(file.get("name")) or file_id, text_in(file.get("mimetype"))
        return Attachment(file_id, name, address, mime or None, number_in(file.get("size")))

    def download(self, file: Attachment) -> Iterator[bytes]:
        return self._api.download(file.path)

    def listen(self, deliver: Callable[[Sequence[News]], None], stop: threading.Event) -> None:
        stream(self._api, self._news, deliver, stop)

    def _news(self, payload: Record) -> list[News]:
        # An app that is installed in several workspaces has one stream for all.
        if self._workspace not in (
            each.get("team_id") for each in (payload, *objects_in(payload.get("authorizations")))
        ):
            return []
        event = object_in(payload.get("event")) or payload
        kind, channel_id, user_id = text_in(event.get("type")), _id(event.get("channel")), _id(event.get("user"))
        match kind:
            case "message" if event.get("channel_type") not in ("im", "mpim", "app_home"):
                return self._of_message(event, channel_id)
            case "member_left_channel":
                return [Left(channel_id, user_id)]
            case "channel_deleted" | "group_deleted":
                return [ChannelDeleted(channel_id)]
            case "channel_id_changed":
                return [ChannelChanged(_id(event.get(name))) for name in ("old_channel_id", "new_channel_id")]
            case "user_change" | "team_join":
                return [UserChanged(user_id)]
            case "channel_history_changed" | "group_history_changed" | "app_rate_limited":
                return [Missed(channel_id or None, whole=True)]
            case "tokens_revoked" | "app_uninstalled":
                # It raises if ours is among them.
                self._api.call("auth.test")
        return [ChannelChanged(channel_id)] if channel_id and kind.startswith(_OF_A_CHANNEL) else []

    def _of_message(self, event: Record, channel_id: str) -> list[News]:
        subtype, changed = text_in(event.get("subtype")), object_in(event.get("message"))
        # No event says that a channel has become private. Only its messages do.
        has_closed = event.get("channel_type") == "group" and channel_id in self._reader.open_channels
        news: list[News] = [ChannelChanged(channel_id)] if has_closed or subtype.startswith(_OF_A_CHANNEL) else []
        # The event's own time is that of any change, such as a link's preview, and history knows nothing of it.
        is_edit = subtype == "message_changed" and changed and changed.get("subtype") != "tombstone"
        entry = self._entry(changed if is_edit else event, channel_id)
        if isinstance(entry, Unreadable):
            return [*news, Missed(channel_id)]
        return [*news, entry] if isinstance(entry, Message | Deletion) else news

    def close(self) -> None:
        self._api.close()


def _id(named: object) -> str:
    """An event has either the id of a channel or user, or the whole record."""
    return text_in(named) or text_in(object_in(named).get("id"))


def _answered_at(answer: SlackResponse) -> int:
    """By Slack's clock, which dates the messages."""
    with suppress(ValueError):
        return to_micros(parsedate_to_datetime(header(answer.headers, "date") or ""))
    return now()


def open_chat(link: Link) -> SlackChat:
    return SlackChat(link)
