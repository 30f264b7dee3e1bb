"""Finds the conversations and passages about a question, and tells in each who asks and what answers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from rag_ingest_dagster.domain.conversations import SYSTEM
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.searching.conversation import LONG, Talks
from rag_ingest_dagster.searching.guard import GuardedConversations
from rag_ingest_dagster.searching.matches import Match, Matches
from rag_ingest_dagster.searching.rules import LIKELY
from rag_ingest_dagster.searching.search import NOTHING_FITS
from rag_ingest_dagster.searching.talk import Talk
from rag_ingest_dagster.searching.weights import fitted
from rag_ingest_dagster.searching.wording import asks, is_pleasantry, takes_back

# A rule of the ranking may lift a match to its neighbour's score, so each must also be like the query by itself.
_WEIGHT_OF_WORDS = 0.5
_NEAR_LIKENESS, _SURE_LIKENESS, _SURE_SCORE = 0.3, 0.55, 0.5
_POSSIBLE, _LEAST_SPREAD, _PER_REMARK, _SHARE_OF_THE_BEST_REPLY = 0.05, 0.06, 0.8, 0.2
_FILLER = re.compile(
    r"(?:welcome|bienvenid[oa]|вітаю|lol|haha\w*)(?: \w+)?\W*"
    r"|(?:brb|\+1|same(?: here)?|me too|looking(?: now)?|no idea)\W*",
    re.IGNORECASE,
)
_SEEKS_HELP = re.compile(
    r"\b(?:(?:i|we) (?:can'?t|cannot|need help|am stuck)|i'm stuck|help me|please help|any ideas?|wondering"
    r"|no (?:puedo|consigo)|necesito ayuda|не (?:можу|виходить)|допоможіть|підкажіть)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Exchange:
    match: Match
    """As a grouped search gives it."""
    likeness: float
    question: Match | None = None
    answers: list[tuple[Match, float]] = field(default_factory=list)
    """Each with the chance that it answers the question, the likeliest first. A statement is its own answer."""

    @property
    def is_sure(self) -> bool:
        """Whether it is about what was asked, as far as can be told with no language model."""
        return self.likeness >= _SURE_LIKENESS and self.match.score >= _SURE_SCORE


class Asker:
    """One caller's searches, for one request."""

    def __init__(self, services: Services, reader: Reader, where: SearchFilter | None = None) -> None:
        """`where` has the reader's team and visibilities."""
        self.services, self.where = services, where or SearchFilter(reader.team_id, reader.visibilities)
        self.reach = services.ledger.reach(reader)
        self.warnings: dict[str, None] = {}

    def search(self, query: str, where: SearchFilter | None = None, **options: Any) -> Matches:
        reader, search = self.reach.reader, self.services.searchers or partial(guarded.search, self.services)
        options |= {"as_user": reader.user_id, "may_join": reader.may_join, "outsider": reader.outsider}
        options["top_k"] = min(options["top_k"], self.services.settings.max_top_k)
        found = search(query, where or self.where, explain=True, **options)
        self.warnings |= dict.fromkeys(each for each in found.warnings if each != NOTHING_FITS)
        return found

    def exchanges(self, query: str, **options: Any) -> list[Exchange]:
        """Best first, and only those that may be about the query."""
        found = [Exchange(each, _likeness(each)) for each in self.search(query, group=True, **options) if each.snippet]
        # What the graph led to need not be like the query, but it stays only if what led there does.
        sure = {each.match.source_id for each in found if each.is_sure}
        near = [each for each in found if _is_near(each) or (each.match.path and each.match.path[0].source_id in sure)]
        talks = self._talks([each.match for each in near if each.match.message_id])
        return [
            _with_roles(each, talks[each.match.source_id])
            if each.match.message_id
            else replace(each, answers=[(each.match, 1.0)])
            for each in near
            if each.match.message_id is None or each.match.source_id in talks
        ]

    def _talks(self, messages: Sequence[Match]) -> dict[str, Talk]:
        ledger = self.services.ledger
        if not messages or not (live := ledger.generations.live()):
            return {}
        rows = GuardedConversations(ledger.conversations, self.services.vector_reader, live, self.reach)
        names = [DocumentKey(self.where.team_id, each.kind, each.source_id).chunk_id(0) for each in messages]
        chunks = rows.chunks(names).values()
        return {talk.own.source_id: talk for talk in Talks(self.where, rows).around([(each, LONG) for each in chunks])}


