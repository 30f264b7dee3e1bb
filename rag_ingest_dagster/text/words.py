"""A text's words, and the terms by which each is found. Every term is one word to any tokenizer."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from rag_ingest_dagster.text.dictionary import lemmas

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, and Hangul joins its particles on.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
CACHED_LETTERS = 40
"""Words repeat, and longer runs without a space would only fill a cache."""

_WORD_BY_ITSELF = re.compile("[\u3400-\u9fff\uac00-\ud7af]")
# A flag is two characters. Skin tones are left out.
_EMOJI = (
    "[\U0001f1e6-\U0001f1ff]{2}|[\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001f3fa\U0001f400-\U0001faff]"
)
_APOSTROPHES = "'’ʼ`"
_AS_LISTED = str.maketrans(dict.fromkeys(_APOSTROPHES, "'") | {"\u0301": None})
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "æ": "ae", "œ": "oe", "ł": "l"})
# For words that no dictionary has: webhooks, dockerized, деплою.
_ENDING = re.compile(
    r"(?<=...)(?:(?<=([bdgmnprt]))\1(?:ing|ed)|ing|ed|e?(?<!s)s|e"
    r"|[аеєиіоуюя]?(?:[ая]ми|ого|ому|[оеє]ві|ів|[аяоеєи]м|[аяи]х|[аеєиіоуюяь]))$"
)
# The dictionary may have only some cases of such a word, and the others must still find them.
_LONG_UKRAINIAN = re.compile("[а-яієґ]{7,}")
_SHORT_NOUN = re.compile(r"([а-яіїєґ]{2,4}[бвгґджзклмнпрстфхцчшщ])([аиіо]?)")
_OTHER_ENDINGS = {"": ("и",), "а": ("и", "і"), "и": ("", "а"), "і": ("а",), "о": ("а",)}
_RAISED, _NOT_RAISED = re.compile("[⁰¹²³⁴-⁹]"), re.compile("[^⁰¹²³⁴-⁹]+")
_UNIT_LETTERS = 2
_SIGN_AFTER = re.compile(r"(?:\+\+?|#)(?![\w+#])|\+\+(?=\d)")
_SIGN_BEFORE = re.compile(r"(?<![\w.)\]])\.|\.(?=NET)")
_SIGN_NAMES = str.maketrans({"+": "0plus", "#": "0sharp", ".": "dot0"})
_HYPHENATED = re.compile(r"(?<![\w‐‑-])[^\W\d_]++(?>[‐‑-][^\W\d_]++){1,2}+(?![\w‐‑-])")
_THOUSANDS = re.compile(r"(?<!\w)(?<!\d[.,])\d{1,3}([,.'’ \xa0\u2009\u202f])\d{3}(?:\1\d{3}){0,5}(?!\d)")
_GROUPS = re.compile(r"(?<!\w)(?<!\w[‐‑/-])\d++(?>[ \xa0\u2009\u202f().‐‑–-]{1,2}\d{2,}+)++")
_DIGITS = re.compile(r"\d+")
_TWO_GROUPS = re.compile(r"\d\W{1,2}\d\d")
_DIALLED_DIGITS = range(6, 20)


class Word(NamedTuple):
    terms: tuple[str, ...]
    """Its lemma first. Two words match if they have one in common."""
    start: int
    end: int


@cache
def marks() -> str:
    """`\\w` leaves out combining marks, which would cut a Hindi word, or a decomposed accent, into pieces."""
    return "".join(chr(code) for code in range(0x300, 0x2000) if unicodedata.category(chr(code)).startswith("M"))


@cache
def _words() -> re.Pattern[str]:
    letter = f"(?:[^\\W_{UNSPACED}]|[{marks()}])"
    # Within a Ukrainian word an apostrophe is a letter, and it is typed in several ways.
    inner_apostrophe = f"(?<=[бпвмфрдзгкхнжшчсБПВМФРДЗГКХНЖШЧС])[{_APOSTROPHES}](?=[яюєїЯЮЄЇ])"
    return re.compile(f"(?P<unspaced>[{UNSPACED}]+)|{letter}(?:{letter}|{inner_apostrophe})*|(?P<emoji>{_EMOJI})")


def _letters(text: str) -> str:
    return "".join(character for character in text if character.isalnum() and character not in _APOSTROPHES)


def folded(word: str) -> str:
    """Its letters and digits, without case or accents."""
    return (
        word.lower() if word.isascii() and word.isalnum() else _letters(unicodedata.normalize("NFKD", word).casefold())
    )


@lru_cache(maxsize=65_536)
def _terms(word: str) -> tuple[str, ...]:
    """Of a word in lower case."""
    # Numbers and codes are not inflected, and all of one matters.
    if not (bare := folded(word)).isalpha():
        return (bare,) if bare else ()
    listed = word if word.isascii() else unicodedata.normalize("NFKC", word).translate(_AS_LISTED)
    bases = [*map(folded, lemmas(listed))] or [_ENDING.sub("", bare)]
    if _LONG_UKRAINIAN.fullmatch(bare):
        bases.append(_ENDING.sub("", bare))
    return tuple(filter(None, dict.fromkeys([*bases, bare, folded(listed.translate(_SPELT_OUT))])))


def words(text: str) -> Iterator[Word]:
    """In order. A script without spaces gives its pairs of characters, and `Disney+` gives itself and `Disney`."""
    for found in _words().finditer(text):
        word, (start, end) = found[0], found.span()
        if found.lastgroup == "emoji":
            yield Word(("emoji" + "".join(f"{ord(each):x}" for each in word),), start, end)
        elif found.lastgroup:
            pairs = ((first, min(first + 2, end)) for first in range(start, max(end - 1, start + 1)))
            yield from (Word((pair,), first, last) for first, last in pairs if (pair := _letters(text[first:last])))
        elif not word.isascii() and (raised := _RAISED.search(word)) and not _is_unit(word[: raised.start()]):
            # A footnote's mark is no part of its word, and 10³ is not 103.
            parts = _NOT_RAISED.finditer(text, start, end)
            yield from (Word(terms, *part.span()) for part in parts if (terms := _terms(part[0].lower())))
        elif terms := (_terms if len(word) <= CACHED_LETTERS else _terms.__wrapped__)(word.lower()):
            after = _SIGN_AFTER.match(text, end)
            before = start and _SIGN_BEFORE.match(text, start - 1)
            signed = (after or before) and word.isalpha()
            if signed:
                first, last = start - bool(before), after.end() if after else end
                yield Word((folded(text[first:last].translate(_SIGN_NAMES)),), first, last)
            # C++ is not C.
            if not (signed and len(word) == 1):
                yield Word(terms, start, end)


def _is_unit(letters: str) -> bool:
    """m² is typed as m2."""
    return letters.isalpha() and len(letters) <= _UNIT_LETTERS


def other_cases(word: str) -> list[str]:
    """Of a short Ukrainian noun in a query. The dictionary gives a form one lemma: дати is only the verb."""
    return [noun[1] + ending for ending in _OTHER_ENDINGS[noun[2]]] if (noun := _SHORT_NOUN.fullmatch(word)) else []


def signed_terms(text: str) -> set[str]:
    """Those of names such as C++, C# and .NET."""
    return {word.terms[0] for word in words(text) if text[word.start] == "." or text[word.end - 1] in "+#"}


