"""A conversation or passage that a search found: how well it fits, who asks in it, and what answers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rag_ingest_dagster.domain.conversations import SYSTEM
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.searching.rules import LIKELY
from rag_ingest_dagster.searching.talk import Talk
from rag_ingest_dagster.searching.weights import fitted
from rag_ingest_dagster.searching.wording import asks, is_pleasantry, takes_back, telling_terms

# A rule of the ranking may lift a match to its neighbour's score, so each must also be like the query by itself.
_WEIGHT_OF_WORDS = 0.5
_NEAR_LIKENESS, _SURE_LIKENESS, _SURE_SCORE = 0.3, 0.55, 0.5
# A match in another language shares no words with the query, so it scores low however well it fits.
_NEAR_MEANING, _SURE_MEANING = 0.4, 0.48
OVERRULING, _REPLIES_TO_A_STATEMENT = 2, 2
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
    question: Match | None = None
    answers: list[tuple[Match, float]] = field(default_factory=list)
    """Each with the chance that it answers the question, the likeliest first. A statement is its own answer."""

    @property
    def likeness(self) -> float:
        """To the query, in meaning and in words."""
        words = max(self._value("words"), self._value("words_of_its_question"), min(self._value("exact"), 1))
        return self._value("meaning") + _WEIGHT_OF_WORDS * words

    @property
    def is_near(self) -> bool:
        """Whether it is worth a language model's reading."""
        least_score = 1 / (1 + math.exp(-fitted()["least_fitting_logit"]))
        is_likely = self.likeness >= _NEAR_LIKENESS and self.match.score >= least_score
        return is_likely or self._value("meaning") >= _NEAR_MEANING

    @property
    def is_sure(self) -> bool:
        """Whether it is about what was asked, as far as can be told with no language model."""
        is_likely = self.likeness >= _SURE_LIKENESS and self.match.score >= _SURE_SCORE
        return is_likely or self._value("meaning") >= _SURE_MEANING

    @property
    def is_by_meaning_alone(self) -> bool:
        return self.is_sure and self.match.score < _SURE_SCORE

    def _value(self, feature: str) -> float:
        features = self.match.features or {}
        return features[feature].value if feature in features else 0.0


def overruling(later: Match, earlier: Match) -> int:
    """How many signs there are that it takes the earlier one back: each word that they share, and any of the query."""
    is_later = (later.sent_at or later.created_at) > (earlier.sent_at or earlier.created_at)
    if not (is_later and later.message_id and takes_back(later.snippet)) or asks(later.snippet):
        return 0
    return len(telling_terms(later.snippet) & telling_terms(earlier.snippet)) + bool(later.highlights)


def best_change(exchanges: Sequence[Exchange], earlier: Match) -> list[Exchange]:
    """The one that likeliest takes it back, if any does."""
    signs = [(overruling(each.match, earlier), each) for each in exchanges if each.answers]
    count, best = max(signs, key=lambda each: each[0], default=(0, None))
    return [best] if best and count >= (1 if best.match.highlights else OVERRULING) else []


def seeks(message: Match) -> bool:
    """Whether it asks, with a question mark or without."""
    return asks(message.snippet) or bool(_SEEKS_HELP.search(message.snippet))


def author_of(message: Match) -> str | None:
    return message.user_id or message.agent_id or message.author_name


def with_roles(found: Exchange, talk: Talk) -> Exchange:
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
    if not (question or stated):
        # Trouble is often told as a statement.
        replies = [(each, following.get(each.source_id, 0)) for each in said if _takes_up(each, lead)]
        stated = [each for each in replies if each[1] >= 2 * LIKELY][:_REPLIES_TO_A_STATEMENT]
    if question and author_of(question) and author_of(question) == author_of(lead):
        # The asker goes on, so others may have answered already.
        between = filter(_says_something, lead.before[lead.before.index(question) + 1 :])
        stated[:0] = [(each, 1.0) for each in between if question.source_id in (each.thread_id, each.reply_to)]
    answers = {each.source_id: (each, chance) for each, chance in [*changes[::-1], (lead, 1.0), *stated]}
    return replace(found, question=question, answers=list(answers.values()))


def _takes_up(reply: Match, statement: Match) -> bool:
    """Another's, with a word of the query or the name of who made the statement."""
    is_named = bool(statement.author_name) and str(statement.author_name).casefold() in reply.snippet.casefold()
    return author_of(reply) != author_of(statement) and (is_named or bool(reply.highlights))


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
