"""Estimates which earlier message each one answers, where the chat does not say."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from statistics import median
from typing import Any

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
_STRETCHES_AT_ONCE = 12
_MULTIPLICATIONS_AT_ONCE = 250_000


def _product(left: Array, right: Array) -> Array:
    """OpenBLAS gives a larger product, or one of an array with itself, to threads that then spin on the other cores."""
    rows = max(_MULTIPLICATIONS_AT_ONCE // max(right.size, 1), 1)
    return np.concatenate([left[start : start + rows].copy() @ right for start in range(0, len(left), rows)])


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


@lru_cache(maxsize=128)
def pairs_among(count: int) -> tuple[NDArray[np.intp], ...]:
    """For each line in turn, its place beside that of each line before it, and last beside its own."""
    return np.tril_indices(count)


def _who_names_whom(lines: Sequence[Line]) -> NDArray[np.bool_]:
    """For each two lines, whether the first has a word of the name of the second's author, who is somebody else."""
    naming = np.zeros((len(lines), len(lines)), dtype=bool)
    called = {word: line.author for line in lines if line.author_name for word in _words(line.author_name)}
    for row, line in enumerate(lines if called else ()):
        if named := {called[word] for word in called.keys() & _words(line.text)} - {line.author}:
            naming[row] = [each.author in named for each in lines]
    return naming


def _shared_words(lines: Sequence[Line]) -> Array:
    """A word counts for less the more of these lines have it."""
    terms = [telling_terms(line.text) for line in lines]
    columns = {term: column for column, term in enumerate(frozenset[str]().union(*terms))}
    has = np.zeros((len(lines), len(columns)), dtype=np.float32)
    has[np.arange(len(lines)).repeat(list(map(len, terms))), list(map(columns.__getitem__, chain(*terms)))] = 1
    return _product(has * (2 / has.sum(axis=0)), has.T)


