"""The text that BM25 sees.

Milvus only splits it into lower-case words, which every version does alike, so a reader's plain query matches the words
as written. Beside them stand their stems, through which our own queries also match other forms of a word. A stem is the
word's first letters without accents: that needs no dictionary and no guess at the language.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from rag_ingest_dagster.domain.chunks import IngestChunk

STEM_LETTERS = 5
MAX_KEYWORD_BYTES = 65_535
_CACHED_LETTERS = 40

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, and Hangul joins its particles on.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
_APOSTROPHES = "'’ʼ`"


@cache
def _words() -> re.Pattern[str]:
    # `\w` leaves out combining marks, which would cut a Hindi word, or a decomposed accent, into pieces.
    marks = "".join(chr(code) for code in range(0x300, 0x2000) if unicodedata.category(chr(code)).startswith("M"))
    letter = f"(?:[^\\W_{_UNSPACED}]|[{marks}])"
    # Within a Ukrainian word an apostrophe is a letter, and it is typed in several ways.
    inner_apostrophe = f"(?<=[бпвмфрдзгкхнжшчсБПВМФРДЗГКХНЖШЧС])[{_APOSTROPHES}](?=[яюєїЯЮЄЇ])"
    return re.compile(f"(?P<unspaced>[{_UNSPACED}]+)|{letter}(?:{letter}|{inner_apostrophe})*")


def _letters(text: str) -> str:
    return "".join(character for character in text if character.isalnum() and character not in _APOSTROPHES)


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str:
    bare = _letters(unicodedata.normalize("NFKD", word).casefold())
    # Numbers and codes are not inflected, and all of one matters.
    return bare[:STEM_LETTERS] if bare.isalpha() else bare


def stems(text: str) -> Iterator[tuple[str, int, int]]:
    """Each stem, with the start and end of its word. A script without spaces gives its pairs of characters."""
    for word in _words().finditer(text):
        if word.lastgroup:
            starts = range(word.start(), max(word.end() - 1, word.start() + 1))
            pairs = ((start, min(start + 2, word.end())) for start in starts)
            yield from ((pair, start, end) for start, end in pairs if (pair := _letters(text[start:end])))
        elif stem := _stem(word[0]):
            yield stem, word.start(), word.end()


def with_stems(text: str) -> str:
    return " ".join([text, *filter(None, map(_added_stems, text.split()))])


def _added_stems(token: str) -> str:
    # Words repeat, and long runs without a space would only fill the cache.
    return (_new_stems if len(token) <= _CACHED_LETTERS else _new_stems.__wrapped__)(token)


@lru_cache(maxsize=131_072)
def _new_stems(token: str) -> str:
    return " ".join(stem for stem, start, end in stems(token) if _is_new(stem, token, start, end))


def _is_new(stem: str, text: str, start: int, end: int) -> bool:
    """Whether Milvus would not find the stem by itself, as a whole word of the text."""
    return stem != text[start:end].lower() or bool(
        re.search(r"\w", text[max(start - 1, 0) : start] + text[end : end + 1])
    )


def keywords_of(chunk: IngestChunk) -> str:
    text = "\n".join(part for part in (chunk.title, chunk.section, chunk.text) if part)
    return with_stems(text).encode()[:MAX_KEYWORD_BYTES].decode(errors="ignore")
