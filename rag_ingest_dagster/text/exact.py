"""Things that are asked for exactly: codes, titles and file names. BM25 would see only their parts.

So each also gets one term of its own among a row's keywords, a hash that any tokenizer leaves whole.
"""

import re
import unicodedata
import zlib

from rag_ingest_dagster.domain.chunks import IngestChunk

_JOINERS = r"\-‐‑_./\\@:+#"
# Possessive, so that a long word with no joiner is read once.
_COMPOUND = re.compile(rf"(?<![^\W_])[^\W_]++(?>[{_JOINERS}]++[^\W_]++)++")
_TELLING = re.compile(r"[\d@_/\\]|\w\w\.\w\w")
_VERSION_MARK = re.compile(r"^v(?=\d)")
_EXTENSION = re.compile(r"\.\w{1,5}$")
_WORD = re.compile(r"[^\W_]+|(?<=\w)[+#]+(?!\w)")
# Short rows with a title's words would crowd out the long first passage that it heads, where those words are rare.
_NAME_WEIGHT = 4


def plain_hyphens(text: str) -> str:
    return text.replace("‐", "-").replace("‑", "-")


def codes(text: str) -> set[str]:
    """Runs such as `INV-2024-001`, `v2.3.1`, `ada@example.org` and `/etc/app.conf`, but not `well-known`."""
    found = (code for code in _COMPOUND.findall(text) if _TELLING.search(code))
    return {_VERSION_MARK.sub("", plain_hyphens(code.casefold())) for code in found}


def plain_name(name: str) -> str:
    """Without its case and punctuation."""
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", name).casefold()))


def names_of(chunk: IngestChunk) -> set[str]:
    """What its document is called: its title, and its file's name with and without the extension."""
    names = [name for name in (chunk.title, chunk.file_name) if name]
    if chunk.kind == "media" and names:
        names += [chunk.source_id, *(_EXTENSION.sub("", name) for name in names)]
    return set(filter(None, map(plain_name, names)))


def term(thing: str) -> str:
    """A clash only adds a candidate, which a search then reads."""
    return f"x{zlib.crc32(thing.encode()):08x}"


def terms_of_chunk(chunk: IngestChunk, text: str) -> list[str]:
    names = names_of(chunk) if chunk.chunk_index == 0 else ()
    return [*map(term, sorted(codes(text))), *(term(f"name {name}") for name in sorted(names))]


def terms_of_query(query: str) -> list[str]:
    return [*map(term, sorted(codes(query))), *[term(f"name {plain_name(query)}")] * _NAME_WEIGHT]
