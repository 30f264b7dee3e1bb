"""The header that is embedded with a document's first passages: who wrote a message, or what a document is called."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rag_ingest_dagster.domain.text import Passage, Tokenizer

_MAX_TOKENS = 32
# With every passage, a new title would embed a whole book again. Keywords have it for all of them.
_HEADED_PASSAGES = 4
# Tokens do not quite add up across a join.
_SLACK = 2
_MARKUP = re.compile(r"[#*_\s]*")


class Headers:
    """A header never moves a cut, and takes only the room that its passage leaves in the model's window."""

    def __init__(self, tokenizer: Tokenizer, window: int) -> None:
        self._tokenizer, self._window = tokenizer, window
        self._token_ends: dict[str, list[int]] = {}

    def put_on(self, passages: Sequence[Passage], header: str | None) -> list[Passage]:
        if not header:
            return list(passages)
        if header not in self._token_ends:
            self._token_ends[header] = [end for _, end in self._tokenizer.offsets(header)]
        headed = (self._headed(passage, header, self._token_ends[header]) for passage in passages[:_HEADED_PASSAGES])
        return [*headed, *passages[_HEADED_PASSAGES:]]

    def _headed(self, passage: Passage, header: str, ends: list[int]) -> Passage:
        tokens = min(len(ends), _MAX_TOKENS, self._window - passage.tokens - _SLACK)
        if tokens <= 0 or _MARKUP.sub("", passage.text, count=1).partition("\n")[0].strip() == header:
            return passage
        return replace(passage, header=header[: ends[tokens - 1]], tokens=passage.tokens + tokens)
