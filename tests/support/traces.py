"""Looks for words in every file of a home."""

import gzip

import pyarrow.parquet as pq


def files_holding(home, phrase):
    """The first two parts of each such file's path. Only the user's own originals in the bucket are passed over."""
    found = set()
    for file in home.settings.home.rglob("*"):
        parts = file.relative_to(home.settings.home).parts
        is_ours = file.is_file() and (parts[0] != "bucket" or parts[1] == ".uploads")
        # Without the zeros, UTF-16 is found too.
        if is_ours and phrase.lower().encode() in _contents(file).replace(b"\0", b"").lower():
            found.add(parts[:2])
    return sorted(found)


def _contents(file):
    try:
        data = file.read_bytes()
        if file.suffix == ".gz":
            return gzip.decompress(data)
        if file.suffix == ".parquet":
            values = (value for column in pq.ParquetFile(file).read().columns for value in column.to_pylist())
            return b"".join(each if isinstance(each, bytes) else str(each).encode() for each in values)
        return data
    except FileNotFoundError:
        return b""
