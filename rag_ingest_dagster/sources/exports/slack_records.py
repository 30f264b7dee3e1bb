"""Slack's records of messages and users, which are the same in an export, in its Web API and in its events."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rag_ingest_dagster.domain.clock import SECOND
from rag_ingest_dagster.sources.exports.records import (
    Attachment,
    Deletion,
    FlawError,
    LeftOut,
    Message,
    edit_time,
    object_in,
    objects_in,
    text_in,
)
from rag_ingest_dagster.sources.exports.slack_text import SlackText, of_mail, preview_of
from rag_ingest_dagster.sources.exports.wording import lines

Record = dict[str, Any]

CHANGES = ("message_changed", "message_deleted")
_TS = re.compile(r"([0-9]{1,11})(?:\.([0-9]{1,6}))?")
_NOTICE = re.compile(
    r"(channel|group|app_conversation|joiner_notification|sh_room|tabbed_canvas|reminder)(_.*)?"
    r"|bot_(add|remove|enable|disable)|(un)?pinned_item|huddle_thread|ekm_access_denied|message_replied"
)
_SPEECH = {"", "bot_message", "me_message", "thread_broadcast", "file_share", "file_comment", "file_mention"}
_CLIPS = ("slack_audio", "slack_video")


def micros(ts: object) -> int | None:
    found = _TS.fullmatch(str(ts))
    return found and int(found[1]) * SECOND + int((found[2] or "").ljust(6, "0"))


def ts_of(time: int) -> str:
    return f"{time // SECOND}.{time % SECOND:06d}"


def message_id(channel_id: str, sent_at: int) -> str:
    return f"{channel_id}:{ts_of(sent_at)}"


def sent_time(channel_id: str, source_id: str) -> int | None:
    """None unless that is the id of one of the channel's messages."""
    time = micros(source_id.removeprefix(f"{channel_id}:"))
    return time if time is not None and message_id(channel_id, time) == source_id else None


def is_private(conversation: Record) -> bool:
    return any(conversation.get(flag) for flag in ("is_private", "is_group", "is_im", "is_mpim"))


def is_notice(record: Record) -> bool:
    return bool(_NOTICE.fullmatch(text_in(record.get("subtype"))))


def name_of(user: Record) -> str:
    profile = object_in(user.get("profile")) or user
    names = (profile.get("display_name"), profile.get("real_name"), user.get("real_name"), user.get("name"))
    return next((name for name in map(text_in, names) if name.strip()), "")


def facts_of(user: Record) -> dict[str, str | bool]:
    """A record without an e-mail address, or without the flags, leaves those as they are."""
    profile = object_in(user.get("profile"))
    full_name = text_in(profile.get("real_name")) or text_in(user.get("real_name"))
    names = {"name": name_of(user), "full_name": full_name, "email": text_in(profile.get("email"))}
    facts: dict[str, str | bool] = {fact: value for fact, value in names.items() if value.strip()}
    if flags := [user[flag] for flag in ("is_restricted", "is_ultra_restricted") if flag in user]:
        facts["guest"] = any(flags)
    return facts | ({"active": not user["deleted"]} if "deleted" in user else {})


def changed_message(record: Record) -> tuple[int, Record]:
    """When the message that a record of an edit or a delete is about was sent, and what it now says."""
    now = object_in(record.get("message"))
    before = object_in(record.get("original") or record.get("previous_message") or record.get("previous"))
    named = (record.get("original_ts"), now.get("ts"), before.get("ts"), record.get("deleted_ts"))
    if (sent_at := next((time for time in map(micros, named) if time is not None), None)) is None:
        raise FlawError("it does not say which message was changed or deleted")
    # The record's own user may be whoever made the change.
    return sent_at, now or record | {name: before[name] for name in ("user", "bot_id", "thread_ts") if name in before}


