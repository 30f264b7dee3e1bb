"""Bytes to text."""

import charset_normalizer

from rag_ingest_dagster.domain.errors import TerminalError


def decode(data: bytes) -> str:
    match = charset_normalizer.from_bytes(data).best()
    if match is None:
        raise TerminalError("its text encoding cannot be told; save it as UTF-8")
    return str(match).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