def _within(lines: Sequence[Line]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What can only be worked out one stretch at a time: for each of its pairs, and for each of its lines."""
    later, earlier = pairs_among(len(lines))
    naming, vectors = _who_names_whom(lines), np.array([line.vector for line in lines])
    cosines = _product(vectors, vectors.T)[later, earlier]
    others = cosines[later > earlier]
    mean = others.sum() / len(others)
    latest: dict[str | None, int] = {}
    own_last, own_next = [-1] * len(lines), [len(lines)] * len(lines)
    for place, line in enumerate(lines):
        if line.author in latest:
            own_last[place], own_next[latest[line.author]] = latest[line.author], place
        latest[line.author] = place
    seconds = [(line.sent_at - lines[0].sent_at) / SECOND for line in lines]
    # Gaps count against the room's own pace, since a quiet channel answers in an hour and a busy one in a minute.
    pace = median(seconds[at] - seconds[max(at - _PACE_LINES, 0)] for at in range(1, len(lines))) + _LEAST_SECONDS
    of_pair = {
        "later": later,
        "earlier": earlier,
        "names": naming[later, earlier],
        "named": naming[earlier, later],
        "both name": (naming @ naming.T)[later, earlier],
        "named last": naming[own_last][later, earlier],
        "shared": _shared_words(lines)[later, earlier],
        # In standard deviations among these lines, so that it means the same with every model.
        "likeness": (cosines - mean) / (np.sqrt((others - mean) @ (others - mean) / len(others)) + 0.02),
    }
    of_line = {
        "place": range(len(lines)),
        "author": [latest[line.author] for line in lines],
        "own last": own_last,
        "own next": own_next,
        "time": [each / pace for each in seconds],
        "asks": [asks(line.text) for line in lines],
        "length": [len(line.text) for line in lines],
        "names anybody": naming.any(axis=1).tolist(),
    }
    return of_pair, of_line


def pair_features(stretches: Sequence[Sequence[Line]]) -> dict[str, Any]:
    """A value for each of the `pairs_among` each stretch's lines, of which it has two or more.

    A line beside itself stands for "it opens a talk".
    """
    of_pairs, of_lines = zip(*map(_within, stretches), strict=True)
    pair = {name: np.concatenate([each[name] for each in of_pairs]) for name in of_pairs[0]}
    line = {name: np.array(list(chain(*(each[name] for each in of_lines)))) for name in of_lines[0]}
    place, own_last, time = line["place"], line["own last"], line["time"]
    row = np.arange(len(place))
    distance = pair["later"] - pair["earlier"]
    later = row.repeat(place + 1)
    earlier, apart, has_spoken = later - distance, distance > 0, own_last >= 0
    its_latest = line["own next"][earlier] >= pair["later"]
    since_writer = (pair["earlier"] - own_last[later]).clip(0) * has_spoken[later]
    of_pair = {
        "distance": np.log1p(distance, dtype=np.float32),
        "adjacent": distance == 1,
        "gap": np.log1p(np.abs(time[later] - time[earlier]), dtype=np.float32),
        "same author": line["author"][later] == line["author"][earlier],
        "names its author": pair["names"],
        "is named by it": pair["named"],
        "both name one person": pair["both name"],
        "named its author last time": pair["named last"] & has_spoken[later],
        "shared words": np.log1p(pair["shared"]),
        "likeness": pair["likeness"].clip(-3, 3),
        "it is its author's latest": its_latest,
        "it came since the writer spoke": since_writer > 0,
        "it followed the writer": np.log1p(since_writer, dtype=np.float32),
    }
    of_line = {
        "asks": line["asks"],
        "length": np.log1p(line["length"]) / 4,
        "names anybody": line["names anybody"],
        "has spoken": has_spoken,
        "silence of its author": np.log1p(np.abs(time - time[row - (place - own_last) * has_spoken])),
        "pause before it": np.log1p(np.abs(time - time[row - (place > 0)])),
    }
    features = {name: values * apart for name, values in of_pair.items()}
    features |= {f"the earlier one: {name}": values[earlier] * apart for name, values in of_line.items()}
    of_line["speakers"] = np.bincount(later, apart & its_latest & (distance <= _RECENT_LINES)) / place.clip(
        1, _RECENT_LINES
    )
    of_line["lines before it"] = np.log1p(np.minimum(place, _RECENT_LINES))
    return features | {name: values[later] for name, values in of_line.items()} | {"opens": ~apart}


def parent_chances(stretches: Sequence[Sequence[Line]]) -> Iterator[Array]:
    """For each stretch, a square whose row i gives the chance that line i answers each earlier line."""
    for start in range(0, len(stretches), _STRETCHES_AT_ONCE):
        some = stretches[start : start + _STRETCHES_AT_ONCE]
        chances = _chances([each for each in some if len(each) > 1])
        for lines in some:
            square = np.zeros((len(lines), len(lines)), dtype=np.float32)
            if len(lines) > 1:
                square[pairs_among(len(lines))] = next(chances)
                np.fill_diagonal(square, 0)
            yield square


def _chances(stretches: Sequence[Sequence[Line]]) -> Iterator[Array]:
    """All at once, since a call of NumPy costs more than its work on one stretch."""
    features, model = pair_features(stretches), fitted()["replies"]
    inputs = np.array([features[name] for name in model["features"]], dtype=np.float32).T
    logits = _product(np.maximum(_product(inputs, model["hidden"]) + model["bias"], 0), model["output"])
    sizes = np.concatenate([np.arange(1, len(lines) + 1) for lines in stretches])
    starts = sizes.cumsum() - sizes
    odds = np.exp(logits - np.maximum.reduceat(logits, starts).repeat(sizes))
    chances = (odds / np.add.reduceat(odds, starts).repeat(sizes)).astype(np.float32)
    ends = np.cumsum([0, *(len(lines) * (len(lines) + 1) // 2 for lines in stretches)])
    yield from (chances[start:end] for start, end in pairwise(ends))