def hyphenated(text: str) -> Iterator[Word]:
    """Wi-Fi is also wifi."""
    return (Word((folded(found[0]),), *found.span()) for found in _HYPHENATED.finditer(text))


def characters(text: str) -> Iterator[Word]:
    """Each that may be a word alone. Only what is searched has these, lest a query match by half a word."""
    return (Word((found[0],), *found.span()) for found in _WORD_BY_ITSELF.finditer(text))


def numbers(text: str) -> Iterator[Word]:
    """Each number that is written in groups, as its digits alone."""
    if not _TWO_GROUPS.search(text):
        return
    for found in _THOUSANDS.finditer(text):
        yield Word((_letters(found[0]),), *found.span())
    for found in _GROUPS.finditer(text):
        groups = _DIGITS.findall(found[0])
        if len(whole := "".join(groups)) in _DIALLED_DIGITS:
            # It may open with a country's code, or run into another number.
            shorter = ["".join(part) for part in (groups[1:], groups[:-1]) if len(part) > 2]
            yield Word((whole, *(each for each in shorter if len(each) in _DIALLED_DIGITS)), *found.span())


def findable(text: str) -> list[Word]:
    """All that a query may match in it, in order of their starts."""
    return sorted([*words(text), *hyphenated(text), *characters(text), *numbers(text)], key=lambda word: word.start)
