"""The few sentences of an answer that no model writes, in the question's language, and how a source is named."""

import re

from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.text.dictionary import language_of

_SENTENCES = {
    "en": {
        "unsaid": "The sources that you can read do not say.",
        "withheld": "From sources that are not public, and that the model did not see:",
        "more": "And {} more messages.",
        "generated": "written by a model",
    },
    "es": {
        "unsaid": "Las fuentes que puedes leer no lo dicen.",
        "withheld": "De fuentes que no son públicas, y que el modelo no ha visto:",
        "more": "Y {} mensajes más.",
        "generated": "escrito por un modelo",
    },
    "uk": {
        "unsaid": "У доступних вам джерелах про це не сказано.",
        "withheld": "З непублічних джерел, яких модель не бачила:",
        "more": "І ще повідомлень: {}.",
        "generated": "написано моделлю",
    },
}
_NAME_CHARACTERS = 120


def sentences_for(question: str) -> dict[str, str]:
    if re.search("[а-яіїєґ]{2}", question := question.lower()):
        return _SENTENCES["uk"]
    return _SENTENCES["es" if "¿" in question else language_of(re.findall(r"\w+", question)[:64]) or "en"]


def author(match: Match) -> str | None:
    return match.author_name or match.user_id or match.agent_id


def place(match: Match, *, with_place: bool = True) -> str:
    """A message's channel and time, or a document's title and the place in it."""
    if match.message_id:
        channel = match.channel_id and f"#{match.channel_name or match.channel_id}"
        parts = [channel, f"{match.sent_at or match.created_at:%Y-%m-%d %H:%M} UTC"]
    else:
        inside = [*(match.section or "").split(" > ")[-2:], f"page {match.page}" if match.page else None]
        parts = [match.title or match.source_id, *(inside if with_place else ())]
    return ", ".join(dict.fromkeys(part[:_NAME_CHARACTERS] for part in parts if part))


def citation(match: Match, *, with_place: bool = True) -> str:
    """Names a source for a person."""
    name = (author(match) or match.source_id)[:_NAME_CHARACTERS] if match.message_id else None
    return ", ".join(filter(None, [name, place(match, with_place=with_place)]))


def line(match: Match) -> str:
    """A message with its author, or a passage."""
    name = author(match) if match.message_id else None
    return f"{name[:_NAME_CHARACTERS]}: {match.snippet}" if name else match.snippet
