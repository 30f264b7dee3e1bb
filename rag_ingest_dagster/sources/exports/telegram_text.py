"""A Telegram message's words as a reader sees them."""

import json
import unicodedata
from contextlib import suppress
from typing import Any

from rag_ingest_dagster.sources.exports.records import labelled_link, lines, object_in, objects_in, text_in

_INLINE = ("title", "text", "author", "formula", "caption", "credit")
_NESTED = ("block", "blocks", "items", "rows", "cells")


def plain(text: object) -> str:
    """Text is a string, a piece with a type, or a list of those."""
    if isinstance(text, list):
        return "".join(map(plain, text))
    if not isinstance(text, dict):
        return text_in(text)
    words = plain(text.get("text")) or text_in(text.get("source"))
    if text.get("type") == "text_link":
        address = text_in(text.get("href"))
        # Channels hide a link before a post's first word, to get its picture. The two must not run together.
        return f"\n{address}\n" if address and _is_invisible(words) else labelled_link(words, address)
    return f"```\n{words.strip(chr(10))}\n```" if text.get("type") == "pre" and "\n" in words.strip() else words


def _is_invisible(words: str) -> bool:
    return all(each.isspace() or unicodedata.category(each) == "Cf" for each in words)


def _rich(block: object) -> str:
    """Of a message that is laid out as an article."""
    if isinstance(block, list):
        return lines(*map(_rich, block))
    given = object_in(block)
    return lines(*(plain(given.get(name)) for name in _INLINE), *(_rich(given[n]) for n in _NESTED if n in given))


def _invoice(given: object) -> dict[str, Any]:
    """Telegram writes it as JSON within a string."""
    with suppress(ValueError, RecursionError):
        return object_in(json.loads(given) if isinstance(given, str) else given)
    return {}


def words_of(message: dict[str, Any]) -> str:
    """Without counts of votes and reactions, which would make each later export an edit."""
    poll = object_in(message.get("poll") or message.get("todo_list"))
    contact, invoice = object_in(message.get("contact_information")), _invoice(message.get("invoice_information"))
    return lines(
        plain(poll.get("question") or poll.get("title")),
        *(f"- {plain(answer.get('text'))}" for answer in objects_in(poll.get("answers"))),
        " ".join(filter(None, (text_in(contact.get(name)) for name in ("first_name", "last_name", "phone_number")))),
        *(text_in(message.get(name)) for name in ("place_name", "address", "game_title", "game_description")),
        *(text_in(invoice.get(name)) for name in ("title", "description")),
        plain(message.get("text")) or plain(message.get("text_entities")),
        _rich(message.get("rich_message")),
    )
