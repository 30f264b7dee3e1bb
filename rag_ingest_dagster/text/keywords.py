"""The text that BM25 sees.

Milvus only splits it into lower-case words, which every version does alike, so a reader's plain query matches the words
as written. Beside them stand their stems, through which our own queries also match other forms of a word. A stem is the
word's first letters, without accents or a common ending: that needs no dictionary and no guess at the language.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.text import exact
from rag_ingest_dagster.text.stop_words import is_stop_word

STEM_LETTERS = 5
MAX_KEYWORD_BYTES = 65_535
NO_WORDS = "0nowords0"
"""Stands in a row that has none, as a confidential one. A server may crash again and again on empty BM25 text."""
_CACHED_LETTERS = 40
# An exact term counts this many times in a query, so that near twins do not crowd its row out of the candidates.
_EXACT_WEIGHT = 3

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, and Hangul joins its particles on.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
# What a short word's forms differ in: game, games, gaming; pera, peras. Three letters stay. Taking Ukrainian endings
# off as well joined too many unrelated words.
_ENDING = re.compile(r"(?<=...)(?:(?<=([bdgmnprt]))\1(?:ing|ed)|ing|ed|ie[sd]|[aeo]?(?<!s)s|[aeoy])$")
_APOSTROPHES = "'’ʼ`"
_RAISED, _NOT_RAISED = re.compile("[⁰¹²³⁴-⁹]"), re.compile("[^⁰¹²³⁴-⁹]+")
_UNIT_LETTERS = 2


@cache
def _marks() -> str:
    """`\\w` leaves out combining marks, which would cut a Hindi word, or a decomposed accent, into pieces."""
    return "".join(chr(code) for code in range(0x300, 0x2000) if unicodedata.category(chr(code)).startswith("M"))


@cache
def _gaps() -> re.Pattern[str]:
    return re.compile(f"[^\\w{_marks()}]+")


@cache
def _words() -> re.Pattern[str]:
    letter = f"(?:[^\\W_{_UNSPACED}]|[{_marks()}])"
    # Within a Ukrainian word an apostrophe is a letter, and it is typed in several ways.
    inner_apostrophe = f"(?<=[бпвмфрдзгкхнжшчсБПВМФРДЗГКХНЖШЧС])[{_APOSTROPHES}](?=[яюєїЯЮЄЇ])"
    return re.compile(f"(?P<unspaced>[{_UNSPACED}]+)|{letter}(?:{letter}|{inner_apostrophe})*")


def _letters(text: str) -> str:
    return "".join(character for character in text if character.isalnum() and character not in _APOSTROPHES)


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str:
    bare = _letters(unicodedata.normalize("NFKD", word).casefold())
    # Numbers and codes are not inflected, and all of one matters.
    if not bare.isalpha():
        return bare
    return _ENDING.sub("", bare)[:STEM_LETTERS]


def stems(text: str) -> Iterator[tuple[str, int, int]]:
    """Each stem, with the start and end of its word. A script without spaces gives its pairs of characters."""
    for word in _words().finditer(text):
        if word.lastgroup:
            starts = range(word.start(), max(word.end() - 1, word.start() + 1))
            pairs = ((start, min(start + 2, word.end())) for start in starts)
            yield from ((pair, start, end) for start, end in pairs if (pair := _letters(text[start:end])))
        elif not word[0].isascii() and (raised := _RAISED.search(word[0])):
            # A footnote's mark is no part of its word, and 10³ is not 103. But m² is typed as m2.
            if word[0][: raised.start()].isalpha() and raised.start() <= _UNIT_LETTERS:
                yield _stem(word[0]), word.start(), word.end()
            else:
                parts = _NOT_RAISED.finditer(text, word.start(), word.end())
                yield from ((stem, *part.span()) for part in parts if (stem := _stem(part[0])))
        elif stem := _stem(word[0]):
            yield stem, word.start(), word.end()


def _added_stems(text: str) -> Iterator[str]:
    # Words repeat, and long runs without a space would only fill the cache.
    added = ((_new_stems if len(token) <= _CACHED_LETTERS else _new_stems.__wrapped__)(token) for token in text.split())
    return filter(None, added)


@lru_cache(maxsize=131_072)
def _new_stems(token: str) -> str:
    return " ".join(stem for stem, start, end in stems(token) if _is_new(stem, token, start, end))


def _is_new(stem: str, text: str, start: int, end: int) -> bool:
    """Whether Milvus would not find the stem by itself, as a whole word of the text."""
    return stem != text[start:end].lower() or bool(
        re.search(r"\w", text[max(start - 1, 0) : start] + text[end : end + 1])
    )


def spaced(text: str) -> str:
    """Its words in lower case, with one space on each side of each, so that `like` can look for a phrase."""
    bare = unicodedata.normalize("NFC", text).lower().replace("ʼ", " ")
    return _gaps().sub(" ", f" {bare} ")


def as_phrase(phrase: str) -> str:
    """What `spaced` gives of any text that has this phrase. Empty where it has no word."""
    return re.sub(f"^ (?=[{_UNSPACED}]|$)|(?<=[{_UNSPACED}]) $", "", spaced(phrase))


def searched_parts(chunk: IngestChunk) -> list[str]:
    name = None if chunk.file_name == chunk.title else chunk.file_name
    return [part for part in (chunk.author_name, name, chunk.title, chunk.section, chunk.text) if part]


def keywords_of(chunk: IngestChunk) -> str:
    text = "\n".join(searched_parts(chunk))
    added = [*exact.terms_of_chunk(chunk, text), *_added_stems(text)]
    # `spaced` takes these words apart, and a reader's plain query does not.
    added += [word for word in text.split() if "ʼ" in word] if "ʼ" in text else []
    keywords = f"{spaced(text)}| {' '.join(added)}".encode()[:MAX_KEYWORD_BYTES].decode(errors="ignore")
    return keywords if any(map(str.isalnum, keywords)) else NO_WORDS


def keywords_of_query(query: str) -> str:
    telling = _words().sub(lambda word: " " if is_stop_word(word[0]) else word[0], query)
    words = telling if _words().search(telling) else query
    return " ".join([words, *_added_stems(words), *exact.terms_of_query(query) * _EXACT_WEIGHT])
