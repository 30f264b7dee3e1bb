"""A Slack workspace, read through an app of its own. Its messages are read as an export's are."""

import json
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

from slack_sdk.web import SlackResponse

from rag_ingest_dagster.domain.clock import DAY, SECOND, now, to_micros
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.sources.connections.protocol import (
    Account,
    Channel,
    ChannelChanged,
    ChannelDeleted,
    FileDeleted,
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
from rag_ingest_dagster.sources.exports.slack_records import (
    Record,
    SlackReader,
    facts_of,
    is_notice,
    is_private,
    micros,
    ts_of,
)

SCOPES = ("channels:history", "channels:read", "files:read", "groups:history", "groups:read", "users:read")
PAGE = 500
THREADS_IN_A_PAGE = 20
"""Each thread takes a request, so a page ends after so many. That bounds its memory, and what a kill loses."""
LOOK_BACK = 30 * DAY
"""A reply shows only in its thread's first message, so a catch-up also looks at the messages of this long before."""

# Longer than a request may take, so that all which an answer lacks was sent after its mark.
_OVERLAP = 60 * SECOND
_PEOPLE = re.compile(r'(?:<@|"user(?:_id)?": ")([UW][A-Z0-9]+)')
_APP_OF_A_TOKEN = re.compile(r"xapp-\d+-(A[A-Z0-9]+)-")
_SHARED = ("is_shared", "is_ext_shared", "is_org_shared")
_OF_A_CHANNEL = ("channel_", "group_", "member_")


class SlackChat:
    def __init__(self, link: Link) -> None:
        self._api, self._reader, self._workspace = SlackApi(link), SlackReader(self._attachment), ""
        self._shared: list[str] = []
        """The channels that other workspaces are in too."""
        self.streams = bool(link.app_token)
        self._streaming_app = _APP_OF_A_TOKEN.match(link.app_token or "")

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
        if self._streaming_app and who.get("bot_id"):
            # Another app's stream would seem well, and bring none of this one's events.
            app = self._api.one("bots.info", "bot", bot=who["bot_id"]).get("app_id")
            if app not in (None, self._streaming_app[1]):
                raise SetupError("the bot token and the app token are of two apps; take both from one app's pages")
        self._workspace, self._reader.address = text_in(who.get("team_id")), text_in(who.get("url"))
        # `import slack` makes links of this name.
        return Account(self._workspace, urlsplit(self._reader.address).netloc)

    def users(self) -> Iterable[tuple[str, UserFacts]]:
        """Slack lists nobody of another workspace, so whoever else is in a shared channel is taken as a guest."""
        others = set[str]()
        for channel_id in self._shared:
            with suppress(UnreadableChannelError):
                others.update(self.members(channel_id))
        for user in map(object_in, self._api.listed("users.list", "members", limit=PAGE)):
            others.discard(user_id := text_in(user.get("id")))
            yield user_id, self._facts(user)
        yield from ((user_id, {"guest": True}) for user_id in sorted(others))

    def user(self, user_id: str) -> UserFacts:
        try:
            return self._facts(self._api.one("users.info", "user", user=user_id))
        except GoneError:
            self._reader.names.setdefault(user_id, "")
            return {}

    def _facts(self, user: Record) -> UserFacts:
        self._reader.note_user(user)
        teams = [user.get("team_id", self._workspace), *(object_in(user.get("enterprise_user")).get("teams") or ())]
        is_outsider = self._workspace not in teams or user.get("is_stranger")
        return facts_of(user) | ({"guest": True} if is_outsider else {})

    def channels(self) -> Iterable[Channel]:
        found, shared = [], []
        kinds = "public_channel,private_channel"
        for listed in map(object_in, self._api.listed("conversations.list", "channels", types=kinds, limit=PAGE)):
            found.append(channel := self._channel(listed))
            shared += [channel.id] if any(map(listed.get, _SHARED)) else []
        self._shared = shared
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
        after, mark = micros(since) or 0, _answered_at(answer) - _OVERLAP
        records = sorted(objects_in(found), key=lambda each: micros(each.get("ts")) or 0, reverse=True)
        oldest, by_ts, threads, is_cut = micros(page) or mark, dict[str, Record](), 0, False
        for record in records:
            sent_at = micros(record.get("ts"))
            if is_cut := bool(sent_at and (threads == THREADS_IN_A_PAGE or len(by_ts) > PAGE)):
                break
            by_ts[text_in(record.get("ts"))], oldest = record, sent_at or oldest
            if record.get("reply_count") and (micros(record.get("latest_reply")) or mark + _OVERLAP) > after:
                by_ts |= {text_in(each.get("ts")): each for each in self._thread(channel_id, text_in(record.get("ts")))}
                threads += 1
        has_more = is_cut or bool(answer.get("has_more"))
        if has_more and page and oldest >= (micros(page) or 0):
            raise TransientError("Slack's pages of history do not go back in time")
        return Page(
            entries=[self._entry(record, channel_id) for record in by_ts.values()],
            older=ts_of(oldest) if has_more and oldest > after - LOOK_BACK else None,
            mark=ts_of(mark),
            hidden_before=oldest if answer.get("is_limited") and not has_more else 0,
            has_all_new=oldest <= after and not is_cut,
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
            case "member_joined_channel" if event.get("team", self._workspace) != self._workspace:
                return [UserChanged(user_id), ChannelChanged(channel_id)]
            case "file_deleted":
                return [FileDeleted(text_in(event.get("file_id")))]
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
        # The delete of an unknown message has the whole channel compared, and no notice is known.
        if subtype == "message_deleted" and is_notice(object_in(event.get("previous_message"))):
            return news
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


open_chat = SlackChat