@dataclass
class SlackReader:
    locate: Callable[[Record], Attachment | None]
    """Where a file's bytes are to be had, if anywhere."""
    address: str | None = None
    """Of the workspace."""
    names: dict[str, str] = field(default_factory=dict)
    open_channels: dict[str, str] = field(default_factory=dict)
    _bots: dict[str, bool] = field(default_factory=dict)

    def note_user(self, user: Record) -> None:
        user_id = text_in(user.get("id"))
        self.names[user_id], self._bots[user_id] = name_of(user), bool(user.get("is_bot"))

    def entry(self, record: Record, channel_id: str, as_of: int = 0) -> Message | Deletion | LeftOut:
        subtype, time = text_in(record.get("subtype")), micros(record.get("ts"))
        if is_notice(record):
            return LeftOut("notices")
        if time is None:
            raise FlawError("its ts is missing, or is no time")
        if subtype == "tombstone":
            return Deletion(message_id(channel_id, time), channel_id, max(time, as_of), exact=False)
        if subtype not in CHANGES:
            return self._message(record, channel_id, time, micros(object_in(record.get("edited")).get("ts")))
        sent_at, said = changed_message(record)
        if subtype == "message_deleted" or said.get("subtype") == "tombstone":
            return Deletion(message_id(channel_id, sent_at), channel_id, max(time, sent_at + 1))
        return self._message(said, channel_id, sent_at, time)

    def _message(self, record: Record, channel_id: str, sent_at: int, edited_at: int | None) -> Message:
        files, subtype = objects_in(record.get("files")), text_in(record.get("subtype"))
        if subtype == "file_comment" and (comment := object_in(record.get("comment"))):
            record = record | {"user": comment.get("user"), "text": comment.get("comment")}
        elif subtype != "file_mention":
            files = files or objects_in([record.get("file")])
        kept = [each for each in files if each.get("mode") != "tombstone"]
        places = [(each, self.locate(each)) for each in kept if not of_mail(each)]
        absent = [each for each, place in places if not place]
        # A clip's name says nothing, and its own words answer for it.
        named = (each for each, place in places if not place or each.get("subtype") not in _CLIPS)
        words = SlackText(self.names, self.open_channels)
        text = words.of_message(record) or lines(*(text_in(each.get("title") or each.get("name")) for each in named))
        text = lines(text, *map(of_mail, kept), *map(preview_of, absent))
        opener = micros(record.get("thread_ts"))
        thread_id = None if opener is None else message_id(channel_id, opener)
        return Message(
            id=message_id(channel_id, sent_at),
            channel_id=channel_id,
            sent_at=sent_at,
            edited_at=edit_time(sent_at, edited_at),
            text=text,
            thread_id=thread_id,
            reply_to=None if opener == sent_at else thread_id,
            url=self._url(channel_id, sent_at, opener),
            files=[place for _, place in places if place],
            absent_files=len(absent),
            lost_a_file=len(kept) < len(files),
            unread=words.unread + ([] if text or subtype in (*_SPEECH, *CHANGES) else [f"message {subtype}"]),
            **self._author(record),
        )

    def _url(self, channel_id: str, sent_at: int, opener: int | None) -> str | None:
        """As `chat.getPermalink` gives it, which would cost a request for each message."""
        if not self.address:
            return None
        thread = "" if opener is None or opener == sent_at else f"?thread_ts={ts_of(opener)}&cid={channel_id}"
        return f"{self.address.rstrip('/')}/archives/{channel_id}/p{sent_at}{thread}"

    def _author(self, record: Record) -> dict[str, Any]:
        """An app that posts for a person leaves a `bot_id` too, and the person is still the author."""
        user_id, bot_id = text_in(record.get("user")), text_in(record.get("bot_id"))
        by_bot = self._bots.get(user_id, bool(bot_id)) if user_id else bool(bot_id)
        by_bot = by_bot or record.get("subtype") == "bot_message" or user_id == "USLACKBOT"
        names = (
            text_in(record.get("username")) if by_bot else "",
            self.names.get(user_id),
            name_of(object_in(record.get("user_profile"))),
            text_in(object_in(record.get("bot_profile")).get("name")) if by_bot else "",
        )
        return {"author_id": user_id or bot_id, "author_name": next(filter(None, names), None), "by_bot": by_bot}
