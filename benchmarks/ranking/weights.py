"""Fits the ranking's weights to the features that `explain` gives, and says what each feature is worth."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.ranking.asking import means, measures
from benchmarks.ranking.sets import Question
from rag_ingest_dagster.searching.matches import Matches

CANDIDATES = 100
_KIND_WEIGHTS = {"meetings": 1.5, "busy channels": 0.7, "busy channels, no names": 0.7}
_FIRST_PLACE = 0.15
"""What it counts that the first match is right, beside that the first ten are."""
_SHRINKING = 0.002
_FITTING_SHARE = 0.97
"""Of the questions that have an answer, this many are not told that nothing fits."""
_KEPT_SHARE, _THRESHOLD = 0.95, 0.1
"""Of the answers that a search finds, this many are to reach that relevance."""


class Examples(NamedTuple):
    questions: list[Question]
    ids: list[list[str]]
    values: torch.Tensor
    present: torch.Tensor
    right: torch.Tensor


def _past_the_first(question: Question, found: Matches) -> tuple[Question, Matches]:
    """The graph never changes the first match, so its weight is fitted on the rest."""
    return replace(question, answers=question.answers - {found[0].source_id}), Matches(found[1:])


def examples(asked: Sequence[tuple[Question, Matches]], names: Sequence[str]) -> Examples:
    asked = [_past_the_first(*each) if "expand" in each[0].options else each for each in asked]
    asked = [(question, found) for question, found in asked if question.answers or "expand" not in question.options]
    values = np.zeros((len(asked), CANDIDATES, len(names)), dtype=np.float32)
    present, right, ids = np.zeros(values.shape[:2], dtype=bool), np.zeros(values.shape[:2], dtype=bool), []
    for row, (question, found) in enumerate(asked):
        # The message that a question repeats is neither its answer nor a mistake.
        usable = [each for each in found if each.snippet != question.text.strip()]
        usable = [each for each in usable if "rerank" not in question.options or each.relevance is not None]
        ids.append([each.source_id for each in usable])
        for column, match in enumerate(usable):
            features = match.features or {}
            values[row, column] = [features[name].value if name in features else 0 for name in names]
            present[row, column] = True
            right[row, column] = match.source_id in question.answers and ids[-1].index(match.source_id) == column
    return Examples([question for question, _ in asked], ids, *map(torch.from_numpy, (values, present, right)))


def _logits(data: Examples, weights: torch.Tensor) -> torch.Tensor:
    return (data.values @ weights).masked_fill(~data.present, -40)


def fit(data: Examples, start: torch.Tensor, used: torch.Tensor, steps: int = 120) -> torch.Tensor:
    """A right match is to be in the first ten, and likelier than all others and than none, whose log-odds are 0."""
    counts = Counter(each.kind for each in data.questions)
    worth = torch.tensor([_KIND_WEIGHTS.get(each.kind, 1) / counts[each.kind] for each in data.questions])
    wanted = torch.tensor([min(len(each.answers), 10) for each in data.questions])
    worth *= data.right.any(dim=1) | (wanted == 0)
    weights = start.clone().requires_grad_()
    optimizer = torch.optim.Adam([weights], 0.3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        logits = _logits(data, weights * used)
        tenth = logits.topk(11).values[:, -2:].mean(dim=1, keepdim=True)
        recall = (torch.sigmoid((logits - tenth) * 1.5) * data.right).sum(dim=1) / wanted.clamp(min=1)
        good = logits.masked_fill(~data.right, -80).logsumexp(dim=1) * (wanted > 0)
        first = good - torch.nn.functional.softplus(logits.logsumexp(dim=1))
        optimizer.zero_grad()
        (_SHRINKING * weights.square().sum() / 2 - (worth * (recall + _FIRST_PLACE * first)).sum()).backward()
        optimizer.step()
        schedule.step()
    return weights.detach() * used


def quality(data: Examples, weights: torch.Tensor) -> dict[tuple[str, str], tuple[float, int]]:
    orders = _logits(data, weights).argsort(dim=1, descending=True).tolist()
    return means(
        (question, measures(question, [[name] for name in dict.fromkeys(ids[at] for at in order if at < len(ids))]))
        for question, ids, order in zip(data.questions, data.ids, orders, strict=True)
    )


def least_fitting_logit(data: Examples, weights: torch.Tensor) -> float:
    plain = torch.tensor([bool(each.answers and not each.options) for each in data.questions])
    return float(_logits(data, weights).max(dim=1).values[plain].quantile(1 - _FITTING_SHARE))


def fit_relevance(asked: Sequence[tuple[Question, Matches]]) -> dict[str, float]:
    """Tells the best answer to a question from the best that a question with no answer gets."""
    best, labels = [], []
    for question, found in asked:
        judged = [each.features for each in found if each.features and "matching" in each.features]
        if question.answers:
            judged = [each.features for each in found[:10] if each.source_id in question.answers and each.features]
        if judged := [[1, each["reranker"].value, each["matching"].value] for each in judged if "matching" in each]:
            best.append(judged + judged[-1:] * (CANDIDATES - len(judged)))
            labels.append(float(bool(question.answers)))
    values, right, weights = torch.tensor(best), torch.tensor(labels), torch.tensor([0.0, 0.5, 1.0], requires_grad=True)
    optimizer = torch.optim.Adam([weights], 0.1)
    for _ in range(400):
        optimizer.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits((values @ weights).max(dim=1).values, right)
        (loss + 0.002 * weights[1:].square().sum()).backward()
        optimizer.step()
    fitted = weights.detach()
    lowest_kept = (values @ fitted).max(dim=1).values[right > 0].quantile(1 - _KEPT_SHARE)
    fitted[0] += torch.logit(torch.tensor(_THRESHOLD)) - lowest_kept
    return dict(zip(("base", "reranker", "matching"), fitted.double().numpy().round(2).tolist(), strict=True))
