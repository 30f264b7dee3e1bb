"""The text that BM25 sees.

Milvus only splits it into lower-case words, which every version does alike, so a reader's plain query matches the words
as written. Beside them stand their other terms, through which our own queries also match other forms of a word.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice, pairwise

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.text import exact, spelling
from rag_ingest_dagster.text.stop_words import is_stop_word
from rag_ingest_dagster.text.words import (
    CACHED_LETTERS,
    UNSPACED,
    Word,
    characters,
    folded,
    hyphenated,
    marks,
    numbers,
    other_cases,
    signed_terms,
    words,
)

MAX_KEYWORD_BYTES = 65_535
NO_WORDS = "0nowords0"
"""Stands in a row that has none, as a confidential one. A server may crash again and again on empty BM25 text."""
# An exact term counts this many times in a query, so that near twins do not crowd its row out of the candidates.
_EXACT_WEIGHT = 3
_LOOSELY, _WITH_KIN = "~", " *"
_ROOT_LETTERS = 5
_MOST_JOINED = 32
_TWO_WORDS = re.compile(f"[^\\W\\d_{UNSPACED}]{{2,}} [^\\W\\d_{UNSPACED}]{{2,}}")


@cache
def _gaps() -> re.Pattern[str]:
    return re.compile(f"[^\\w{marks()}]+")


def _added_terms(text: str) -> Iterator[str]:
    added = ((_new_terms if len(token) <= CACHED_LETTERS else _new_terms.__wrapped__)(token) for token in text.split())
    return filter(None, added)


@lru_cache(maxsize=131_072)
def _new_terms(token: str) -> str:
    """Those that Milvus would not find by itself, as whole words of the token."""
    found = list(words(token))
    ends = [end for word in found for end in spelling.compound_ends(token[word.start : word.end])]
    written = set(re.findall(r"\w+", token.lower()))
    terms = (term for word in (*found, *hyphenated(token), *characters(token)) for term in word.terms)
    roots = (f"{root}0" for word in found if (root := _root(token[word.start : word.end], _ROOT_LETTERS + 1)))
    return " ".join([*(term for term in terms if term not in written), *ends, *roots])


def _root(word: str, least_letters: int) -> str:
    return bare[:_ROOT_LETTERS] if len(bare := folded(word)) >= least_letters and bare.isalpha() else ""


def spaced(text: str) -> str:
    """Its words in lower case, with one space on each side of each, so that `like` can look for a phrase."""
    bare = unicodedata.normalize("NFC", text).lower().replace("ʼ", " ")
    return _gaps().sub(" ", f" {bare} ")


def as_phrase(phrase: str) -> str:
    """What `spaced` gives of any text that has this phrase. Empty where it has no word."""
    return re.sub(f"^ (?=[{UNSPACED}]|$)|(?<=[{UNSPACED}]) $", "", spaced(phrase))


def has_phrase(text: str, phrase: str) -> bool:
    """Punctuation does not count, but signs and emoji do: "in C" and "in C++" are two phrases."""
    if as_phrase(phrase) not in spaced(text):
        return False
    return not (wanted := _symbols(phrase)) or wanted <= _symbols(text)


def _symbols(text: str) -> set[str]:
    """The terms that `spaced` cannot tell apart: those of emoji, names with signs, and single letters."""
    text = unicodedata.normalize("NFC", text)
    found = ((word.terms[0], text[word.start : word.end]) for word in words(text))
    return {term for term, written in found if term.isascii() and (len(written) == 1 or not written.isalnum())}


def searched_parts(chunk: IngestChunk) -> list[str]:
    name = None if chunk.file_name == chunk.title else chunk.file_name
    return [part for part in (chunk.author_name, name, chunk.title, chunk.section, chunk.text) if part]


def keywords_of(chunk: IngestChunk) -> str:
    text = "\n".join(searched_parts(chunk))
    added = [*exact.terms_of_chunk(chunk, text), *(term for number in numbers(text) for term in number.terms)]
    added += _added_terms(text)
    # `spaced` takes these words apart, and a reader's plain query does not.
    added += [word for word in text.split() if "ʼ" in word] if "ʼ" in text else []
    keywords = f"{spaced(text)}| {' '.join(added)}".encode()[:MAX_KEYWORD_BYTES].decode(errors="ignore")
    return keywords if any(map(str.isalnum, keywords)) else NO_WORDS


def query_words(query: str, *, every: bool = False) -> dict[str, frozenset[str]]:
    """Each telling word, or else each word, in lower case, with the terms that stand for it.

    Those include what it makes together with a neighbour: `red kite` finds `RedKite`.
    """
    found = list(words(query))
    kept = [word for word in found if every or not is_stop_word(query[word.start : word.end])]
    pairs = ((first.start, second.end) for first, second in pairwise(found[:_MOST_JOINED]) if first in kept)
    joined = [
        Word((folded(query[start:end]),), start, end) for start, end in pairs if _TWO_WORDS.fullmatch(query, start, end)
    ]
    joined += islice([*hyphenated(query), *numbers(query)], _MOST_JOINED)
    terms: dict[str, frozenset[str]] = {}
    for word in kept:
        around = (each.terms[0] for each in joined if each.start <= word.start < each.end)
        written = query[word.start : word.end].lower()
        terms[written] = terms.get(written, frozenset()).union(word.terms, around, other_cases(written))
    return terms


def loosely(word: str) -> str:
    """The query that finds what a misspelt word may stand for."""
    return word + _LOOSELY


def with_kin(query: str) -> str:
    """The query that also finds words which begin as its own do: deployment for deploy, university for universidad.

    Some are unrelated, so it needs a search by meaning beside it.
    """
    return query + _WITH_KIN


def keywords_of_query(query: str) -> str:
    if (word := query.removesuffix(_LOOSELY)) != query and spelling.may_be_misspelt(word):
        return " ".join([word, *spelling.guesses(word)])
    telling = query_words(query) or query_words(query, every=True)
    # The words as written also find the rows of an older recipe.
    written = re.findall(r"\w+", " ".join(word for word in telling if word.isascii() or word.isalnum()))
    roots = {_root(word, _ROOT_LETTERS) for word in telling} - {""} if query.endswith(_WITH_KIN) else set()
    terms = sorted(frozenset(written).union(*telling.values()))
    # A word's own forms are several terms, which would outweigh a single root.
    terms += [term for root in sorted(roots) for term in (root, f"{root}0", f"{root}0")]
    return " ".join([*terms, *[*exact.terms_of_query(query), *sorted(signed_terms(query))] * _EXACT_WEIGHT])
