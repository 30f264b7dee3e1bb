"""Estimates which earlier message each one answers, where the chat does not say."""

import re
from collections.abc import Sequence
from functools import lru_cache
from statistics import median

import numpy as np
from numpy.typing import NDArray

from rag_ingest_dagster.domain.clock import SECOND
from rag_ingest_dagster.domain.conversations import Line
from rag_ingest_dagster.searching.weights import fitted
from rag_ingest_dagster.searching.wording import asks, telling_terms

Array = NDArray[np.float32]

_WORD = re.compile(r"\w{2,}")
# Many chats give times to the minute.
_LEAST_SECONDS = 60
_PACE_LINES = 5
_RECENT_LINES = 15


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


def _who_names_whom(lines: Sequence[Line], authors: NDArray[np.intp]) -> NDArray[np.bool_]:
    """For each line and author, whether the line has a word of that author's name."""
    called: dict[str, int] = {}
    for line, author in zip(lines, authors, strict=True):
        called |= dict.fromkeys(_words(line.author_name or ""), author)
    names = np.zeros((len(lines), authors.max() + 1), dtype=bool)
    for row, line in enumerate(lines):
        names[row, [called[word] for word in called.keys() & _words(line.text)]] = True
    names[np.arange(len(lines)), authors] = False
    return names


def _shared_words(lines: Sequence[Line]) -> Array:
    """A word counts for less the more of these lines have it."""
    columns: dict[str, int] = {}
    having = [[columns.setdefault(term, len(columns)) for term in telling_terms(line.text)] for line in lines]
    has = np.zeros((len(lines), len(columns)), dtype=np.float32)
    for row, terms in enumerate(having):
        has[row, terms] = 1
    return np.log1p((has * 2 / has.sum(axis=0)) @ has.T)


def _likeness(lines: Sequence[Line], earlier: NDArray[np.bool_]) -> Array:
    """In standard deviations among these lines, so that it means the same with every model."""
    vectors = np.array([line.vector for line in lines])
    cosines = vectors @ vectors.T
    pairs = cosines[earlier]
    return np.clip((cosines - pairs.mean()) / (pairs.std() + 0.02), -3, 3)


def pair_features(lines: Sequence[Line]) -> dict[str, Array]:
    """For two or more lines in order. Row i, column j says how i stands to j; the diagonal is "it opens a talk"."""
    count = len(lines)
    numbers: dict[str | None, int] = {}
    authors = np.array([numbers.setdefault(line.author, len(numbers)) for line in lines])
    place = np.arange(count)
    distance = place[:, None] - place
    earlier, same = distance > 0, authors[:, None] == authors
    seconds = np.array([(line.sent_at - lines[0].sent_at) / SECOND for line in lines])
    # Gaps count against the room's own pace, since a quiet channel answers in an hour and a busy one in a minute.
    pace = median((seconds[1:] - seconds[np.maximum(place[1:] - _PACE_LINES, 0)]).tolist()) + _LEAST_SECONDS
    gap = np.log1p(np.abs(seconds[:, None] - seconds) / pace)
    names = _who_names_whom(lines, authors)
    naming = names[:, authors]
    own_last = np.where(earlier & same, place, -1).max(axis=1)
    own_next = np.where(earlier.T & same, place, count).min(axis=1)
    has_spoken = own_last >= 0
    asking = np.array([asks(line.text) for line in lines])
    length = np.log1p([len(line.text) for line in lines]) / 4
    its_latest = own_next >= place[:, None]
    speakers = (earlier & its_latest & (distance <= _RECENT_LINES)).sum(axis=1) / np.clip(place, 1, _RECENT_LINES)
    of_pair = {
        "distance": np.log1p(np.abs(distance)),
        "adjacent": distance == 1,
        "gap": gap,
        "same author": same,
        "names its author": naming,
        "is named by it": naming.T,
        "both name one person": names @ names.T,
        "named its author last time": naming[own_last] & has_spoken[:, None],
        "shared words": _shared_words(lines),
        "likeness": _likeness(lines, earlier),
        "it is its author's latest": its_latest,
        "it came since the writer spoke": (place > own_last[:, None]) & has_spoken[:, None],
        "it followed the writer": np.log1p(np.clip(place - own_last[:, None], 0, None)) * has_spoken[:, None],
    }
    of_line = {
        "asks": asking,
        "length": length,
        "names anybody": names.any(axis=1),
        "has spoken": has_spoken,
        "silence of its author": gap[place, own_last] * has_spoken,
        "pause before it": gap[place, np.maximum(place - 1, 0)],
    }
    features = {name: values * earlier for name, values in of_pair.items()}
    features |= {f"the earlier one: {name}": values * earlier for name, values in of_line.items()}
    of_line |= {"speakers": speakers, "lines before it": np.log1p(np.minimum(place, _RECENT_LINES))}
    features |= {name: values[:, None] for name, values in of_line.items()} | {"opens": distance == 0}
    table = np.empty((len(features), count, count), dtype=np.float32)
    for square, values in zip(table, features.values(), strict=True):
        square[:] = values
    return dict(zip(features, table, strict=True))


def parent_chances(lines: Sequence[Line]) -> Array:
    """Row i gives the chance that i answers each earlier line, and on the diagonal that it answers none of them."""
    if len(lines) < 2:
        return np.eye(len(lines), dtype=np.float32)
    features, model = pair_features(lines), fitted()["replies"]
    inputs = np.array([features[name] for name in model["features"]]).reshape(len(features), -1)
    logits = (np.maximum(inputs.T @ model["hidden"] + model["bias"], 0) @ model["output"]).reshape(len(lines), -1)
    logits = np.where(np.tri(len(lines), dtype=bool), logits, -np.inf)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
