"""A Telegram message's words as a reader sees them."""

import json
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from rag_ingest_dagster.sources.exports.records import object_in, objects_in, text_in
from rag_ingest_dagster.sources.exports.wording import labelled_link, lines, struck, without_struck
from rag_ingest_dagster.text.extraction.readers.marks import ALIGNMENTS, resolved

_INLINE = ("title", "text", "author", "formula", "description")
_NESTED = ("block", "blocks", "items", "rows", "articles")
_BOXES = {"checked": "☑ ", "unchecked": "☐ "}
_BLOCKS = {
    *("", "heading", "paragraph", "footer", "thinking", "author_date", "code", "divider", "anchor", "list", "quote"),
    *("photo", "video", "audio", "file", "cover", "embed_post", "collage", "slideshow", "math", "table", "details"),
    *("related_articles", "button_row"),
}
# Every field that is read, or that says nothing worth a search.
_FIELDS = {
    *("id", "type", "date", "date_unixtime", "edited", "edited_unixtime", "from", "from_id", "author", "via_bot"),
    *("forwarded_from", "forwarded_from_id", "saved_from", "reply_to_message_id", "reply_to_peer_id", "reactions"),
    *("text", "text_entities", "rich_message", "inline_bot_buttons", "poll", "todo_list", "invoice_information"),
    *("photo", "photo_file_size", "file", "file_name", "file_size", "thumbnail", "thumbnail_file_size", "mime_type"),
    *("media_type", "media_spoiler", "sticker_emoji", "performer", "title", "duration_seconds", "width", "height"),
    *("self_destruct_period_seconds", "contact_information", "contact_vcard", "contact_vcard_file_size", "address"),
    *("place_name", "location_information", "live_location_period_seconds"),
    *("game_title", "game_description", "game_link"),
}
# An amount is in its currency's smallest unit, which for all others is a hundredth.
_DECIMALS = dict.fromkeys(("XTR", "CLP", "ISK", "JPY", "KRW", "PYG", "UGX", "VND"), 0)
_DECIMALS |= dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "OMR", "TND"), 3)


def _plain(text: object) -> str:
    """Text is a string, a piece with a type, or a list of those."""
    if isinstance(text, list):
        return "".join(map(_plain, text))
    if not isinstance(text, dict):
        return text_in(text)
    kind, words = text_in(text.get("type")), _plain(text.get("text")) or text_in(text.get("source"))
    if kind == "strikethrough":
        return struck(words)
    if kind in ALIGNMENTS:
        return ALIGNMENTS[kind].around(words)
    if kind == "text_link" and (without_struck(words) or not words):
        address = text_in(text.get("href"))
        # Channels hide a link before a post's first word, to get its picture. The two must not run together.
        return f"\n{address}\n" if address and _is_invisible(words) else labelled_link(words, address)
    return f"```\n{words.strip(chr(10))}\n```" if kind == "pre" and "\n" in words.strip() else words


def _is_invisible(words: str) -> bool:
    return all(each.isspace() or unicodedata.category(each) == "Cf" for each in words)


def _rich(block: dict[str, Any]) -> str:
    """Of a message that is laid out as an article."""
    if cells := objects_in(block.get("cells")):
        return " | ".join(map(_rich, cells))
    caption = block.get("caption")
    said = lines(
        *(_plain(block.get(name)) for name in _INLINE),
        *map(_rich, _inside(block)),
        _plain(caption),
        _plain(object_in(caption).get("credit")),
    )
    return without_struck(said) and _BOXES.get(text_in(block.get("task_state")), "") + said


def _inside(block: dict[str, Any]) -> list[dict[str, Any]]:
    return [each for name in _NESTED for each in objects_in(block.get(name)) or objects_in([block.get(name)])]


def blocks_in(block: object) -> Iterator[dict[str, Any]]:
    """At any depth."""
    for each in _inside(object_in(block)):
        yield each
        yield from blocks_in(each)


def _invoice(given: object) -> str:
    """Telegram writes it as JSON within a string."""
    with suppress(ValueError, RecursionError):
        given = json.loads(given, strict=False) if isinstance(given, str) else given
    title, description, amount, currency = (
        text_in(object_in(given).get(name)) for name in ("title", "description", "amount", "currency")
    )
    price = f"{Decimal(amount).scaleb(-_DECIMALS.get(currency, 2))} {currency}" if amount.isdecimal() else ""
    return lines(title, description, price)


def words_of(message: dict[str, Any], done: Collection[str] | None = None) -> str:
    """Without counts of votes and reactions, which would make each later export an edit.

    `done` has the ids of a checklist's ticked items, if the export tells them.
    """
    poll = object_in(message.get("poll") or message.get("todo_list"))
    contact, place = object_in(message.get("contact_information")), object_in(message.get("location_information"))
    answers = (
        ("- " if done is None else _BOXES["checked" if text_in(each.get("id")) in done else "unchecked"])
        + _plain(each.get("text"))
        for each in objects_in(poll.get("answers"))
    )
    said = lines(
        _plain(poll.get("question") or poll.get("title")),
        *answers,
        " ".join(filter(None, (text_in(contact.get(name)) for name in ("first_name", "last_name", "phone_number")))),
        *(text_in(message.get(name)) for name in ("place_name", "address", "game_title", "game_description")),
        "" if "place_name" in message else ", ".join(filter(None, map(text_in, place.values()))),
        " - ".join(filter(None, (text_in(message.get(name)) for name in ("performer", "title")))),
        _invoice(message.get("invoice_information")),
        _plain(message.get("text")) or _plain(message.get("text_entities")),
        _rich(object_in(message.get("rich_message"))),
    )
    return resolved(without_struck(said))


def unread_in(message: dict[str, Any]) -> list[str]:
    kinds = (text_in(each.get("type")) for each in blocks_in(message.get("rich_message")))
    fields = [f"field {name}" for name in message if name not in _FIELDS]
    return fields + [f"block {kind}" for kind in kinds if kind not in _BLOCKS]
