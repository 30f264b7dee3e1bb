"""Tokenizers: a model's own, and a stand-in for embedders that bring none."""

import re
from collections.abc import Sequence
from pathlib import Path

import tokenizers

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Tokenizer
from rag_ingest_dagster.embedding.lazy import Lazy

# An encoding takes about 100 bytes a token, so a long list of texts is not encoded all at once.
_TEXTS_AT_ONCE = 1024
_WORD_PIECE = re.compile(r"[0-9A-Za-z]{1,6}|[\u00c0-\u052f]{1,3}|\S")


class ModelTokenizer:
    """A `tokenizer.json`, read on first use."""

    def __init__(self, file: Path) -> None:
        self.load = Lazy(lambda: _read(file))

    def count(self, texts: Sequence[str]) -> list[int]:
        return [
            len(encoding)
            for start in range(0, len(texts), _TEXTS_AT_ONCE)
            for encoding in self._encode(texts[start : start + _TEXTS_AT_ONCE])
        ]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        return self.load().encode(text, add_special_tokens=False).offsets

    def inputs(self, texts: Sequence[str], prompt: str, limit: int, *, cut: bool) -> list[list[int]]:
        """The ids that the model reads, with prompt and special tokens. Over `limit`, a text is cut or refused."""
        tokenizer = self.load()
        room = limit - tokenizer.num_special_tokens_to_add(is_pair=False)
        rows = []
        for encoding in self._encode([prompt + text for text in texts]):
            if len(encoding) > room:
                if not cut:
                    raise too_long(len(encoding), room)
                encoding.truncate(room)
            rows.append(tokenizer.post_process(encoding).ids)
        return rows

    def _encode(self, texts: Sequence[str]) -> list[tokenizers.Encoding]:
        return self.load().encode_batch_fast(list(texts), add_special_tokens=False)


def _read(file: Path) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer.from_file(str(file))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class WordTokenizer:
    """Words in pieces about as long as a model's: six Latin letters, three Cyrillic ones, one sign of anything else."""

    def count(self, texts: Sequence[str]) -> list[int]:
        return [len(_WORD_PIECE.findall(text)) for text in texts]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        return [match.span() for match in _WORD_PIECE.finditer(text)]


def too_long(tokens: int, limit: int) -> TerminalError:
    return TerminalError(f"a text of {tokens} tokens is over the model's limit of {limit}; lower RAG_CHUNK_TOKENS")


def refuse_long(texts: Sequence[str], tokenizer: Tokenizer, limit: int) -> None:
    if (longest := max(tokenizer.count(texts), default=0)) > limit:
        raise too_long(longest, limit)


def cut_to(text: str, tokenizer: Tokenizer, limit: int) -> str:
    offsets = tokenizer.offsets(text)
    return text[: offsets[limit - 1][1]] if len(offsets) > limit else text
