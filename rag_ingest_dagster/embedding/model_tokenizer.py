"""A model's own tokenizer, from its folder in the cache."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import tokenizers
from more_itertools import chunked, flatten

from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.tokens import too_long
from rag_ingest_dagster.embedding.unigram import PieceTable, write_table

_DEFINITION = "tokenizer.json"
_TRAITS = "tokenizer.traits.json"

_TEXTS_AT_ONCE = 1024
# About 50 MB. Words are weighed in characters, each with a fixed cost on top.
_REMEMBERED_WEIGHT = 6_000_000
_WORD_WEIGHT = 24
# By then the piece table has cost about half as much time as loading the whole vocabulary.
_TABLE_WEIGHT = 500_000
# What a call of the table costs beside its words.
_CALL_WEIGHT = 120

_SPLIT_AT_SPACES = {"WhitespaceSplit", "Whitespace", "BertPreTokenizer"}
_KEEP_SPACES = {"Precompiled", "BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "StripAccents"}


@dataclass(frozen=True)
class _Traits:
    opening: list[int]
    closing: list[int]
    by_word: bool
    """Whether a text's tokens are those of its words, one after the other.

    The one known exception is a word that opens with a joiner and an accent, where SentencePiece drops the accent.
    """


def save_tokenizer(serialized: str, folder: Path) -> None:
    """Takes the content of a `tokenizer.json`."""
    tokenizer = tokenizers.Tokenizer.from_str(serialized)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / _DEFINITION), pretty=False)
    definition = json.loads(tokenizer.to_str())
    sample = tokenizer.encode("a")
    own = [place for place, sequence in enumerate(sample.sequence_ids) if sequence is not None]
    traits = _Traits(sample.ids[: own[0]], sample.ids[own[-1] + 1 :], _works_by_word(definition))
    (folder / _TRAITS).write_text(json.dumps(asdict(traits)), encoding="utf-8")
    if traits.by_word:
        write_table(definition, folder)


def _works_by_word(definition: dict[str, Any]) -> bool:
    def steps(stage: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
        return stage.get(key, [stage]) if stage else []

    splitters = steps(definition["pre_tokenizer"], "pretokenizers")
    return (
        bool(splitters)
        and splitters[0]["type"] in _SPLIT_AT_SPACES
        and all(step.get("prepend_scheme") == "always" for step in splitters[1:])
        and all(step["type"] in _KEEP_SPACES for step in steps(definition["normalizer"], "normalizers"))
        and all(len(token["content"].split()) == 1 for token in definition["added_tokens"])
    )


class ModelTokenizer:
    """Most words have been seen before, and chunking and embedding see the same ones, so their tokens are kept."""

    def __init__(self, folder: Path) -> None:
        self.load = Lazy(lambda: tokenizers.Tokenizer.from_file(str(folder / _DEFINITION)))
        self._traits = Lazy(lambda: _Traits(**json.loads((folder / _TRAITS).read_bytes())))
        self._table = Lazy(lambda: PieceTable.open(folder))
        self._words: dict[str, tuple[int, ...]] = {}
        self._weight = 0

    def count(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self.ids(texts)]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        return self.load().encode(text, add_special_tokens=False).offsets

    def inputs(self, texts: Sequence[str], prompt: str, limit: int, *, cut: bool) -> list[list[int]]:
        """The ids that the model reads, with prompt and special tokens. Over `limit`, a text is cut or refused."""
        traits = self._traits()
        room = limit - len(traits.opening) - len(traits.closing)
        rows = []
        for ids in self.ids([prompt + text for text in texts]):
            if len(ids) > room and not cut:
                raise too_long(len(ids), room)
            rows.append(traits.opening + ids[:room] + traits.closing)
        return rows

    def ids(self, texts: Sequence[str]) -> Iterator[list[int]]:
        """Without special tokens."""
        encode = self._word_by_word if self._traits().by_word else self._whole
        for some in chunked(texts, _TEXTS_AT_ONCE):
            yield from encode(some)

    def _whole(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.load().encode_batch_fast(list(texts), add_special_tokens=False)]

    def _word_by_word(self, texts: Sequence[str]) -> list[list[int]]:
        if self._weight > _REMEMBERED_WEIGHT:
            # Replaced and not cleared, as another thread may be reading it.
            self._words, self._weight = {}, 0
        known = self._words
        # Normalizers disagree on the rarer kinds of white space, so those stay inside their words.
        split = [text.replace("\n", " ").split(" ") for text in texts]
        if new := list({word for words in split for word in words if word not in known}):
            self._weight += sum(map(len, new)) + _WORD_WEIGHT * len(new) + _CALL_WEIGHT
            known.update(zip(new, map(tuple, self._new_words(new)), strict=True))
        return [list(chain.from_iterable(map(known.__getitem__, words))) for words in split]

    def _new_words(self, words: list[str]) -> list[list[int]]:
        table = None if self.load.ready or self._weight > _TABLE_WEIGHT else self._table()
        return (table and table.encode(words)) or list(flatten(map(self._whole, chunked(words, _TEXTS_AT_ONCE))))
