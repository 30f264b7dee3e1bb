"""Gathers what a question is answered from: the conversations that a search finds, or a channel's day."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.asker import Asker
from rag_ingest_dagster.searching.exchanges import Exchange
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.searching.plan import plan
from rag_ingest_dagster.searching.wording import telling_terms
from rag_ingest_dagster.stores.ledger.directory import Directory

_CONVERSATIONS = 8
_MOST_MESSAGES = 1000
_MOST_NAMES = 8
_OVERVIEW = re.compile(
    r"\b(?:summar\w+|recap|overview|digest|catch me|give|tell|please|main|decid\w+|decisions?|channel"
    r"|res[uú]m\w*|decisi[oó]n(?:es)?|canal|dame|cu[eé]ntame|підсум\w+|огляд|виріш\w+|канал[іуа]?|розкажи|дай)\b",
    re.IGNORECASE,
)
"""With a place or a time, these ask for all that was said there."""
_BARE_NAME = re.compile(r"\b(?:in|on|of|en|de|[ву]) (?:the |el )?(?:channel |canal |каналі )?([\w-]+)", re.IGNORECASE)
_REFERS_BACK = re.compile(
    r"\b(?:it|its|that|this|they|them|their|those|these|he|she|him|her|his|then|one"
    r"|es[oae]s?|esto|ell[oa]s?|él|entonces|це|цього|він|вона|воно|вони|його|її|їх|тоді|там)\b",
    re.IGNORECASE,
)
_MOST_FOLLOW_UPS = 3


@dataclass(frozen=True)
class Sources:
    query: str
    exchanges: list[Exchange] = field(default_factory=list)
    stretch: list[Match] = field(default_factory=list)
    """All that was said in the place and at the time that it names, in order."""
    is_overview: bool = False
    """It asks for nothing but that."""

    def __bool__(self) -> bool:
        return bool(self.exchanges or self.stretch)

    @property
    def is_sure(self) -> bool:
        return any(each.is_sure for each in self.exchanges) or (self.is_overview and bool(self.stretch))


def gather(asker: Asker, query: str, asked_at: datetime) -> Sources:
    directory = Directory(asker.services.ledger.database, asker.reach)
    marked, readable = _with_marked_channels(query, directory), asker.reach.narrowed(asker.where)
    plain = _without_overview_words(marked, directory)
    asked = plan(plain, readable, asked_at, directory)
    # A bare name is a channel only together with a time: "in sales" may well be the subject.
    if asked.is_stretch and (marked == query or asked.where.since):
        return Sources(query, stretch=_stretch(asker, plain, asker.where, asked_at), is_overview=True)
    exchanges = asker.exchanges(query, top_k=_CONVERSATIONS, expand=True, asked_at=asked_at)
    if not (asked.query.scopes and (channels := asked.where.ids.get("channel_id"))):
        return Sources(query, exchanges)
    day = replace(asker.where, since=asked.query.scopes[0].since, until=asked.query.scopes[0].until)
    return Sources(query, exchanges, _stretch(asker, " ".join(f'in:#"{each}"' for each in channels), day, asked_at))


def _with_marked_channels(query: str, directory: Directory) -> str:
    places = list(_BARE_NAME.finditer(directory.with_names_as_words(query)))[:_MOST_NAMES]
    names = {place: query[slice(*place.span(1))] for place in places}
    named = directory.channels(set(names.values()))
    for place in reversed(places):
        if named[names[place]]:
            query = f"{query[: place.start()]}in #{query[place.start(1) :]}"
    return query


def _without_overview_words(query: str, directory: Directory) -> str:
    """Those in a name stay, as in #main or #Board decisions."""
    text = directory.with_names_as_words(query) if "#" in query else query
    for word in reversed(list(_OVERVIEW.finditer(text))):
        if text[word.start() - 1 : word.start()] not in ("#", "@", "-"):
            query = query[: word.start()] + query[word.end() :]
    return query


def _stretch(asker: Asker, query: str, where: SearchFilter, asked_at: datetime) -> list[Match]:
    found = asker.search(query, where, top_k=_MOST_MESSAGES, asked_at=asked_at)
    # Where nothing was said, a search goes on to documents.
    messages = [each for each in found if each.snippet and "in_stretch" in (each.features or ())]
    if messages and found.more:
        asker.warnings[f"More was said than the {len(found)} messages that were read (RAG_MAX_TOP_K)."] = None
    return sorted(messages, key=lambda each: each.sent_at or each.created_at)


def readings(question: str, earlier: Sequence[str]) -> list[str]:
    """With no model to make a follow-up whole: what to search for, the likeliest first."""
    chain = [question]
    for each in earlier[: -_MOST_FOLLOW_UPS - 1 : -1]:
        if len(telling_terms(chain[0])) > 1 and not _REFERS_BACK.search(chain[0]):
            break
        chain.insert(0, each)
    # "Is it true that we moved to the new office?" stands alone.
    return list(dict.fromkeys([*([question] if len(telling_terms(question)) > 2 else []), " ".join(chain)]))
