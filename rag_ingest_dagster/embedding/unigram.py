"""Tokenizes a few words without loading a large Unigram vocabulary, whose trie takes most of a second to build.

Every `rag-ingest search` is a new process, and would pay that second and 300 MB for its one query.

A word can only be made of its own substrings. Those are looked up in a sorted, memory-mapped table, and a tokenizer
with just the pieces found gives the same tokens as the whole one.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

_SHELL = "unigram.json"
_PIECES = "unigram.pieces.npy"
_ENTRIES = "unigram.entries.npy"


def write_table(definition: dict[str, Any], folder: Path) -> None:
    """Writes nothing for another kind of tokenizer."""
    model = definition["model"]
    if model["type"] != "Unigram" or model.get("byte_fallback") or model["unk_id"] is None:
        return
    vocabulary = model["vocab"]
    ids = {piece.encode(): token for token, (piece, _) in enumerate(vocabulary)}
    pieces = sorted(ids)
    entries = [(ids[piece], vocabulary[ids[piece]][1]) for piece in pieces]
    np.save(folder / _PIECES, np.array(pieces))
    np.save(folder / _ENTRIES, np.array(entries, dtype=[("id", "<i4"), ("score", "<f8")]))
    shell = {
        "normalizer": definition["normalizer"],
        "pre_tokenizer": definition["pre_tokenizer"],
        "added": [token["content"] for token in definition["added_tokens"]],
        "longest": max(len(piece) for piece, _ in vocabulary),
        "unknown_id": model["unk_id"],
        "unknown": vocabulary[model["unk_id"]][0],
        "least_score": min(score for _, score in vocabulary),
    }
    (folder / _SHELL).write_text(json.dumps(shell), encoding="utf-8")


class PieceTable:
    def __init__(self, folder: Path) -> None:
        self._shell = json.loads((folder / _SHELL).read_bytes())
        self._pieces = np.load(folder / _PIECES, mmap_mode="r")
        self._entries = np.load(folder / _ENTRIES, mmap_mode="r")
        stages = {stage: self._shell[stage] for stage in ("normalizer", "pre_tokenizer")}
        no_model = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
        self._stages = tokenizers.Tokenizer.from_str(json.dumps({**stages, "model": no_model}))

    @classmethod
    def open(cls, folder: Path) -> "PieceTable | None":
        return cls(folder) if (folder / _SHELL).exists() else None

    def encode(self, words: Sequence[str]) -> list[list[int]] | None:
        """None if a word spells out a special token, which only the whole tokenizer knows how to match."""
        normalizer, pre_tokenizer = self._stages.normalizer, self._stages.pre_tokenizer
        normal = [normalizer.normalize_str(word) for word in words] if normalizer else words
        everything = " ".join([*words, *normal])
        if any(token in everything for token in (*self._shell["added"], self._shell["unknown"], "\0")):
            return None
        parts = [[part for part, _ in pre_tokenizer.pre_tokenize_str(word)] for word in normal]
        ids, model = self._model_for({part for word in parts for part in word})
        return [[ids[token.id] for part in word for token in model.tokenize(part)] for word in parts]

    def _model_for(self, parts: set[str]) -> tuple[list[int], Any]:
        substrings = {
            part[start:end].encode()
            for part in parts
            for start in range(len(part))
            for end in range(start + 1, min(start + self._shell["longest"], len(part)) + 1)
        }
        # Cast to the table's type, or numpy would cast the whole table to theirs.
        wanted = np.array([piece for piece in substrings if len(piece) <= self._pieces.itemsize], self._pieces.dtype)
        places = np.minimum(self._pieces.searchsorted(wanted), len(self._pieces) - 1)
        present = self._pieces[places] == wanted
        entries = self._entries[places[present]]
        found = zip(map(bytes.decode, wanted[present].tolist()), entries["score"].tolist(), strict=True)
        # An unknown character is scored from the vocabulary's least score, so that has to be present.
        vocabulary = [(self._shell["unknown"], self._shell["least_score"]), *found]
        return [self._shell["unknown_id"], *entries["id"].tolist()], tokenizers.models.Unigram(vocabulary, 0, False)
