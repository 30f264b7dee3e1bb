"""A Slack message's words as a reader sees them, from its markup, blocks, attachments and mails."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from emoji import EMOJI_DATA, STATUS

from rag_ingest_dagster.sources.exports.records import object_in, objects_in, text_in
from rag_ingest_dagster.sources.exports.wording import labelled_link, lines, struck, without_struck

_REFERENCE = r"<(?P<target>[^<>|\n]+)(?:\|(?P<label>[^<>]*))?>|&(?P<entity>amp|lt|gt);"
_EMOJI = r":(?P<emoji>[a-z0-9_+-]{1,80}):(?::skin-tone-(?P<tone>[2-6]):)?"
_IN_CODE = re.compile(_REFERENCE)
_UNSTYLED = re.compile(rf"(?P<code>```[\s\S]+?```|`[^`\n]+`)|{_REFERENCE}|{_EMOJI}")
_STRUCK = r"(?<![^\W_])(?P<style>[*_]?)~(?P<struck>(?!\s)(?><[^<>|\n][^<>\n]*>|[^~\n])++)(?<!\s)~(?P=style)(?![^\W_]|/)"
_STYLED = re.compile(f"{_UNSTYLED.pattern}|{_STRUCK}")
_STRUCK_MARKDOWN = re.compile(r"```[\s\S]+?```|`[^`\n]+`|~~([^~\n]+)~~")
_ENTITIES = {"amp": "&", "lt": "<", "gt": ">"}
_NO_FALLBACK = {"This content can't be displayed.", "[no preview available]"}
_PREVIEWS = ("from_url", "original_url", "app_unfurl_url")

_WORDS = ("title", "rich_text_title", "label", "subtitle", "caption", "status", "text", "body", "description")
_MORE_WORDS = ("subtext", "details", "output", "fields", "elements", "child_blocks", "tasks", "rows", "items", "block")
# All that these say is in those fields.
_LAYOUTS = {
    *("section", "header", "context", "rich_text", "image", "video", "alert", "card", "carousel", "container"),
    *("plan", "task_card", "layout", "tag", ""),
}
_LINKS = {
    *("link", "citation", "canvas", "file", "list_record"),
    *("message_mention", "attachment_mention", "work_object_mention", "workflow_mention"),
}
_CONTROLS = {"actions", "context_actions", "input", "button", "divider"}


class SlackText:
    """Reads one message."""

    def __init__(self, users: Mapping[str, str], open_channels: Mapping[str, str]) -> None:
        """A private channel's name is not written into messages that others may read."""
        self._users, self._open_channels = users, open_channels
        self._labels: dict[str, str] = {}
        self._emoji: dict[str, str] = {}
        self.unread: list[str] = []

    def of_message(self, message: dict[str, Any]) -> str:
        """`text` says the same as blocks of rich text. Beside an app's own blocks it is only for notifications."""
        blocks = objects_in(message.get("blocks"))
        rich = list(_within([block for block in blocks if block.get("type") == "rich_text"]))
        self._emoji = {text_in(each.get("name")): _characters(each) for each in rich if each.get("type") == "emoji"}
        # A tilde may be only a tilde, and where there is rich text, that alone can tell.
        text = self._plain(message.get("text"), styled=not rich and message.get("mrkdwn") is not False)
        text = "" if text in _NO_FALLBACK or any(map(_is_struck, rich)) else without_struck(text)
        if not text.strip() or any(block.get("type") != "rich_text" for block in blocks):
            shown = without_struck(self._block(blocks))
            text = shown if " ".join(text.split()) in " ".join(shown.split()) else lines(text, shown)
        attached = (without_struck(self._attachment(each, text)) for each in objects_in(message.get("attachments")))
        return lines(text, *attached)

    def _plain(self, markup: object, *, styled: bool = True) -> str:
        return (_STYLED if styled else _UNSTYLED).sub(self._replacement, text_in(markup))

    def _replacement(self, found: re.Match[str]) -> str:
        if found.lastgroup == "struck":
            return struck(found["struck"])
        if found.lastgroup == "code":
            return _IN_CODE.sub(self._replacement, found[0])
        if found.lastgroup in ("emoji", "tone"):
            before, after = found.string[found.start() - 1 : found.start()], found.string[found.end() : found.end() + 1]
            # Such as 10:100:5, or a network address.
            is_code = after.isalnum() and (before.isalnum() or before == ":") and found["emoji"] not in self._emoji
            return found[0] if is_code else self._pictured(found["emoji"], found["tone"])
        if found["entity"]:
            return _ENTITIES[found["entity"]]
        target, label = _IN_CODE.sub(self._replacement, found["target"]), self._plain(found["label"], styled=False)
        if target[0] not in "@#!":
            return labelled_link(label, target) if ":" in target else found[0]
        if target.startswith("!date^"):
            return label or target[1:]
        name = target[1:].removeprefix("subteam^")
        # Rich text has only the ids.
        self._labels[name] = label
        return self._channel(name) if target[0] == "#" else self._user(name)

    def _user(self, name: str) -> str:
        return f"@{self._users.get(name) or self._labels.get(name, '').removeprefix('@') or name}"

    def _channel(self, channel_id: str) -> str:
        return f"#{self._open_channels.get(channel_id) or self._labels.get(channel_id) or channel_id}"

    def _pictured(self, name: str, tone: str | None) -> str:
        """A workspace's own emoji is an image, so its code stays."""
        if re.fullmatch("flag-[a-z]{2}", name):
            return "".join(chr(ord("🇦") + ord(letter) - ord("a")) for letter in name[-2:])
        spelled = re.sub("^large_(?=.*_)", "", name).replace("female-", "woman-").replace("male-", "man-")
        if not (picture := _pictures().get(name) or _pictures().get(spelled.replace("-", "_"))):
            return self._emoji.get(name) or f":{name}:"
        return picture[0] + chr(ord("🏻") + int(tone) - 2) + picture[1:].lstrip("\ufe0f") if tone else picture

    def _attachment(self, attachment: dict[str, Any], text: str) -> str:
        """The preview of a page or of a shared message is not this message's own words, so only its address stays."""
        address = next(filter(None, (text_in(attachment.get(name)) for name in _PREVIEWS)), "")
        if address or attachment.get("is_share") or attachment.get("is_msg_unfurl"):
            shared = attachment.get("is_share") or not text.strip()
            return address if shared and address not in text else ""
        fields = (
            ": ".join(filter(None, (self._plain(each.get("title")), self._plain(each.get("value")))))
            for each in objects_in(attachment.get("fields"))
        )
        said = lines(
            labelled_link(self._plain(attachment.get("title")), text_in(attachment.get("title_link"))),
            self._plain(attachment.get("text")),
            *fields,
            self._block(objects_in(attachment.get("blocks"))),
        )
        pretext, author, footer, fallback = (
            self._plain(attachment.get(name)) for name in ("pretext", "author_name", "footer", "fallback")
        )
        return lines(pretext, author, said or ("" if pretext or fallback in _NO_FALLBACK else fallback), footer)

    def _block(self, block: object) -> str:
        if isinstance(block, list):
            return lines(*map(self._block, block))
        if not isinstance(block, dict):
            return text_in(block)
        words = self._words(block, text_in(block.get("type")), objects_in(block.get("elements")))
        return struck(words) if _is_struck(block) else words

    def _words(self, block: dict[str, Any], kind: str, parts: list[dict[str, Any]]) -> str:
        text = text_in(block.get("text"))
        match kind:
            case "text" | "raw_text" | "raw_number" | "color":
                return text or text_in(block.get("value"))
            case "markdown":
                return _STRUCK_MARKDOWN.sub(lambda found: struck(found[1]) if found[1] else found[0], text)
            case "mrkdwn" | "plain_text":
                return self._plain(text, styled=kind == "mrkdwn")
            case "user" | "canvas_user_mention" | "broadcast" | "usergroup":
                return self._user(text_in(block.get("user_id") or block.get("range") or block.get("usergroup_id")))
            case "channel":
                return self._channel(text_in(block.get("channel_id")))
            case "emoji":
                return _characters(block) or self._pictured(text_in(block.get("name")), None)
            case "date" | "action_cell":
                return self._block(block.get("fallback"))
            case "rich_text_section" | "rich_text_quote" | "rich_text_preformatted":
                return "".join(map(self._block, parts))
            case "rich_text_list":
                return lines(*(f"- {item}" for part in parts if (item := without_struck(self._block(part)))))
            case "table" | "data_table" if isinstance(block.get("rows"), list):
                rows = (" | ".join(map(self._block, row)) for row in block["rows"] if isinstance(row, list))
                return lines(self._block(block.get("caption")), *rows)
        if kind in _LINKS and (text or block.get("url")):
            return labelled_link(text, text_in(block.get("url")))
        if kind in _CONTROLS:
            return ""
        self.unread += [] if kind in _LAYOUTS else [f"block {kind}"]
        return self._block([block.get(name) for name in (*_WORDS, *_MORE_WORDS)])


