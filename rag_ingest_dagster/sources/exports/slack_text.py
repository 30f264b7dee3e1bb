"""A Slack message's words as a reader sees them, from its markup, blocks and attachments."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rag_ingest_dagster.sources.exports.records import labelled_link, lines, object_in, objects_in, text_in

_MARKUP = re.compile(r"<([^<>|\n]+)(?:\|([^<>]*))?>|&(amp|lt|gt);")
_ENTITIES = {"amp": "&", "lt": "<", "gt": ">"}
_NO_FALLBACK = {"This content can't be displayed.", "[no preview available]"}
_PREVIEWS = ("from_url", "original_url", "app_unfurl_url")


@dataclass(frozen=True)
class SlackText:
    users: Mapping[str, str]
    open_channels: Mapping[str, str]
    """A private channel's name is not written into messages that others may read."""

    def of_message(self, message: dict[str, Any]) -> str:
        """`text` says the same as blocks of rich text. Beside an app's own blocks it is only for notifications."""
        text, blocks = self.plain(message.get("text")), objects_in(message.get("blocks"))
        text = "" if text in _NO_FALLBACK else text
        if not text.strip() or any(block.get("type") != "rich_text" for block in blocks):
            shown = lines(*map(self._block, blocks))
            text = shown if " ".join(text.split()) in " ".join(shown.split()) else lines(text, shown)
        return lines(text, *(self._attachment(each, text) for each in objects_in(message.get("attachments"))))

    def plain(self, markup: object) -> str:
        return _MARKUP.sub(self._replacement, text_in(markup))

    def _replacement(self, found: re.Match[str]) -> str:
        if found[3]:
            return _ENTITIES[found[3]]
        target, label = self.plain(found[1]), self.plain(found[2])
        if target[0] == "@":
            return self._user(target[1:], label)
        if target[0] == "#":
            return self._channel(target[1:], label)
        if target[0] == "!":
            name = label or target[1:].replace("subteam^", "")
            return name if target.startswith("!date^") else f"@{name.removeprefix('@')}"
        return labelled_link(label, target) if ":" in target else found[0]

    def _user(self, user_id: str, label: str = "") -> str:
        return f"@{self.users.get(user_id) or label or user_id}"

    def _channel(self, channel_id: str, label: str = "") -> str:
        return f"#{self.open_channels.get(channel_id) or label or channel_id}"

    def _attachment(self, attachment: dict[str, Any], text: str) -> str:
        """The preview of a page or of a shared message is not this message's own words, so only its address stays."""
        address = next(filter(None, (text_in(attachment.get(name)) for name in _PREVIEWS)), "")
        if address or attachment.get("is_share") or attachment.get("is_msg_unfurl"):
            shared = attachment.get("is_share") or not text.strip()
            return address if shared and address not in text else ""
        fields = (
            ": ".join(filter(None, (self.plain(each.get("title")), self.plain(each.get("value")))))
            for each in objects_in(attachment.get("fields"))
        )
        title, link = self.plain(attachment.get("title")), text_in(attachment.get("title_link"))
        said = lines(
            self.plain(attachment.get("pretext")),
            labelled_link(title, link),
            self.plain(attachment.get("text")),
            *fields,
            *map(self._block, objects_in(attachment.get("blocks"))),
        )
        fallback = self.plain(attachment.get("fallback"))
        return said or ("" if fallback in _NO_FALLBACK else fallback)

    def _block(self, block: dict[str, Any]) -> str:
        kind, parts = text_in(block.get("type")), objects_in(block.get("elements"))
        match kind:
            case "text" | "markdown" | "raw_text":
                return text_in(block.get("text"))
            case "mrkdwn" | "plain_text":
                return self.plain(block.get("text"))
            case "user":
                return self._user(text_in(block.get("user_id")))
            case "channel":
                return self._channel(text_in(block.get("channel_id")))
            case "broadcast" | "usergroup":
                return f"@{text_in(block.get('range') or block.get('usergroup_id'))}"
            case "emoji":
                return f":{text_in(block.get('name'))}:"
            case "date":
                return text_in(block.get("fallback"))
            case "link":
                return labelled_link(text_in(block.get("text")), text_in(block.get("url")))
            case "rich_text_section" | "rich_text_quote" | "rich_text_preformatted":
                return "".join(map(self._block, parts))
            case "rich_text_list":
                return lines(*(f"- {self._block(part)}" for part in parts))
            case "table" if isinstance(block.get("rows"), list):
                return lines(*(" | ".join(map(self._block, objects_in(row))) for row in block["rows"]))
            case "actions" | "input" | "button":
                return ""
        inner = [object_in(block.get("title")), object_in(block.get("text")), *objects_in(block.get("fields")), *parts]
        return lines(*(self._block(part) for part in inner if part))
