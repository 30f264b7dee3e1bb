"""The one spelling under which a name is known, whatever its case, accents and grammatical form."""

import re
import unicodedata
from functools import lru_cache

MAX_NAME_CHARACTERS = 120

_WORD = re.compile(r"[^\W_](?>[^\W_]|[\u0900-\u0dff]|(?<=\d)\.(?=\d)|['-](?=[^\W_]))*+")
_APOSTROPHES = str.maketrans(dict.fromkeys("’ʼ‘`", "'") | dict.fromkeys("‐‑", "-") | dict.fromkeys("\u0301\u00ad"))
_LATIN_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
_CYRILLIC = re.compile(r"[а-яіїєґ']{3,}")
_ARTICLES = ("the ", "el ", "la ", "los ", "las ")
# A form alone does not tell its nominative (Тараса, Оксана), so all that could be an ending goes, again and again.
_ENDING = re.compile(r"(?<=..)(?:ого|[оеєі]в|їв|[оеєиая]м|[аяи]х|[аеєиіїоуюяйь'])$")
# The sounds that change with the case: Ользі and Ольга, Федір and Федора, Кравець and Кравця.
_BEFORE_AN_ENDING = (("иці", "иц"), ("вці", "вц"), ("ці", "к"), ("зі", "г"))
_IN_THE_STEM = (("ір", "ор"), ("іл", "ол"), ("ец", "ц"), ("ок", "к"))


@lru_cache(maxsize=65_536)
def name_key(spelling: str) -> str:
    """Empty for what has no letter or digit."""
    key = " ".join(name_words(spelling))
    return key.partition(" ")[2] if key.startswith(_ARTICLES) else key


def name_words(text: str) -> list[str]:
    """Each word as a name's key would have it."""
    text = text if text.isascii() else unicodedata.normalize("NFC", text).translate(_APOSTROPHES)
    return [_folded(word[:MAX_NAME_CHARACTERS]) for word in _WORD.findall(text)]


@lru_cache(maxsize=65_536)
def _folded(word: str) -> str:
    word = word.casefold().removesuffix("'s")
    if word.isascii():
        return word
    word = unicodedata.normalize("NFC", _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", word)))
    return _CYRILLIC.sub(lambda found: _stem(found[0]), word)


def _stem(word: str) -> str:
    word = _changed(word, _BEFORE_AN_ENDING)
    while (shorter := _ENDING.sub("", word)) != word:
        word = shorter
    return _changed(word, _IN_THE_STEM)


def _changed(word: str, changes: tuple[tuple[str, str], ...]) -> str:
    for end, instead in changes:
        if word.endswith(end) and len(word) - len(end) > 1:
            return word.removesuffix(end) + instead
    return word
