"""Bytes to text."""

import charset_normalizer
from charset_normalizer.utils import any_specified_encoding

from rag_ingest_dagster.domain.errors import TerminalError

# Among all encodings, Spanish is often taken for Czech and short Ukrainian for Japanese.
_EXPECTED = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "koi8_u", "cp866"]


def decode(data: bytes, *, markup: bool = False) -> str:
    """Markup may declare any encoding; prose that mentions one declares nothing."""
    declared = any_specified_encoding(data) if markup else None
    # Pages that declare Latin-1 mean cp1252, as browsers have it.
    candidates = [*_EXPECTED, declared] if declared and declared != "latin_1" else _EXPECTED
    match = charset_normalizer.from_bytes(
        data, cp_isolation=candidates, preemptive_behaviour=markup, language_threshold=0.3
    ).best()
    if match is None:
        raise TerminalError("its text encoding cannot be told; save it as UTF-8")
    return str(match).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
