"""What simplemma's dictionaries of English, Spanish and Ukrainian know of a word."""

import marshal
import re
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

_LONGEST_WORD = 32
_MOST_PARTS = 4
_SCRIPTS = ((re.compile("[a-záéíóúüñ']+"), ("en", "es")), (re.compile("[а-яіїєґ']+"), ("uk",)))
_folder: Path | None = None


def keep_indexes_in(folder: Path) -> None:
    """Indexing the dictionaries takes a second, which would else be part of every command that meets a word."""
    global _folder
    _folder = folder


@cache
def _dictionary(language: str) -> Mapping[str, str]:
    """Read when a word first needs it. Left packed, the three take 25 MiB and not 200."""
    from simplemma import __version__
    from simplemma.strategies.dictionaries.stream_dictionary_factory import StreamMap

    if not _folder:
        return StreamMap(language)
    file = _folder / f"{language}-{__version__}-{marshal.version}.index"
    with suppress(OSError, EOFError, ValueError, TypeError):
        words = object.__new__(StreamMap)
        for name, value in zip(StreamMap.__slots__, marshal.loads(file.read_bytes()), strict=True):
            setattr(words, name, value)
        return words
    words, draft = StreamMap(language), file.with_suffix(f".{uuid.uuid4().hex}")
    # The cache may be read-only.
    with suppress(OSError):
        _folder.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(marshal.dumps([getattr(words, name) for name in StreamMap.__slots__]))
        draft.replace(file)
    return words


@lru_cache(maxsize=32_768)
def _languages(word: str) -> tuple[str, ...]:
    if not 1 < len(word) <= _LONGEST_WORD:
        return ()
    return next((languages for letters, languages in _SCRIPTS if letters.fullmatch(word)), ())


@lru_cache(maxsize=32_768)
def _lemma(spelling: str, language: str) -> str:
    return _dictionary(language).get(spelling, "")


def lemmas(word: str) -> list[str]:
    """Of a word in lower case, in each language that has it. No language is guessed, since a query is too short."""
    languages = _languages(word)
    # Ukrainian declines its names, and київ in lower case is a form of another word.
    spellings = (word, word.capitalize()) if "uk" in languages else (word,)
    found = (_lemma(spelling, language) for language in languages for spelling in spellings)
    return [lemma.lower() for lemma in found if lemma]


def is_known(word: str) -> bool:
    """Whether it is a word or a name in any of them."""
    word = word.lower()
    return any(_lemma(spelling, language) for language in _languages(word) for spelling in (word, word.capitalize()))


def language_of(words: Iterable[str]) -> str | None:
    """English or Spanish, if one has more of these words than the other."""
    lead = sum(bool(_lemma(word, "en")) - bool(_lemma(word, "es")) for word in words if "en" in _languages(word))
    return None if not lead else "en" if lead > 0 else "es"


@lru_cache(maxsize=65_536)
def is_ordinary(word: str, language: str | None = None) -> bool:
    """Whether it is a word in lower case, and no name with a capital: `ship`, but not `mark` or `lisbon`.

    `language` chooses between English and Spanish, in which Ada is a verb.
    """
    word = word.lower()
    languages = [language] if language in _languages(word) else _languages(word)
    if not any(_lemma(word, each).islower() for each in languages):
        return "-" in word and all(is_ordinary(part, language) for part in word.split("-")[:_MOST_PARTS])
    return not any(_lemma(word.capitalize(), each).istitle() for each in languages)


def is_in_lower_case(word: str) -> bool:
    return any(_lemma(word, each).islower() for each in _languages(word))


def has_plural(word: str) -> bool:
    word = word.lower()
    return word in (*lemmas(f"{word}s"), *lemmas(f"{word}es"))


@lru_cache(maxsize=65_536)
def may_be_a_verb(word: str) -> bool:
    """The dictionaries name no parts of speech, but they have a verb's other forms."""
    word = word.lower()
    if "uk" in (languages := _languages(word)):
        return _lemma(word, "uk").endswith(("ти", "тися"))
    if not languages:
        return False
    base = _lemma(word, "en")
    if base and any(_lemma(f"{stem}ing", "en") == base for stem in (base, base[:-1], base + base[-1])):
        return True
    # Llama is listed as the noun alone.
    return any(
        (lemma := _lemma(each, "es")).endswith(("ar", "er", "ir")) and lemma != word for each in (word, f"{word}r")
    )