def _value(match: Match, feature: str) -> float:
    return match.features[feature].value if match.features and feature in match.features else 0.0


def _likeness(match: Match) -> float:
    """Without the query's words, as in another language, meaning alone decides."""
    words = max(_value(match, "words"), _value(match, "words_of_its_question"), min(_value(match, "exact"), 1))
    return _value(match, "meaning") + _WEIGHT_OF_WORDS * words


def _is_near(found: Exchange) -> bool:
    least_score = 1 / (1 + math.exp(-fitted()["least_fitting_logit"]))
    return found.likeness >= _NEAR_LIKENESS and found.match.score >= least_score


def seeks(message: Match) -> bool:
    """Whether it asks, with a question mark or without."""
    return asks(message.snippet) or bool(_SEEKS_HELP.search(message.snippet))


def author_of(message: Match) -> str | None:
    return message.user_id or message.agent_id or message.author_name


def _with_roles(found: Exchange, talk: Talk) -> Exchange:
    lead, names = found.match, [line.source_id for line in talk.lines]
    following = dict(zip(names, talk.following.tolist(), strict=True))
    together = dict(zip(names, talk.together.tolist(), strict=True))
    said = [each for each in lead.after if _says_something(each)]
    stated = [(each, 1.0) for each in said if each.source_id in talk.stated]
    if seeks(lead):
        return replace(found, question=lead, answers=stated or _likely_replies(lead, said, talk, following))
    asked = [
        each
        for each in lead.before
        if each.source_id in (lead.reply_to, lead.thread_id)
        or ((each.highlights or lead.thread_id) and together.get(each.source_id, 0) >= 2 * LIKELY)
    ]
    asked = list(filter(seeks, asked))
    question = next((each for each in asked if each.source_id == lead.reply_to), asked[-1] if asked else None)
    changes = [
        (each, 1.0)
        for each in said
        if takes_back(each.snippet) and (each.highlights or following.get(each.source_id, 0) >= 2 * LIKELY)
    ]
    if question and author_of(question) and author_of(question) == author_of(lead):
        # The asker goes on, so others may have answered already.
        between = filter(_says_something, lead.before[lead.before.index(question) + 1 :])
        stated[:0] = [(each, 1.0) for each in between if question.source_id in (each.thread_id, each.reply_to)]
    answers = {each.source_id: (each, chance) for each, chance in [*changes[::-1], (lead, 1.0), *stated]}
    return replace(found, question=question, answers=list(answers.values()))


def _likely_replies(
    question: Match, said: Sequence[Match], talk: Talk, following: Mapping[str, float]
) -> list[tuple[Match, float]]:
    """Where talks interleave, many remarks may follow a question. The answer is the more like it, and the nearer."""
    vectors = {line.source_id: line.vector for line in talk.lines}
    others = [each for each in said if author_of(each) is None or author_of(each) != author_of(question)]
    if not (others := [each for each in others if following.get(each.source_id, 0) >= _POSSIBLE]):
        return []
    cosines = np.array([vectors[each.source_id] @ talk.own.vector for each in others])
    odds = np.exp((cosines - cosines.mean()) / max(cosines.std(), _LEAST_SPREAD)) * _PER_REMARK ** np.arange(
        len(others)
    )
    odds *= [following[each.source_id] for each in others]
    ranked = sorted(zip(others, (odds / odds.sum()).tolist(), strict=True), key=lambda each: -each[1])
    return [each for each in ranked if each[1] >= _SHARE_OF_THE_BEST_REPLY * ranked[0][1] or each[0] is others[0]]


def _says_something(message: Match) -> bool:
    return bool(message.snippet) and not (
        seeks(message)
        or is_pleasantry(message.snippet)
        or _FILLER.fullmatch(message.snippet)
        or message.author_kind == SYSTEM
    )
