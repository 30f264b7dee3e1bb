"""The few things that no weight may outvote. Each adds, under its own name, just what it needs to a candidate."""

import math
import time
from collections.abc import Callable, Sequence
from functools import cache

from rag_ingest_dagster.domain.clock import DAY, SECOND
from rag_ingest_dagster.domain.deadlines import give_way
from rag_ingest_dagster.searching.candidates import Candidate, Meaning, best_first
from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.searching.talk import Talk
from rag_ingest_dagster.searching.wording import asks, is_pleasantry, takes_back

HAIR = 1e-4
LIKELY = 0.25
"""From this chance on, a message counts as part of another's conversation."""

_OLDEST_SHARE = 0.25
"""Of the odds that age can take from a match, lest any new remark beat the only answer."""
_AGE_WEIGHT = 2
_FITTING_SHARE = 0.75
"""Of the best hit's likeness in meaning."""
_STATEMENTS, _RIVALS = 3, 10
_ALIKE_LOGITS = {True: 1.5, False: 0.3}
# Documents that were loaded together are of one time.
_LEAST_LATER = {True: SECOND, False: 600 * SECOND}


def favour_newer(candidates: Sequence[Candidate], half_life_days: float) -> None:
    """Ages count from the newest of them, so that an archive is ranked as a live channel is."""
    newest = min(max((each.said_at for each in candidates), default=0), time.time() * SECOND)
    for each in candidates:
        days = max(newest - each.said_at, 0) / DAY
        freshness = _OLDEST_SHARE + (1 - _OLDEST_SHARE) * 0.5 ** (days / half_life_days)
        each.add("age_in_days", days, _AGE_WEIGHT * math.log(freshness))


def named_time_first(candidates: Sequence[Candidate], query: Query, meaning: Meaning | None) -> None:
    """What fits the query and was said when it asks, or names that day, comes before all else, with its replies."""
    dated = candidates if query.periods else ()
    then = {each for each in dated if query.asks_of(each.said_at) or query.asks_of_day_in(each.text, each.said_at)}
    if not then:
        return
    unrelated = meaning.unrelated if meaning else 0.0
    best = max((each.cosine for each in candidates if each.cosine is not None), default=unrelated)

    def fits(each: Candidate) -> bool:
        is_alike = each.cosine is not None and each.cosine - unrelated > _FITTING_SHARE * (best - unrelated)
        return is_alike or 0 < len(query.words) <= 2 * len(query.words_in(each.terms))

    first = [each for each in then if fits(each) or (each.question and each.tie >= LIKELY and fits(each.question))]
    others = max((each.logit for each in candidates if each not in then), default=-math.inf)
    lift = max(others + HAIR - min((each.logit for each in first), default=math.inf), 0.0)
    for each in first if lift else ():
        each.add("named_time", 1, lift)


def exact_first(candidates: Sequence[Candidate], query: Query) -> None:
    """What has the query's code, or is named by it, comes before all else, and brings its replies along."""
    give_way()
    own = {each: value for each in candidates if (value := query.exactness(each.text, each.source))}
    if not own:
        return
    tiers = {each: own.get(each.question, 0.0) for each in candidates if each.question and each.tie >= LIKELY}
    tiers |= {each: max(value, tiers.get(each, 0.0)) for each, value in own.items()}
    for tier in sorted(set(tiers.values()) - {0.0}):
        members = [each for each in candidates if tiers.get(each) == tier]
        below = max((each.logit for each in candidates if tiers.get(each, 0.0) < tier), default=-math.inf)
        lift = max(below + HAIR - min(each.logit for each in members), 0.0)
        for each in members:
            each.add("exact", tier, lift)
    most_exact = max(own.values())
    leader = best_first(each for each in own if own[each] == most_exact)[0]
    if (first := best_first(candidates)[0]) is not leader:
        leader.add("exact", own[leader], first.logit + HAIR - leader.logit)


def fit_to_lead(candidates: Sequence[Candidate]) -> None:
    """A reply does not lead a better match that it owes its place to. Nor does a pleasantry."""
    if not (ranked := best_first(candidates)):
        return
    first = ranked[0]
    leader = next((each for each in ranked if each.features["words"].value or not is_pleasantry(each.text)), first)
    if (question := leader.question) and question in candidates and question.matching > leader.matching:
        leader = question
    if leader is not first:
        leader.add("fit_to_lead", 1, first.logit + HAIR - leader.logit)


def reversals_beside(candidates: Sequence[Candidate], query: Query, talk_of: Callable[[Candidate], Talk]) -> None:
    """A later statement with the same words goes before an earlier one. One that takes it back goes right after it."""

    def may_reverse(later: Candidate, earlier: Candidate) -> bool:
        return later.said_at - earlier.said_at >= _LEAST_LATER[later.is_message and earlier.is_message] and not asks(
            later.text
        )

    ranked = best_first(candidates)
    taking_back = cache(lambda: [each for each in ranked if each.is_message and takes_back(each.text)])
    for earlier in [each for each in ranked[:_STATEMENTS] if not asks(each.text)]:
        words = query.words_in(earlier.terms)
        alike = [
            each
            for each in ranked[:_RIVALS]
            if 0 <= earlier.logit - each.logit <= _ALIKE_LOGITS[each.is_message and earlier.is_message]
            and may_reverse(each, earlier)
            and words
            and words <= query.words_in(each.terms)
            and all(_value(each, name) >= _value(earlier, name) for name in ("exact", "named_author", "named_time"))
        ]
        if alike:
            latest = max(alike, key=lambda each: each.said_at)
            latest.add("later_statement", 1, earlier.logit + HAIR / 2 - latest.logit)
        if not earlier.is_message or (not words and earlier.tie < LIKELY):
            continue
        # Few messages take anything back, and only for those is the conversation read.
        later = [each for each in taking_back() if may_reverse(each, earlier)]
        near = talk_of(earlier).continuing(LIKELY) if later else ()
        for each in later:
            if each.place[1] in near or 0 < len(words) <= 2 * sum(not one.isdisjoint(each.terms) for one in words):
                if each.logit < earlier.logit:
                    each.add("takes_it_back", 1, earlier.logit - HAIR / 4 - each.logit)
                break


def _value(candidate: Candidate, name: str) -> float:
    return candidate.features[name].value if name in candidate.features else 0.0


def keep_below(later: Sequence[Candidate], floor: float | None) -> None:
    """What a deeper search finds never passes what an earlier one gave, so that pages join up."""
    if floor is not None and (excess := max((each.logit for each in later), default=floor) - floor) > 0:
        for each in later:
            each.add("found_later", 1, -excess - HAIR)