@cache
def _pictures() -> dict[str, str]:
    """Slack's names are mostly the library's aliases, which therefore outrank Unicode's names."""
    whole = {picture: data for picture, data in EMOJI_DATA.items() if data["status"] <= STATUS["fully_qualified"]}
    names = {data["en"].strip(":"): picture for picture, data in whole.items()}
    return names | {alias.strip(":"): picture for picture, data in whole.items() for alias in data.get("alias", ())}


def _within(blocks: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for block in blocks:
        yield block
        yield from _within(objects_in(block.get("elements")))


def _is_struck(element: dict[str, Any]) -> bool:
    return bool(object_in(element.get("style")).get("strike"))


def _characters(emoji: dict[str, Any]) -> str:
    with suppress(ValueError, OverflowError):
        return "".join(chr(int(point, 16)) for point in text_in(emoji.get("unicode")).split("-"))
    return ""


def of_mail(file: dict[str, Any]) -> str:
    """Slack lists a mail that was sent to a channel as a file, with its text. Empty for any other file."""
    body = text_in(file.get("plain_text")) or text_in(file.get("preview_plain_text"))
    if "email" not in (file.get("mode"), file.get("filetype")) or not body.strip():
        return ""
    senders = ", ".join(text_in(each.get("original") or each.get("address")) for each in objects_in(file.get("from")))
    names = (text_in(each.get("filename")) for each in objects_in(file.get("attachments")))
    return lines(text_in(file.get("subject") or file.get("title")), senders and f"From: {senders}", body, *names)


def preview_of(file: dict[str, Any]) -> str:
    """What Slack shows of a snippet, or has heard in a clip."""
    heard = object_in(object_in(file.get("transcription")).get("preview")).get("content")
    return text_in(file.get("preview") if file.get("mode") == "snippet" else heard)
