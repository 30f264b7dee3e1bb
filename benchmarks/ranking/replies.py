"""Fits the small network that estimates which message each one answers."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.ranking import rooms
from rag_ingest_dagster.domain.conversations import Line
from rag_ingest_dagster.embedding.protocol import Embedder
from rag_ingest_dagster.searching.replies import pair_features, pairs_among

_HIDDEN = 16
_REACH = 30
_EPOCHS = 12
_BATCH = 256
_QUIET_SHARES = (0.1, 0.1, 0.3)


class Examples(NamedTuple):
    names: list[str]
    inputs: torch.Tensor
    """For each message, the features of itself and of those before it."""
    present: torch.Tensor
    right: torch.Tensor


def labelled_channels(folder: Path, embedder: Embedder) -> dict[str, list[list[Line]]]:
    events = rooms.read_events(folder)

    def embedded(events: Sequence[dict[str, Any]]) -> list[list[Line]]:
        texts = [f"{each['payload']['author_name']}:\n{each['payload']['text']}" for each in events]
        return rooms.channels(events, embedder.embed_documents(texts))

    return {"as written": embedded(events), "without names": embedded(rooms.without_names(events))}


def examples(channels: Sequence[Sequence[Line]], links: rooms.Links, *, quieter: bool) -> Examples:
    chance, inputs, present, right = random.Random(0), [], [], []
    shares = _QUIET_SHARES if quieter else ()
    for lines in (*channels, *(rooms.quieter(each, links, share, chance) for each in channels for share in shares)):
        for stretch in rooms.stretches(lines, chance):
            features, ids = pair_features([stretch]), [line.source_id for line in stretch]
            square = np.zeros((len(ids), len(ids), len(features)), dtype=np.float16)
            square[pairs_among(len(ids))] = np.stack(list(features.values()), axis=-1)
            rows = np.array([row for row, name in enumerate(ids) if name in links], dtype=int)
            columns = rows[:, None] - np.arange(_REACH + 1)
            inputs.append(square[rows[:, None], columns.clip(0)])
            present.append(columns >= 0)
            gold = np.array([[ids[max(each, 0)] in links[ids[row[0]]] for each in row] for row in columns], dtype=bool)
            gold = gold.reshape(columns.shape) & present[-1]
            # What answers a message from before the stretch opens a conversation within it.
            gold[:, 0] |= ~gold.any(axis=1)
            right.append(gold)
    return Examples(list(features), *(torch.from_numpy(np.concatenate(each)) for each in (inputs, present, right)))


def _log_chances(model: dict[str, Any], inputs: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    hidden, bias, output = (torch.as_tensor(model[name]) for name in ("hidden", "bias", "output"))
    return ((inputs.float() @ hidden + bias).relu() @ output).masked_fill(~present, -1e4).log_softmax(dim=1)


def fit(data: Examples) -> dict[str, Any]:
    torch.manual_seed(0)
    shapes = {"hidden": (len(data.names), _HIDDEN), "bias": (_HIDDEN,), "output": (_HIDDEN,)}
    model = {name: (torch.randn(shape) * 0.3).requires_grad_() for name, shape in shapes.items()}
    optimizer = torch.optim.AdamW(model.values(), weight_decay=0.02)
    steps = _EPOCHS * -(-len(data.inputs) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=steps)
    for _ in range(_EPOCHS):
        for batch in torch.randperm(len(data.inputs)).split(_BATCH):
            chances = _log_chances(model, data.inputs[batch], data.present[batch])
            optimizer.zero_grad()
            (-chances.masked_fill(~data.right[batch], -1e4).logsumexp(dim=1).mean()).backward()
            optimizer.step()
            schedule.step()
    rounded = {name: values.detach().double().numpy().round(3).tolist() for name, values in model.items()}
    return {"features": data.names, **rounded}


def accuracy(model: dict[str, Any], data: Examples, without: str | None = None) -> float:
    """The share of messages whose likeliest parent is a labelled one. `without` shuffles one feature among them."""
    inputs = data.inputs.clone()
    if without:
        column = data.names.index(without)
        inputs[..., column] = inputs[torch.randperm(len(inputs)), :, column]
    best = _log_chances(model, inputs, data.present).argmax(dim=1)
    return float(data.right[torch.arange(len(best)), best].float().mean())
