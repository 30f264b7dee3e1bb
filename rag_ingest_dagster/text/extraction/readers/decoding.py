"""Bytes to text."""

import chardet

from rag_ingest_dagster.domain.errors import TerminalError

# These two are written in plain ASCII, so code or a formula can pass for them.
_NEVER_MEANT = ("hz", "utf-7")


def decode(data: bytes) -> str:
    """Line ends become `\\n`. A charset that HTML or XML declares is heeded, unless the bytes contradict it."""
    encoding = chardet.detect(
        data, max_bytes=len(data) or 1, prefer_superset=True, compat_names=False, exclude_encodings=_NEVER_MEANT
    )["encoding"]
    try:
        # chardet names no encoding for text with many control characters, such as a log in colour.
        text = data.decode(encoding, "replace") if encoding else data.decode()
    except UnicodeError:
        raise TerminalError("its text encoding cannot be told; save it as UTF-8") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
