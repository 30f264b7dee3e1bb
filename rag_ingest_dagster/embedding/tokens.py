"""Limits in tokens, and a stand-in tokenizer for embedders that bring none."""

import re
from collections.abc import Sequence

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Tokenizer

_WORD_PIECE = re.compile(r"[0-9A-Za-z]{1,6}|[\u00c0-\u052f]{1,3}|\S")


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
