"""What simplemma's dictionaries of English, Spanish and Ukrainian know of a word."""

import re
from collections.abc import Mapping
from functools import cache

_LONGEST_WORD = 32
_SCRIPTS = ((re.compile("[a-záéíóúüñ']+"), ("en", "es")), (re.compile("[а-яіїєґ']+"), ("uk",)))


@cache
def _dictionary(language: str) -> Mapping[str, str]:
    """Read when a word first needs it. Left packed, the three take 25 MiB and not 200."""
    from simplemma.strategies.dictionaries import StreamDictionaryFactory

    return StreamDictionaryFactory().get_dictionary(language)


def _languages(word: str) -> tuple[str, ...]:
    if not 1 < len(word) <= _LONGEST_WORD:
        return ()
    return next((languages for letters, languages in _SCRIPTS if letters.fullmatch(word)), ())


def lemmas(word: str) -> list[str]:
    """Of a word in lower case, in each language that has it. No language is guessed, since a query is too short."""
    languages = _languages(word)
    # Ukrainian declines its names, and київ in lower case is a form of another word.
    spellings = (word, word.capitalize()) if "uk" in languages else (word,)
    found = (_dictionary(language).get(spelling) for language in languages for spelling in spellings)
    return [lemma.lower() for lemma in found if lemma]


def is_known(word: str) -> bool:
    """Whether it is a word or a name in any of them."""
    word = word.lower()
    return any(
        _dictionary(language).get(spelling) for language in _languages(word) for spelling in (word, word.capitalize())
    )
